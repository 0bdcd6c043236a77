#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "src/metrics/choices.h"
#include "src/metrics/ngrams.h"
#include "src/metrics/tokenizer.h"

namespace baton::metrics {

inline constexpr std::size_t kBleuOrders = 4;

/// What an order with no match counts as.
enum class Smoothing : std::uint8_t { kExp, kNone, kFloor, kAddK };
inline constexpr Choices<Smoothing, 4> kSmoothings = {"--smooth_method",
                                                      {"exp", "none", "floor", "add-k"}};

struct BleuOptions {
  Tokenizer tokenizer = Tokenizer::k13a;
  bool lowercase = false;
  Smoothing smoothing = Smoothing::kExp;
  std::optional<double> smooth_value;  ///< For floor (default 0.1) and add-k (default 1).
  bool effective_order = false;  ///< Leave out orders with no n-grams, as suits a short sentence.
};

/// All that BLEU needs to know of a sentence. The sum over sentences describes a corpus.
struct BleuStatistics {
  std::int64_t hypothesis_length = 0;
  std::int64_t reference_length = 0;  ///< Of the closest reference; the shorter one on a tie.
  std::array<std::int64_t, kBleuOrders> matches{};
  std::array<std::int64_t, kBleuOrders> totals{};

  BleuStatistics& operator+=(const BleuStatistics& other);
};

/// The statistics of a sentence that is already split into words. It needs a reference.
BleuStatistics count_bleu(const Symbols& hypothesis, std::span<const Symbols> references);

struct BleuScore {
  double score = 0;                              ///< From 0 to 100.
  std::array<double, kBleuOrders> precisions{};  ///< In per cent, after smoothing.
  double brevity_penalty = 1;
  double length_ratio = 0;  ///< Hypothesis over reference; 0 if the references are empty.
};

/// sacreBLEU's BLEU.
class Bleu {
 public:
  /// Throws `std::invalid_argument` for a smoothing value that is unused or negative.
  explicit Bleu(const BleuOptions& options = {});

  BleuStatistics statistics(std::string_view hypothesis,
                            std::span<const std::string> references) const;
  BleuScore score(const BleuStatistics& statistics) const;
  /// The settings as sacreBLEU's signature has them, between `nrefs` and `version`.
  std::string settings() const;

 private:
  std::array<double, kBleuOrders> precisions(const BleuStatistics& statistics) const;
  double added_count(std::size_t order_index) const;
  bool uses_smooth_value() const;

  BleuOptions options_;
  double smooth_value_;
};

}  // namespace baton::metrics
