#include "data/formats/pair_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "data/io/line_reader.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

class PairedFiles final : public PairSource {
 public:
  PairedFiles(const std::filesystem::path& source, const std::filesystem::path& target,
              Notes& notes)
      : sources_(source), targets_(target), notes_(notes) {}

  bool next(std::string& source, std::string& target) override {
    if (next_in_both(sources_, source, targets_, target)) {
      only_returns_ = ++line_ == 1 && std::ranges::count(source, '\r') > 1;
      return true;
    }
    // An editor or sort adds a final LF to an old Mac's file, which gets it past the line reader.
    if (only_returns_) {
      sources_.fail(
          "is the only line, and has carriage returns inside; convert the line ends of both files "
          "with tr '\\r' '\\n'");
    }
    for (const LineReader* side : {&sources_, &targets_}) {
      for (std::int64_t extra = line_ + 1; extra <= side->line_number(); ++extra) {
        notes_.add({side->name(), extra}, "a blank line past the end of the other file is skipped");
      }
    }
    return false;
  }

  std::int64_t line() const override { return line_; }

 private:
  LineReader sources_;
  LineReader targets_;
  Notes& notes_;
  std::int64_t line_ = 0;
  bool only_returns_ = false;  ///< `sources_` has given one line, with several CRs in it.
};

/// Such as ".csv" for "Set.CSV.gz".
std::string format_suffix(const std::filesystem::path& path) {
  std::string name = path.filename().string();
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::filesystem::path lower = name;
  if (std::ranges::count(kCompressionSuffixes, lower.extension().string()) > 0)
    lower = lower.stem();
  return lower.extension().string();
}

/// As in Excel's "CSV (Macintosh)". It has LF only inside quoted cells, unless an editor has added
/// a last one.
bool rows_end_in_cr(std::string_view start) {
  const std::string_view inner = start.substr(0, start.find_last_not_of("\r\n") + 1);
  const bool has_lf = inner.find('\n') != std::string_view::npos;
  bool quoted = false;
  bool has_cr = false;
  for (const char c : inner) {
    quoted = has_lf && quoted != (c == '"');
    if (c == '\n' && !quoted) return false;
    has_cr = has_cr || (c == '\r' && !quoted);
  }
  return has_cr && std::ranges::count(start, '\r') > 1;
}

}  // namespace

std::unique_ptr<PairSource> open_paired_files(const std::filesystem::path& source,
                                              const std::filesystem::path& target, Notes& notes) {
  return std::make_unique<PairedFiles>(source, target, notes);
}

std::unique_ptr<PairSource> open_pairs(const std::filesystem::path& path,
                                       const FormatOptions& options, Notes& notes) {
  LineReader reader(path);
  const std::string suffix = format_suffix(path);
  constexpr std::string_view kBinary[] = {".parquet", ".arrow", ".feather", ".xlsx",
                                          ".xls",     ".ods",   ".rds",     ".pkl"};
  if (std::ranges::count(kBinary, suffix) > 0) {
    throw InputError(
        fmt::format("{}: {} files are not read; save it as CSV in UTF-8, or as JSON Lines",
                    reader.name(), suffix));
  }
  std::string_view start = reader.peek();
  if (rows_end_in_cr(start)) reader.end_lines_at_cr();
  const std::string_view word = take_token(start);
  const bool table = suffix == ".tsv" || suffix == ".csv";
  const auto starts = [&](std::string_view text) { return !table && word.starts_with(text); };
  if (suffix == ".tmx" || starts("<?xml") || starts("<tmx") || starts("<!DOCTYPE")) {
    return open_tmx(std::move(reader), options, notes);
  }
  if (suffix == ".jsonl" || suffix == ".ndjson" || suffix == ".json" || starts("{\"")) {
    return open_json_lines(std::move(reader), options, notes);
  }
  return open_table(std::move(reader), suffix, options, notes);
}

void join_lines(std::string& text, Place place, Notes& notes) {
  if (text.find('\n') == std::string::npos) return;
  replace_all(text, "\r\n", "\n");
  std::ranges::replace(text, '\n', ' ');
  notes.add(place, "a text with line breaks is read as one line");
}

}  // namespace baton::data
