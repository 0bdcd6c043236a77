#include "src/metrics/test_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <utility>

#include "data/text/text.h"
#include "src/base/console.h"

namespace baton::metrics {
namespace {

/// How far a file that is too long is read on, to give its count of lines.
constexpr std::int64_t kSurplusLines = 100'000;
constexpr std::size_t kSurplusBytes = std::size_t{16} << 20;

struct File {
  data::LineReader* reader;
  std::vector<std::string> lines;
  std::size_t bytes = 0;

  bool read_line() {
    std::string line;
    if (!reader->next(line)) return false;
    bytes += line.size();
    if (std::ssize(lines) == kMaxScoredLines || bytes > kMaxScoredBytes) {
      reader->fail(fmt::format("a file to score may have at most {} lines and {} MiB",
                               kMaxScoredLines, kMaxScoredBytes >> 20));
    }
    lines.push_back(std::move(line));
    return true;
  }

  /// Reads the rest without keeping it, and clears `blank` if it has text. False if it gave up
  /// before the end.
  bool count_rest(bool& blank) const {
    const std::int64_t last = reader->line_number() + kSurplusLines;
    std::size_t surplus = 0;
    for (std::string line; reader->next(line);) {
      surplus += line.size();
      blank = blank && data::is_blank(line);
      if (reader->line_number() > last || surplus > kSurplusBytes) return false;
    }
    return true;
  }
};

/// Leaves `longer`, which has given one line more than all of `shorter`, with as many, or throws.
void drop_last_blank_lines(File& longer, const File& shorter, bool longer_first) {
  const std::string& name = longer.reader->name();
  const std::string& other = shorter.reader->name();
  const std::int64_t wanted = std::ssize(shorter.lines);
  bool blank = data::is_blank(longer.lines.back());
  if (!longer.count_rest(blank)) {
    throw data::InputError(
        fmt::format("{} has more than {} lines, but {} has {}; they must pair line by line", name,
                    longer.reader->line_number() - 1, other, wanted));
  }
  const std::int64_t count = longer.reader->line_number();
  if (!blank) {
    if (longer_first) data::require_equal_lines(name, count, other, wanted);
    data::require_equal_lines(other, wanted, name, count);
  }
  longer.lines.pop_back();
  report::notice(fmt::format(
      "{}, line {}: left out the blank line{} at the end, which {} lacks", name, wanted + 1,
      count > wanted + 1 ? fmt::format("s ({} in all)", count - wanted) : "", other));
}

}  // namespace

void TestSet::check() const {
  if (references.empty()) throw std::invalid_argument("scoring needs references");
  if (hypotheses.empty()) throw std::invalid_argument("there are no hypotheses to score");
  const auto require_equal = [&](const std::vector<std::string>& lines, const char* name) {
    if (lines.size() == hypotheses.size()) return;
    throw std::invalid_argument(
        fmt::format("cannot pair {} hypotheses with {} {}", hypotheses.size(), lines.size(), name));
  };
  for (const auto& lines : references) require_equal(lines, "references");
  if (!baseline.empty()) require_equal(baseline, "lines of the baseline");
}

TestSet read_test_set(data::LineReader& hypotheses,
                      std::span<const std::filesystem::path> references,
                      const std::filesystem::path& baseline) {
  // Standard input comes last, so that a wrong file is reported without waiting for it.
  std::deque<data::LineReader> readers(references.begin(), references.end());
  if (!baseline.empty()) readers.emplace_back(baseline);
  std::vector<File> files;
  files.reserve(readers.size() + 1);
  for (data::LineReader& reader : readers) files.push_back({&reader});
  files.push_back({&hypotheses});

  const File* shortest = nullptr;
  while (shortest == nullptr) {
    for (File& file : files) {
      if (!file.read_line()) shortest = &file;
    }
  }
  for (File& file : files) {
    if (file.lines.size() == shortest->lines.size()) continue;
    drop_last_blank_lines(file, *shortest, file.reader == &hypotheses);
  }
  if (shortest->lines.empty()) {
    throw data::InputError(shortest->reader->name() + ": has no lines to score");
  }

  TestSet set{.hypotheses = std::move(files.back().lines)};
  for (std::size_t r = 0; r < references.size(); ++r) {
    set.references.push_back(std::move(files[r].lines));
  }
  if (!baseline.empty()) set.baseline = std::move(files[references.size()].lines);
  return set;
}

}  // namespace baton::metrics
