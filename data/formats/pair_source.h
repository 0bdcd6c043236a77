#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "data/base/notes.h"

namespace baton::data {

class LineReader;

/// The most cells in a row, or values in a JSON record. It is also a spreadsheet's limit.
inline constexpr std::size_t kMaxColumns = 1 << 14;
/// How deep JSON values or XML elements may lie in one another.
inline constexpr std::size_t kMaxNesting = 32;

/// What quotation marks around a cell of a table are.
enum class Quotes : std::uint8_t { kAuto, kKeep, kRemove };

/// Which text of a file is wanted. Each array has the source, and then the target.
struct FormatOptions {
  std::array<std::string, 2> languages;
  /// Columns by number from 1, or else by name. With neither, the file must show which they are.
  std::array<int, 2> numbers{};
  std::array<std::string, 2> names;
  Quotes quotes = Quotes::kAuto;
  std::string_view columns_flag = "--tsv_columns";  ///< What messages say chooses the columns.
};

/// Streams the pairs of one file, or of two that pair line by line. Its text is valid UTF-8 without
/// line feeds, and either side may be empty.
class PairSource {
 public:
  PairSource() = default;
  PairSource(const PairSource&) = delete;
  PairSource& operator=(const PairSource&) = delete;
  virtual ~PairSource() = default;

  /// False at the end. Throws `InputError`.
  virtual bool next(std::string& source, std::string& target) = 0;
  /// The line on which the last pair starts.
  virtual std::int64_t line() const = 0;
};

// In all of these, `notes` must outlive the result.

std::unique_ptr<PairSource> open_paired_files(const std::filesystem::path& source,
                                              const std::filesystem::path& target, Notes& notes);

/// A file that has both languages, in the format that its name or else its start shows.
std::unique_ptr<PairSource> open_pairs(const std::filesystem::path& path,
                                       const FormatOptions& options, Notes& notes);

/// TSV or CSV. `suffix` is that of the file's name, in lower case.
std::unique_ptr<PairSource> open_table(LineReader reader, std::string_view suffix,
                                       const FormatOptions& options, Notes& notes);
std::unique_ptr<PairSource> open_json_lines(LineReader reader, const FormatOptions& options,
                                            Notes& notes);
std::unique_ptr<PairSource> open_tmx(LineReader reader, const FormatOptions& options, Notes& notes);

/// Turns the line breaks inside a sentence into spaces, and notes that.
void join_lines(std::string& text, Place place, Notes& notes);

/// What may follow a corpus's prefix, in the order in which they are tried.
inline constexpr std::array<std::string_view, 4> kFormatSuffixes = {".tsv", ".csv", ".jsonl",
                                                                    ".tmx"};
inline constexpr std::array<std::string_view, 6> kCompressionSuffixes = {"",     ".gz",  ".xz",
                                                                         ".bz2", ".zst", ".zip"};

}  // namespace baton::data
