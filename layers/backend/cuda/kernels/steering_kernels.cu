// A search under control: prefixes, required terms, least lengths, n-grams, top-k and top-p.

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"
#include "layers/backend/steering.h"

namespace baton::cuda {
namespace {

using steering::kNoWord;

/// Several fields in one number, so that a block finds the best with one reduction. Zero is none.
using Key = unsigned long long;

constexpr int kThreads = 256;

/// Bits that are in the same order as the numbers.
BATON_DEVICE unsigned ordered(float value) {
  const unsigned bits = __float_as_uint(value + 0.0F);  // Adding zero turns -0 into 0.
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

/// The sum of `weight(logit)` over the logits whose ordered bits are at least `floor`.
template <typename T, typename Weight>
BATON_DEVICE float sum_from(const T* logits, int vocabulary, unsigned floor, Weight weight) {
  float sum = 0;
  for (int word = threadIdx.x; word < vocabulary; word += kThreads) {
    const auto logit = static_cast<float>(logits[word]);
    if (ordered(logit) >= floor) sum += weight(logit);
  }
  return block_reduce(sum, Plus());
}

/// The highest floor, found bit by bit, from which that sum still reaches `wanted`.
template <typename T, typename Weight>
BATON_DEVICE unsigned floor_for(const T* logits, int vocabulary, float wanted, Weight weight) {
  unsigned floor = 0;
  for (unsigned bit = 1U << 31; bit > 0; bit >>= 1) {
    if (sum_from(logits, vocabulary, floor | bit, weight) >= wanted) floor |= bit;
  }
  return floor;
}

template <typename T>
BATON_DEVICE float peak_of(const T* logits, int vocabulary) {
  float peak = -3e38F;
  for (int word = threadIdx.x; word < vocabulary; word += kThreads) {
    peak = fmaxf(peak, static_cast<float>(logits[word]));
  }
  return block_reduce(peak, Larger());
}

/// The ordered bits of the lowest logit that top-k and top-p let through.
template <typename T>
BATON_DEVICE unsigned floor_of(const op::SteerWords& op, const T* logits, int vocabulary) {
  const float temperature = op.top.temperature;
  if (temperature == 0) return 0;
  unsigned floor = 0;
  if (op.top_k > 0) floor = floor_for(logits, vocabulary, op.top_k, [](float) { return 1.0F; });
  if (op.top_p == 1) return floor;
  const float peak = peak_of(logits, vocabulary);
  const auto mass = [=](float logit) { return __expf((logit - peak) / temperature); };
  const float wanted = op.top_p * sum_from(logits, vocabulary, floor, mass);
  return max(floor, floor_for(logits, vocabulary, wanted, mass));
}

/// The best of the thread's own words below `ceiling`: the higher rank, and then the lower id.
template <typename T>
BATON_DEVICE Key own_best(const steering::Row& rules, const T* logits, int vocabulary,
                          unsigned floor, Key ceiling) {
  Key best = 0;
  for (int word = threadIdx.x; word < vocabulary; word += kThreads) {
    const auto logit = static_cast<float>(logits[word]);
    if (!(logit > -INFINITY) || ordered(logit) < floor) continue;
    const Key key = Key{ordered(rules.rank_of(logit, word))} << 32 | ~static_cast<unsigned>(word);
    if (key < ceiling && key > best) best = key;
  }
  return best;
}

/// A block for each row. Every thread applies the rules itself, so all take the same branches.
template <typename T>
__global__ void __launch_bounds__(kThreads) steer_words(const op::SteerWords op) {
  const int vocabulary = op.top.vocabulary;
  const int cols = op.top.words.cols;
  const int choices = cols - op.terms;
  T* const logits = at<T>(op.top.logits, blockIdx.x);
  await_inputs();
  const steering::Row rules(op, blockIdx.x);
  if (threadIdx.x == 0) rules.record_last_word();
  for (int col = threadIdx.x; col < cols; col += kThreads) rules.offer_nothing(col);
  const float peak = peak_of(logits, vocabulary);  // Its barrier also publishes those writes.
  const LogSoftmax log_softmax{
      peak, logf(sum_from(logits, vocabulary, 0, [=](float x) { return __expf(x - peak); }))};
  const auto offer = [&](int col, int word) {
    if (word != kNoWord) rules.offer(col, word, log_softmax(static_cast<float>(logits[word])));
  };

  const int forced = rules.forced_word();
  if (threadIdx.x == 0) offer(0, forced);
  if (forced == kNoWord) {
    for (int term = threadIdx.x; term < op.terms; term += kThreads) {
      offer(choices + term, rules.next_word_of(term));
    }
    __syncthreads();
    if (threadIdx.x == 0 && !rules.may_end()) logits[op.end_word] = static_cast<T>(-INFINITY);
    for (int position = threadIdx.x; position < rules.length(); position += kThreads) {
      const int word = rules.repeat_at(position);
      if (word != kNoWord) logits[word] = static_cast<T>(-INFINITY);
    }
    __syncthreads();
    const unsigned floor = floor_of(op, logits, vocabulary);
    Key own = own_best(rules, logits, vocabulary, floor, ~Key{0});
    for (int col = 0; col < choices; ++col) {
      const Key best = block_reduce(own, Larger());
      if (best == 0 || own != best) continue;
      offer(col, static_cast<int>(~static_cast<unsigned>(best)));
      own = own_best(rules, logits, vocabulary, floor, best);
    }
    __syncthreads();
    if (threadIdx.x == 0) rules.withdraw_duplicates();
  }
  __syncthreads();
  for (int col = threadIdx.x; op.terms > 0 && col < cols; col += kThreads) rules.write_bank(col);
}

constexpr int kIndexBits = 20;
constexpr int kBankShift = 32 + kIndexBits;
constexpr int kLastIndex = op::ShareBeams::kMaxOffers - 1;
constexpr int kAboveAllBanks = steering::Offer::kFinishedBank + 1;
static_assert(kLastIndex == (1 << kIndexBits) - 1 && kAboveAllBanks < 1 << (64 - kBankShift));

/// A block for each sentence. Each turn keeps the best offer of the next bank down. A thread reads
/// and writes only its own offers until the turns are over.
__global__ void __launch_bounds__(kThreads) share_beams(const op::ShareBeams op) {
  const int beam = op.banks.rows / op.sentences;
  const int offers = beam * op.banks.cols;
  await_inputs();
  int last_bank = kAboveAllBanks;
  for (int kept = 0; kept < beam;) {
    Key own = 0;
    for (int index = threadIdx.x; index < offers; index += kThreads) {
      const steering::Offer offer(op, blockIdx.x, index);
      if (offer.kept() || offer.bank() >= last_bank) continue;
      const float score = offer.score();
      if (!(score > -INFINITY)) continue;
      own = Larger()(own, static_cast<Key>(offer.bank()) << kBankShift |
                              Key{ordered(score)} << kIndexBits | (kLastIndex - index));
    }
    const Key best = block_reduce(own, Larger());
    if (best == 0 && last_bank == kAboveAllBanks) break;
    last_bank = best == 0 ? kAboveAllBanks : static_cast<int>(best >> kBankShift);
    if (best == 0) continue;
    const int index = kLastIndex - static_cast<int>(best & kLastIndex);
    if (own == best) steering::Offer(op, blockIdx.x, index).keep();
    ++kept;
  }
  for (int index = threadIdx.x; index < offers; index += kThreads) {
    steering::Offer(op, blockIdx.x, index).drop_unless_kept();
  }
}

}  // namespace

void launch(const Queue& queue, const op::SteerWords& op) {
  with_type(op.top.logits.type, [&]<typename T>() {
    start(queue, steer_words<T>, {static_cast<unsigned>(op.top.logits.rows), kThreads}, op);
  });
}

void launch(const Queue& queue, const op::ShareBeams& op) {
  start(queue, share_beams, {static_cast<unsigned>(op.sentences), kThreads}, op);
}

}  // namespace baton::cuda
