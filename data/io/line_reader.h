#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/base/input_error.h"

namespace baton::data {

class ByteSource;

/// The longest line that is read, in bytes of UTF-8 without the line end.
inline constexpr std::size_t kMaxLineBytes = std::size_t{4} << 20;

/// A line that is not text: it has invalid UTF-8 or a zero byte. The reader has counted it, and can
/// go on with the next one.
class BadLineError : public InputError {
 public:
  using InputError::InputError;
};

/// Streams the lines of a file, pipe or terminal as valid UTF-8. All text input goes through it.
///
/// It takes UTF-8 with or without a byte-order mark, and UTF-16 or UTF-32 with its mark, plain or
/// compressed. Only LF ends a line; carriage returns before it are dropped, and the last line needs
/// no LF. Anything that is not text is an `InputError`, and so is input with several carriage
/// returns in place of any LF.
/// Lines are not normalised: see data/text/text.h.
class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& path);
  /// Reads an open descriptor, and leaves it open. Messages call it `name`.
  LineReader(int descriptor, std::string name);
  static LineReader standard_input();

  LineReader(LineReader&&) noexcept;
  LineReader& operator=(LineReader&&) noexcept;
  ~LineReader();

  /// Sets `line` to the next line, or returns false at the end. It never waits for input beyond
  /// the end of that line.
  bool next(std::string& line);

  /// Whether `next` would return without waiting, because a whole line or the end of the input has
  /// arrived. It is always true for a regular file. It waits only at the start of a pipe that is
  /// compressed, but not by gzip.
  bool ready();

  /// The next 64 KiB of text, or as much as there is, which stays unread and is not validated.
  std::string_view peek();
  /// Reads that much, for a parser that needs no lines. False at the end.
  bool next_block(std::string& block);
  /// Makes CR the end of a line in place of LF. Call it before the first line is read.
  void end_lines_at_cr() { terminator_ = '\r'; }

  const std::string& name() const { return name_; }
  /// The number of the line that `next` gave last, from 1. At the end it is the count of lines.
  std::int64_t line_number() const { return line_number_; }

  /// Throws an `InputError` that puts the name and the current line number before `problem`.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  friend std::string read_text(const std::filesystem::path& path, std::size_t max_bytes);

  bool buffer_line(bool wait);
  bool fill(bool wait);
  void check(std::string_view line) const;

  std::string name_;
  std::unique_ptr<ByteSource> source_;
  std::string buffer_;
  std::size_t start_ = 0;     ///< Where the next line starts in `buffer_`.
  std::size_t line_end_ = 0;  ///< There is no LF from `start_` up to here.
  std::int64_t line_number_ = 0;
  char terminator_ = '\n';
  bool ended_ = false;
  bool lines_matter_ = true;
  std::string fault_;  ///< What stopped the source. It is reported after the lines before it.
};

/// All the lines that are left.
std::vector<std::string> read_lines(LineReader& reader);
std::vector<std::string> read_lines(const std::filesystem::path& path);

/// A whole small file, such as a configuration, with LF after each line. It is refused as soon as
/// it passes `max_bytes`.
std::string read_text(const std::filesystem::path& path, std::size_t max_bytes);

/// Reads a line from each of two inputs that pair line by line. False at the end. One of them may
/// end in more blank lines than the other; any other difference in length is refused.
bool next_in_both(LineReader& first, std::string& first_line, LineReader& second,
                  std::string& second_line);

/// Refuses two inputs that should pair line by line but differ in length, with both names and
/// both counts.
void require_equal_lines(std::string_view first_name, std::int64_t first_lines,
                         std::string_view second_name, std::int64_t second_lines);

}  // namespace baton::data
