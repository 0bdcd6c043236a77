#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "data/io/line_reader.h"

namespace baton::metrics {

/// Limits on each file of a test set, which is held in memory.
inline constexpr std::int64_t kMaxScoredLines = 5'000'000;
inline constexpr std::size_t kMaxScoredBytes = std::size_t{1} << 30;

/// A system's output, and the texts that it is compared with, line by line.
struct TestSet {
  std::vector<std::string> hypotheses;
  std::vector<std::vector<std::string>> references;  ///< [set of references, line]
  std::vector<std::string> baseline;                 ///< Another system's output, or empty.

  /// Throws `std::invalid_argument` unless there are lines, and as many in each text.
  void check() const;
};

/// Reads the files side by side, so that an endless one is refused soon after another ends. One
/// more blank line at the end of a file is left out, with a notice. `baseline` may be empty.
///
/// Throws `data::InputError` for a bad or empty file, unequal line counts, or a passed limit.
TestSet read_test_set(data::LineReader& hypotheses,
                      std::span<const std::filesystem::path> references,
                      const std::filesystem::path& baseline);

}  // namespace baton::metrics
