#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace baton::metrics {

inline constexpr int kChrfCharacterOrders = 6;
inline constexpr int kMaxChrfWordOrder = 6;
inline constexpr int kChrfPlusPlusWordOrder = 2;

struct ChrfOptions {
  int word_order = 0;
  bool lowercase = false;
};

/// All that chrF needs to know of a sentence. The sum over sentences describes a corpus.
struct ChrfStatistics {
  struct Counts {
    std::int64_t hypothesis = 0;
    std::int64_t reference = 0;
    std::int64_t matches = 0;
  };
  /// Character n-grams, then word n-grams. Orders that are not in use stay zero.
  std::array<Counts, kChrfCharacterOrders + kMaxChrfWordOrder> orders{};

  ChrfStatistics& operator+=(const ChrfStatistics& other);
};

/// sacreBLEU's chrF and chrF++, with beta 2.
class Chrf {
 public:
  /// Throws `std::invalid_argument` for a word order out of range.
  explicit Chrf(const ChrfOptions& options = {});

  /// Counts against the reference that scores best, or the first of those. It needs one.
  ChrfStatistics statistics(std::string_view hypothesis,
                            std::span<const std::string> references) const;
  /// From 0 to 100.
  static double score(const ChrfStatistics& statistics);
  /// "chrF2", with a plus for each word order.
  std::string name() const;
  /// The settings as sacreBLEU's signature has them, between `nrefs` and `version`.
  std::string settings() const;

 private:
  ChrfOptions options_;
};

}  // namespace baton::metrics
