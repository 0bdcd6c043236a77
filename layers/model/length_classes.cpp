#include "layers/model/length_classes.h"

#include <algorithm>
#include <bit>

namespace baton {
namespace {

constexpr int kShortest = 8;
constexpr int kSentenceMultiple = 8;  // A GPU would pad up to it.

}  // namespace

int padded_length(int length) {
  if (length <= kShortest) return kShortest;
  const auto octave = static_cast<int>(std::bit_floor(static_cast<unsigned>(length - 1)));
  return round_up(length, std::max(2, octave / 8));
}

int sentences_within(int positions, int length) {
  const int most = std::max(1, positions / length);
  return most < kSentenceMultiple ? most : most - most % kSentenceMultiple;
}

std::vector<BatchLimits> fullest_batches(const BatchLimits& limits) {
  if (limits.positions == 0) return {limits};
  std::vector<BatchLimits> batches;
  const int longest = std::max(limits.source_words, limits.target_words + 1);
  for (int length = 0; length < longest;) {
    length = padded_length(length + 1);
    batches.push_back({std::min(limits.sentences, sentences_within(limits.positions, length)),
                       std::min(limits.source_words, length),
                       std::min(limits.target_words, length - 1)});
  }
  return batches;
}

}  // namespace baton
