// Choosing words and hypotheses, so that a search never has to ask the host.

#include <type_traits>

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {
namespace {

/// A score and an index in one number: higher scores are larger, and then lower indices. No two
/// are equal, and none is zero.
using Key = unsigned long long;

BATON_DEVICE Key key_of(float score, unsigned index) {
  const unsigned bits = __float_as_uint(score + 0.0F);  // Adding zero turns -0 into 0.
  const unsigned ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
  return Key{ordered} << 32 | ~index;
}

/// The key zero gives NaN, which no score is below.
BATON_DEVICE float score_in(Key key) {
  const auto ordered = static_cast<unsigned>(key >> 32);
  return __uint_as_float(ordered >> 31 != 0 ? ordered & 0x7fffffffU : ~ordered);
}

BATON_DEVICE int index_of(Key key) {
  return static_cast<int>(~static_cast<unsigned>(key));
}

constexpr int kThreads = 256;
constexpr int kShortlist = 1024;

BATON_DEVICE int rank_among(const Key* keys, int count, Key key) {
  int rank = 0;
  for (int i = 0; i < count; ++i) rank += keys[i] > key;
  return rank;
}

template <typename T, int N>
BATON_DEVICE float largest_of(const Packed<T, N>& x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 2 && N == 8) {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    Pair pairs[4];
    memcpy(pairs, &x, sizeof x);
    const Pair both = __hmax2(__hmax2(pairs[0], pairs[1]), __hmax2(pairs[2], pairs[3]));
    return static_cast<float>(__hmax(both.x, both.y));
  }
#endif
  float largest = -INFINITY;
#pragma unroll
  for (const T value : x.values) largest = fmaxf(largest, static_cast<float>(value));
  return largest;
}

/// Calls `use(logits, column)` for the thread's share of a row, with minus infinity for padding.
template <typename T, int N, typename Use>
BATON_DEVICE void for_own_logits(const T* row, int vocabulary, Use use) {
  int col = threadIdx.x * N;
#pragma unroll 2
  for (; col + N <= vocabulary; col += kThreads * N) {
    use(*reinterpret_cast<const Packed<T, N>*>(row + col), col);
  }
  if (col >= vocabulary) return;
  Packed<T, N> last;
  store(last.values, without_padding(load<N>(row + col), col, vocabulary));
  use(last, col);
}

/// A block for each row. Small groups of threads each find their best score, and the k-th best of
/// those is a floor for the k best of all. Only the few words that reach it have to be ranked.
///
/// With `staged`, the whole row is asked for at once, and waits in shared memory.
template <typename T, int N, bool kSampling>
__global__ void __launch_bounds__(kThreads) top_words(const op::TopWords op, bool staged) {
  Key* const shortlist = dynamic_shared<Key>();
  __shared__ Key floor;
  __shared__ int listed;
  const int row = blockIdx.x;
  const int k = op.words.cols;
  const int vocabulary = op.vocabulary;
  const T* logits = at<T>(op.logits, row);
  await_inputs();
  if (staged) {
    T* const copy = reinterpret_cast<T*>(shortlist + kShortlist);
    for (int col = threadIdx.x * N; col < vocabulary; col += kThreads * N) {
      copy_async(copy + col, logits + col);
    }
    finish_copies();
    logits = copy;
  }

  const std::uint64_t noise =
      kSampling ? random::derive(random::derive(op.key, *at<int>(op.streams, 0, row)),
                                 *at<int>(op.positions, 0, row))
                : 0;
  const auto score_of = [&](float logit, int word) {
    return kSampling ? logit / op.temperature + random::gumbel(noise, word) : logit;
  };
  float largest = -INFINITY;
  float best = -INFINITY;
  for_own_logits<T, N>(logits, vocabulary, [&](const Packed<T, N> x, int col) {
    largest = fmaxf(largest, largest_of(x));
    for (int i = 0; kSampling && i < N; ++i) best = fmaxf(best, score_of(widen(x)[i], col + i));
  });
  const int group = k <= 16 ? 8 : 1;
  const int groups = kThreads / group;
  Key of_group = key_of(kSampling ? best : largest, threadIdx.x);
  for (int step = 1; step < group; step *= 2) {
    of_group = Larger()(of_group, __shfl_xor_sync(kAllLanes, of_group, step));
  }
  if (threadIdx.x % group == 0) shortlist[threadIdx.x / group] = of_group;
  if (threadIdx.x == 0) floor = listed = 0;
  for (int i = threadIdx.x; i < k; i += kThreads) {
    *at<int>(op.words, row, i) = 0;
    *at<float>(op.log_probs, row, i) = -INFINITY;
  }
  largest = fmaxf(block_reduce(largest, Larger()), -3e38F);
  if (threadIdx.x < groups && rank_among(shortlist, groups, shortlist[threadIdx.x]) == k - 1) {
    floor = shortlist[threadIdx.x] >> 32 << 32;
  }

  // A list that overflows still raises the floor, so the next try is shorter.
  while (true) {
    __syncthreads();
    const Key least = floor;
    const float least_score = score_in(least);
    float sum = 0;
    for_own_logits<T, N>(logits, vocabulary, [&](const Packed<T, N> packed, int col) {
      const Floats<N> x = widen(packed);
#pragma unroll
      for (int i = 0; i < N; ++i) sum += fast_exp(x[i] - largest);
      if (!kSampling && largest_of(packed) < least_score) return;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float score = score_of(x[i], col + i);
        if (score < least_score) continue;
        const Key key = key_of(score, col + i);
        if (key < least || col + i >= vocabulary) continue;
        if (const int place = atomicAdd(&listed, 1); place < kShortlist) shortlist[place] = key;
      }
    });
    sum = block_reduce(sum, Plus());
    const bool overflowed = listed > kShortlist;
    const int count = min(listed, kShortlist);
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const int rank = rank_among(shortlist, count, shortlist[i]);
      if (rank == k - 1) floor = shortlist[i];
      if (rank >= k || overflowed) continue;
      const int word = index_of(shortlist[i]);
      *at<int>(op.words, row, rank) = word;
      *at<float>(op.log_probs, row, rank) =
          LogSoftmax{largest, logf(sum)}(static_cast<float>(logits[word]));
    }
    if (!overflowed) break;
    __syncthreads();
    if (threadIdx.x == 0) listed = 0;
  }
}

/// A block for each row.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) mix_words(const op::MixWords op) {
  const int row = blockIdx.x;
  const int vocabulary = op.vocabulary;
  await_inputs();
  LogSumExp normalizer;
  for (int col = threadIdx.x * N; col < vocabulary; col += kThreads * N) {
    normalizer.add(without_padding(read<T, N>(op.logits, row, col), col, vocabulary));
  }
  const LogSoftmax log_softmax = normalizer.finish();
  const float log_weight = logf(op.weight);
  for (int col = threadIdx.x * N; col < op.logits.cols; col += kThreads * N) {
    Floats<N> x = read<T, N>(op.logits, row, col);
    const Floats<N> before = op.accumulate ? read<float, N>(op.mixture, row, col) : Floats<N>();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      x[i] = log_softmax(x[i]) + log_weight;
      if (op.accumulate) x[i] = fmaxf(x[i], before[i]) + log1pf(__expf(-fabsf(x[i] - before[i])));
    }
    write<float>(op.mixture, row, col, without_padding(x, col, vocabulary));
  }
}

constexpr int kBeamThreads = 128;

struct Hypothesis {
  float log_prob;
  float score;
  int length;
  int finished;
  float divisor;   // The length penalty of its candidates.
  float coverage;  // The coverage penalty of those that finish.
};

struct Offer {
  int word;
  float log_prob;
  float score;
  int length;
  bool finished;
};

BATON_DEVICE Hypothesis read_hypothesis(const op::AdvanceBeams& op, int sentence, int row) {
  Hypothesis hypothesis{*at<float>(op.log_probs, 0, row), *at<float>(op.scores, 0, row),
                        *at<int>(op.lengths, 0, row), *at<int>(op.finished, 0, row)};
  hypothesis.divisor = powf((5 + hypothesis.length + 1) / 6.0F, op.length_penalty);
  const int words = op.coverage_penalty != 0 ? *at<int>(op.source_lengths, 0, sentence) : 0;
  for (int s = 0; s < words; ++s) {
    const float covered = fminf(fmaxf(*at<float>(op.coverage, row, s), 1e-10F), 1);
    hypothesis.coverage += op.coverage_penalty * logf(covered);
  }
  return hypothesis;
}

BATON_DEVICE Offer offer_of(const op::AdvanceBeams& op, const Hypothesis& parent, int row,
                            int candidate, int cap) {
  if (parent.finished) return {op.end_word, parent.log_prob, parent.score, parent.length, true};
  Offer offer{.word = *at<int>(op.candidate_words, row, candidate),
              .log_prob = parent.log_prob + *at<float>(op.candidate_log_probs, row, candidate),
              .length = parent.length + 1};
  offer.finished = offer.word == op.end_word || offer.length >= cap || offer.log_prob == -INFINITY;
  offer.score = offer.log_prob / parent.divisor + (offer.finished ? parent.coverage : 0);
  return offer;
}

/// A block for each sentence. Each round takes the best offer that is below the last one taken.
__global__ void advance_beams(const op::AdvanceBeams op, int beam) {
  Key* const taken = dynamic_shared<Key>();
  auto* const before = reinterpret_cast<Hypothesis*>(taken + beam);
  const int sentence = blockIdx.x;
  const int first_row = sentence * beam;
  const int k = op.candidate_words.cols;
  await_inputs();
  const int position = *at<int>(op.positions, 0, sentence);
  const int cap = *at<int>(op.caps, 0, sentence);
  if (position >= op.word_history.rows) {
    for (int i = threadIdx.x; i < beam; i += kBeamThreads) {
      *at<int>(op.parents, 0, first_row + i) = first_row + i;
    }
    return;
  }
  for (int i = threadIdx.x; i < beam; i += kBeamThreads) {
    before[i] = read_hypothesis(op, sentence, first_row + i);
  }
  __syncthreads();

  const auto key_at = [&](int index) -> Key {
    const int parent = index / k;
    if (index >= beam * k || (before[parent].finished && index % k > 0)) return 0;
    return key_of(offer_of(op, before[parent], first_row + parent, index % k, cap).score, index);
  };
  const Key own = key_at(threadIdx.x);
  Key last = ~Key{0};
  for (int place = 0; place < beam; ++place) {
    Key best = own < last ? own : 0;
    for (int index = threadIdx.x + kBeamThreads; index < beam * k; index += kBeamThreads) {
      if (const Key key = key_at(index); key < last && key > best) best = key;
    }
    last = block_reduce(best, Larger());
    if (threadIdx.x == place % kBeamThreads) taken[place] = last;
  }

  for (int i = threadIdx.x; i < beam; i += kBeamThreads) {
    const int row = first_row + i;
    const int parent = index_of(taken[i]) / k;
    const Offer offer =
        offer_of(op, before[parent], first_row + parent, index_of(taken[i]) % k, cap);
    *at<float>(op.log_probs, 0, row) = offer.log_prob;
    *at<float>(op.scores, 0, row) = offer.score;
    *at<int>(op.lengths, 0, row) = offer.length;
    *at<int>(op.finished, 0, row) = offer.finished;
    *at<int>(op.word_history, position, row) = *at<int>(op.words, 0, row) = offer.word;
    *at<int>(op.parent_history, position, row) = *at<int>(op.parents, 0, row) = first_row + parent;
  }
  if (threadIdx.x == 0) *at<int>(op.positions, 0, sentence) = position + 1;
}

}  // namespace

void launch(const Queue& queue, const op::MixWords& op) {
  with_vectors<8>(op.logits.type, {op.logits, op.mixture}, [&]<typename T, int N>() {
    start(queue, mix_words<T, N>, {static_cast<unsigned>(op.logits.rows), kThreads}, op);
  });
}

void launch(const Queue& queue, const op::TopWords& op) {
  if (op.words.cols > kShortlist / 2) throw std::invalid_argument("the beam is too wide for a GPU");
  with_vectors<8>(op.logits.type, {op.logits}, [&]<typename T, int N>() {
    // Several blocks must fit side by side, so that some load while others rank.
    const std::size_t plain = kShortlist * sizeof(Key);
    const std::size_t bytes = plain + op.logits.cols * sizeof(T);
    const bool staged = sizeof(T) * N == 16 && 3 * bytes < queue.shared_bytes;
    start(queue, op.temperature > 0 ? top_words<T, N, true> : top_words<T, N, false>,
          {static_cast<unsigned>(op.logits.rows), kThreads, staged ? bytes : plain}, op, staged);
  });
}

void launch(const Queue& queue, const op::AdvanceBeams& op) {
  const std::int64_t beam = op.candidate_words.rows / op.caps.cols;
  start(queue, advance_beams,
        {static_cast<unsigned>(op.caps.cols), kBeamThreads,
         beam * (sizeof(Key) + sizeof(Hypothesis))},
        op, beam);
}

}  // namespace baton::cuda
