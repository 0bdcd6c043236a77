#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "src/metrics/tokenizer.h"

namespace baton::metrics {

struct TerOptions {
  bool case_sensitive = false;
  TercomOptions tokens;
};

/// All that TER needs to know of a sentence. The sum over sentences describes a corpus.
struct TerStatistics {
  std::int64_t edits = 0;       ///< To the reference that needs fewest.
  double reference_length = 0;  ///< The mean over the references.

  TerStatistics& operator+=(const TerStatistics& other);
};

/// The translation edit rate (Snover and others, 2006), with sacreBLEU's figures: insertions,
/// deletions, substitutions and shifts of phrases, for each word of the reference.
class Ter {
 public:
  explicit Ter(const TerOptions& options = {}) : options_(options) {}

  /// It needs a reference.
  TerStatistics statistics(std::string_view hypothesis,
                           std::span<const std::string> references) const;
  /// In per cent. Lower is better, and it may pass 100.
  static double score(const TerStatistics& statistics);
  /// The settings as sacreBLEU's signature has them, between `nrefs` and `version`.
  std::string settings() const;

 private:
  TerOptions options_;
};

}  // namespace baton::metrics
