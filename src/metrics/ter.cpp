#include "src/metrics/ter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "src/metrics/ngrams.h"
#include "src/metrics/unicode.h"

// The fewest edits with shifts is NP-hard to find, so TER is defined by a greedy search. Its limits
// and the order in which it breaks ties decide the score, and here they are sacreBLEU's.

namespace baton::metrics {
namespace {

constexpr int kLongestShift = 10;
constexpr int kFarthestShift = 50;
constexpr int kBandRadius = 25;
constexpr int kMostShiftsTried = 1000;

int length_of(const Symbols& words) {
  return static_cast<int>(words.size());
}

/// What the cheapest edits without shifts make of the words.
struct Alignment {
  std::vector<bool> hypothesis_wrong;
  std::vector<bool> reference_wrong;
  /// For each count of reference words, the count of hypothesis words that they use up.
  std::vector<int> hypothesis_end;
};

/// Levenshtein distances of one hypothesis, in any order of its words, to a reference. Only a band
/// around the diagonal is searched.
class EditTable {
 public:
  EditTable(int hypothesis_length, const Symbols& reference) : reference_(reference) {
    const int columns = length_of(reference) + 1;
    const double slope = static_cast<double>(columns - 1) / std::max(hypothesis_length, 1);
    const int radius = slope / 2 > kBandRadius
                           ? static_cast<int>(std::ceil(slope / 2 + kBandRadius))
                           : kBandRadius;
    rows_.push_back({0, columns, 0});
    for (int j = 0; j < columns; ++j) costs_.push_back(j);
    for (int i = 1; i <= hypothesis_length; ++i) {
      const auto diagonal = static_cast<int>(i * slope);
      const int end = i == hypothesis_length ? columns : std::min(columns, diagonal + radius);
      const Row& row = rows_.emplace_back(Row{std::max(0, diagonal - radius), end, costs_.size()});
      costs_.resize(costs_.size() + (row.end - row.begin));
    }
  }

  int distance(const Symbols& hypothesis) {
    // Rows depend only on the words above them, so those of a common start are kept.
    const auto same = std::ranges::mismatch(hypothesis, hypothesis_).in1 - hypothesis.begin();
    hypothesis_ = hypothesis;
    for (auto i = static_cast<int>(same) + 1; i <= length_of(hypothesis); ++i) {
      const Row& row = rows_[i];
      int* cost = &costs_[row.offset];
      int left = kOutside;
      int diagonal = at(i - 1, row.begin - 1);
      for (int j = row.begin; j < row.end; ++j) {
        const int above = at(i - 1, j);
        left = std::min(diagonal + (j > 0 && matches(i, j) ? 0 : 1), std::min(above, left) + 1);
        *cost++ = left;
        diagonal = above;
      }
    }
    return costs_.back();
  }

  /// Of the hypothesis that `distance` was given last.
  Alignment alignment() const {
    Alignment result{std::vector<bool>(hypothesis_.size(), true),
                     std::vector<bool>(reference_.size(), true),
                     std::vector<int>(reference_.size() + 1, 0)};
    int i = length_of(hypothesis_);
    for (int j = length_of(reference_); j > 0;) {
      result.hypothesis_end[j] = i;
      if (i > 0 && at(i, j) == at(i - 1, j - 1) + (matches(i, j) ? 0 : 1)) {
        result.hypothesis_wrong[i - 1] = result.reference_wrong[j - 1] = !matches(i, j);
        --i;
        --j;
      } else if (i > 0 && at(i, j) == at(i - 1, j) + 1) {
        --i;
      } else {
        --j;
      }
    }
    return result;
  }

 private:
  static constexpr int kOutside = std::numeric_limits<int>::max() / 2;
  struct Row {
    int begin;
    int end;
    std::size_t offset;
  };

  int at(int i, int j) const {
    const Row& row = rows_[i];
    return j >= row.begin && j < row.end ? costs_[row.offset + (j - row.begin)] : kOutside;
  }
  bool matches(int i, int j) const { return hypothesis_[i - 1] == reference_[j - 1]; }

  const Symbols& reference_;
  Symbols hypothesis_;
  std::vector<Row> rows_;
  std::vector<int> costs_;
};

struct Shift {
  int start = 0;
  int length = 0;
  int target = 0;
  int gain = 0;  ///< By how much it lowers the distance.

  auto rank() const { return std::tuple(gain, length, -start, -target); }

  Symbols apply(Symbols words) const {
    const Symbols phrase = words.substr(start, length);
    words.erase(start, length);
    const int place = target > start + length ? target - length : target;
    return words.insert(std::min(place, length_of(words)), phrase);
  }
};

/// Every shift that puts a wrong phrase near a wrong place where the reference has it. It gives up
/// once there are `most`.
std::vector<Shift> find_shifts(const Symbols& hypothesis, const Symbols& reference,
                               const Alignment& alignment, int most) {
  std::vector<Shift> shifts;
  for (int h = 0; h < length_of(hypothesis) && std::ssize(shifts) < most; ++h) {
    const int end = std::min(length_of(reference), h + kFarthestShift + 1);
    for (int r = std::max(0, h - kFarthestShift); r < end; ++r) {
      const int longest =
          std::min({kLongestShift, length_of(hypothesis) - h, length_of(reference) - r});
      bool phrase_wrong = false;
      bool place_wrong = false;
      for (int n = 1; n <= longest && hypothesis[h + n - 1] == reference[r + n - 1]; ++n) {
        phrase_wrong = phrase_wrong || alignment.hypothesis_wrong[h + n - 1];
        place_wrong = place_wrong || alignment.reference_wrong[r + n - 1];
        const int aligned = alignment.hypothesis_end[r + 1] - 1;
        if (!phrase_wrong || !place_wrong || (aligned >= h && aligned < h + n)) continue;
        for (int j = r; j <= r + n; ++j) {
          const int target = alignment.hypothesis_end[j];
          if (j == r || target != alignment.hypothesis_end[j - 1]) shifts.push_back({h, n, target});
        }
      }
    }
  }
  return shifts;
}

int count_edits(Symbols hypothesis, const Symbols& reference) {
  if (reference.empty()) return length_of(hypothesis);
  EditTable table(length_of(hypothesis), reference);
  int tries_left = kMostShiftsTried;
  for (int shifted = 0;; ++shifted) {
    const int distance = table.distance(hypothesis);
    std::vector<Shift> shifts = find_shifts(hypothesis, reference, table.alignment(), tries_left);
    tries_left -= static_cast<int>(shifts.size());
    if (shifts.empty() || tries_left <= 0) return shifted + distance;
    for (Shift& shift : shifts) shift.gain = distance - table.distance(shift.apply(hypothesis));
    const Shift best = std::ranges::max(shifts, {}, &Shift::rank);
    if (best.gain <= 0) return shifted + distance;
    hypothesis = best.apply(hypothesis);
  }
}

}  // namespace

TerStatistics& TerStatistics::operator+=(const TerStatistics& other) {
  edits += other.edits;
  reference_length += other.reference_length;
  return *this;
}

TerStatistics Ter::statistics(std::string_view hypothesis,
                              std::span<const std::string> references) const {
  if (references.empty()) throw std::invalid_argument("TER needs a reference");
  const auto tokens_of = [&](std::string_view line) {
    return tokenize_tercom(prepare(line, !options_.case_sensitive), options_.tokens);
  };
  WordNumbers<char32_t> number;
  const Symbols words = number(split_words(tokens_of(hypothesis)));
  TerStatistics result{std::numeric_limits<int>::max()};
  for (const std::string& line : references) {
    // sacreBLEU tokenises a reference twice, and the second pass can split it further.
    const Symbols reference =
        number(split_words(tokenize_tercom(tokens_of(line), options_.tokens)));
    result.edits = std::min<std::int64_t>(result.edits, count_edits(words, reference));
    result.reference_length += static_cast<double>(reference.size());
  }
  result.reference_length /= static_cast<double>(references.size());
  return result;
}

double Ter::score(const TerStatistics& statistics) {
  if (statistics.reference_length == 0) return statistics.edits > 0 ? 100 : 0;
  return 100 * static_cast<double>(statistics.edits) / statistics.reference_length;
}

std::string Ter::settings() const {
  const auto yes_no = [](bool value) { return value ? "yes" : "no"; };
  return fmt::format("case:{}|tok:tercom|norm:{}|punct:{}|asian:{}",
                     options_.case_sensitive ? "mixed" : "lc", yes_no(options_.tokens.normalized),
                     yes_no(!options_.tokens.no_punct), yes_no(options_.tokens.asian_support));
}

}  // namespace baton::metrics
