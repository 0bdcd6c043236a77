#pragma once

// Attention for one sentence within the loop, by a whole CTA. Each warp has a panel of 64 units in
// every k-block, and takes 32 positions of it at a time. The scores that a warp sees are those of
// the head that its panel belongs to.

#include "layers/backend/cuda/recurrent/cta_group.cuh"

namespace baton::cuda::recurrent {

enum class Rows { kKeys, kValues };

template <typename Form>
class Attention {
 public:
  using T = typename Form::T;

  BATON_DEVICE Attention(const CtaGroup<Form>& group, const BatchTile& tile, int sentence)
      : group_(group), place_(group.place(tile, sentence, 0)) {
    length_ = group.shared.lengths[place_.slot];
    kept_ = place_.slot == blockIdx.x ? group.layout.kept_rows : 0;
  }

  BATON_DEVICE int length() const { return length_; }
  BATON_DEVICE int row(int t) const { return group_.row(t, place_); }
  BATON_DEVICE float gain() const { return *at<float>(memory().score_weights, 0, 0); }

  /// This head's part of the sentence's row in a matrix [T B, heads x S].
  BATON_DEVICE float* positions(const View& all, int t) const {
    return at<float>(all, row(t), own_head() * memory().source_length);
  }

  /// Starts to bring keys and then values into shared memory, as far as they fit. Only a CTA's
  /// first sentence has room there.
  BATON_DEVICE void keep() const {
#pragma unroll 1
    for (int row = threadIdx.x / kWarp; row < min(2 * length_, kept_); row += kWarps) {
      const uint4* const from =
          row < length_ ? global_row(Rows::kKeys, row) : global_row(Rows::kValues, row - length_);
#pragma unroll 1
      for (int i = threadIdx.x % kWarp; i < row_chunks(); i += kWarp) {
        copy_async(group_.kept_rows() + row * row_chunks() + (i ^ swizzle(row)), from + i);
      }
    }
  }

  /// Starts to load the first rows for `score`.
  BATON_DEVICE void request_scored(Rows rows) {
    fetch<true>(rows, 0, 0);
  }

  /// Scores the group's vector against each of the rows, which must have been requested. It starts
  /// and ends with a barrier, and requests the `weighed` rows.
  template <bool kAdditive>
  BATON_DEVICE void score(Rows rows, Rows weighed) {
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < length_; first += kWarp) {
      float sums[4][4] = {};  // For each eight positions.
#pragma unroll
      for (int k_block = 0; k_block < Form::kBlocks; ++k_block) {
        if (!group_.has_panel(k_block)) break;
        if (first + k_block > 0) fetch<true>(rows, first, k_block);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int chunk = first_chunk(k_block) + 4 * half + threadIdx.x % 4;
          const uint4 x = reinterpret_cast<const uint4*>(group_.vector())[chunk];
          if constexpr (kAdditive) {
            add_squashed(sums, x, chunk, half);
          } else {
            add_products(sums, x, half);
          }
        }
      }
      store_partial_scores<kAdditive>(sums, first);
    }
    fetch<false>(weighed, 0, 0);
    __syncthreads();
    first_score_ = summed_score(threadIdx.x % kWarp);
  }

  /// For a position that is the lane's number, or that plus a multiple of 32.
  BATON_DEVICE float score_at(int position) const {
    return position < kWarp ? first_score_ : summed_score(position);
  }

  // Of `term(position)` over the sentence, in each warp.

  template <typename Term>
  BATON_DEVICE float sum(Term term) const {
    return warp_reduce(of_lane(0, term, Plus()), Plus());
  }

  template <typename Term>
  BATON_DEVICE float largest(Term term) const {
    // One instruction reduces ints, and this maps floats to them in order, and back.
    const auto ordered = [](int bits) { return bits ^ (bits >> 31 & INT_MAX); };
    const int own = ordered(__float_as_int(of_lane(-INFINITY, term, Larger())));
    return __int_as_float(ordered(__reduce_max_sync(kAllLanes, own)));
  }

  /// Writes `term(position)` to `positions(to, t)`.
  template <typename Term>
  BATON_DEVICE void write_positions(const View& to, int t, Term term) const {
    const int threads = memory().head_warps * kWarp;
    const int first = threadIdx.x - own_head() * threads;
    if (first >= threads) return;
    for (int s = first; s < memory().source_length; s += threads) {
      positions(to, t)[s] = s < length_ ? term(s) : 0;
    }
  }

  /// The sum of `factor(position)` times each row, at the thread's pair of units in a k-block.
  ///
  /// An MMA pairs neighbours along k, but here the neighbours are two units. So k is a position
  /// and a unit of the pair, and a column of the B operand has the factors for one of the two.
  template <typename Factor>
  BATON_DEVICE Pair weigh(Rows rows, int k_block, Factor factor) {
    const int q = threadIdx.x % 4;
    float sums[2][4] = {};
#pragma unroll 1
    for (int first = 0; first < length_; first += kWarp) {
      if (first + k_block > 0) fetch<false>(rows, first, k_block);
      const unsigned own_factor = pack<T>(factor_of_lane(first, factor), 0);
#pragma unroll
      for (int i = 0; i < kRowsEach; i += 2) {
        const auto column = [&](int which) {
          return __shfl_sync(kAllLanes, own_factor, 4 * which + q) << threadIdx.x / 4 % 2 * 16;
        };
        const unsigned b[] = {column(i), column(i + 1)};
        const uint4 &x = chunks_[i], &y = chunks_[i + 1];
        mma_sync<T>(sums[0], {x.x, x.y, y.x, y.y}, b[0], b[1]);
        mma_sync<T>(sums[1], {x.z, x.w, y.z, y.w}, b[0], b[1]);
      }
    }
    const auto pick = [&](int i) {
      return q < 2 ? (q == 0 ? sums[0][i] : sums[0][2 + i]) : q == 2 ? sums[1][i] : sums[1][2 + i];
    };
    return {{pick(0), pick(1)}};
  }

  /// Likewise, with the slope of tanh(key + query) in place of the key.
  template <typename Factor>
  BATON_DEVICE Pair weigh_slopes(int t, int k_block, Factor factor) {
    const Floats<kChunk> query = widen_chunk(*reinterpret_cast<uint4*>(&word_at(
        memory().queries, row(t), (first_chunk(k_block) + threadIdx.x % kWarp / 4) * kChunk)));
    float sums[kChunk] = {};
#pragma unroll 1
    for (int first = 0; first < length_; first += kWarp) {
      if (first + k_block > 0) fetch<false>(Rows::kKeys, first, k_block);
      const float own_factor = factor_of_lane(first, factor);
#pragma unroll
      for (int i = 0; i < kRowsEach; ++i) {
        if (first + 4 * i >= length_) break;
        const float weight = __shfl_sync(kAllLanes, own_factor, 4 * i + threadIdx.x % 4);
        const Floats<kChunk> key = widen_chunk(chunks_[i]);
#pragma unroll
        for (int j = 0; j < kChunk; ++j) {
          const float squashed = tanh_for<T>(key[j] + query[j]);
          sums[j] += weight * (1 - squashed * squashed);
        }
      }
    }
    halve<8>(sums, 2), halve<4>(sums, 1);
    return {{sums[0], sums[1]}};
  }

 private:
  static constexpr int kRowsEach = kWarp / 4;
  static_assert(kWarps * kLongestSource <= SplitKSums::kScratch);

  BATON_DEVICE const AttentionArguments& memory() const {
    return group_.arguments.attention;
  }
  BATON_DEVICE int row_chunks() const {
    return static_cast<unsigned>(group_.units()) / kChunk;
  }
  BATON_DEVICE float* partial_scores() const {
    return group_.shared.split_k.scratch();
  }

  BATON_DEVICE int head_of(int warp) const {
    return memory().heads_of_warps >> 4 * warp & 15;
  }
  BATON_DEVICE int own_head() const {
    return head_of(threadIdx.x / kWarp);
  }

  static BATON_DEVICE int first_chunk(int k_block) {
    return k_block * (kBlockDepth / kChunk) + threadIdx.x / kWarp * 8;
  }

  /// The rows are the columns of MMAs, each of whose rows is the vector.
  BATON_DEVICE void add_products(float (&sums)[4][4], const uint4& x, int half) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint4& row = chunks_[2 * i + half];
      mma_sync<T>(sums[i], {x.x, x.x, x.y, x.y}, row.x, row.y);
      mma_sync<T>(sums[i], {x.z, x.z, x.w, x.w}, row.z, row.w);
    }
  }

  BATON_DEVICE void add_squashed(float (&sums)[4][4], const uint4& query, int chunk,
                                 int half) const {
    const Floats<kChunk> x = widen_chunk(query);
    const Floats<kChunk> w = load<kChunk>(at<float>(memory().score_weights, 0, chunk * kChunk));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Floats<kChunk> row = widen_chunk(chunks_[2 * i + half]);
#pragma unroll
      for (int j = 0; j < kChunk; ++j) sums[i][0] += w[j] * tanh_for<T>(row[j] + x[j]);
    }
  }

  template <bool kAdditive>
  BATON_DEVICE void store_partial_scores(float (&sums)[4][4], int first) const {
    float* const own = partial_scores() + threadIdx.x / kWarp * kLongestSource + first;
    const unsigned lane = threadIdx.x % kWarp;
    if constexpr (kAdditive) {
      float values[8] = {sums[0][0], sums[1][0], sums[2][0], sums[3][0]};
      halve<4>(values, 2), halve<2>(values, 1);
      own[lane % 4 * 8 + lane / 4] = values[0];
    } else if (lane < 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) store(own + 8 * i + 2 * lane, Pair{{sums[i][0], sums[i][1]}});
    }
  }

  template <typename Term, typename Combine>
  BATON_DEVICE float of_lane(float start, Term term, Combine combine) const {
    const int lane = threadIdx.x % kWarp;
    if (lane < length_) start = term(lane);
#pragma unroll 1
    for (int first = kWarp; first < length_; first += kWarp) {
      if (first + lane < length_) start = combine(start, term(first + lane));
    }
    return start;
  }

  /// Spreads neighbouring rows over the banks of shared memory.
  static BATON_DEVICE unsigned swizzle(unsigned row) {
    return row % 2 * 4 + (row & 2);
  }

  static BATON_DEVICE Floats<kChunk> widen_chunk(const uint4& chunk) {
    const Pair a = unpack<T>(chunk.x), b = unpack<T>(chunk.y);
    const Pair c = unpack<T>(chunk.z), d = unpack<T>(chunk.w);
    return {{a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]}};
  }

  /// Two lanes that differ in `bit` add up their first N values. Each keeps half of the sums.
  template <int N>
  static BATON_DEVICE void halve(float (&values)[8], unsigned bit) {
    const bool upper = (threadIdx.x & bit) != 0;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const float given = upper ? values[i] : values[i + N / 2];
      values[i] = (upper ? values[i + N / 2] : values[i]) + __shfl_xor_sync(kAllLanes, given, bit);
    }
  }

  template <typename Factor>
  BATON_DEVICE float factor_of_lane(int first, Factor factor) const {
    const int position = first + threadIdx.x % kWarp;
    return position < length_ ? factor(position) : 0;
  }

  BATON_DEVICE float summed_score(int position) const {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const float partial = partial_scores()[warp * kLongestSource + position];
      sum += head_of(warp) == own_head() ? partial : 0;
    }
    return sum;
  }

  BATON_DEVICE const View& all(Rows rows) const {
    return rows == Rows::kKeys ? memory().keys : memory().values;
  }

  BATON_DEVICE const uint4* global_row(Rows rows, int position) const {
    return reinterpret_cast<const uint4*>(&word_at(all(rows), row(position), 0));
  }

  /// To be scored, a thread has two chunks of every eighth row. To be weighed, it has one chunk of
  /// every fourth. Positions past the sentence's end give zeros.
  template <bool kScored>
  BATON_DEVICE void fetch(Rows rows, int first, int k_block) {
    constexpr int kChunks = kScored ? 2 : 1;
    constexpr int kStep = 4 * kChunks;
    const int g = threadIdx.x % kWarp / 4;
    const int q = threadIdx.x % 4;
    const int position = first + (kScored ? g : q);
    const int chunk = first_chunk(k_block) + (kScored ? q : g);
    const int remaining = chunk < row_chunks() ? length_ - position : 0;
    const int first_kept = rows == Rows::kValues ? length_ : 0;
    // Where rows are kept only in part, all 32 come from the L2 cache, which takes no longer.
    if (first_kept + min(length_, first + kWarp) <= kept_) {
      const int row = first_kept + position;
      const uint4* const from = group_.kept_rows() + row * row_chunks();
#pragma unroll
      for (int i = 0; i < kRowsEach; ++i) {
        const int step = i / kChunks * kStep;
        const int own = (chunk ^ swizzle(row)) ^ i % kChunks * 4;
        chunks_[i] = step < remaining ? from[step * row_chunks() + own] : uint4{};
      }
      return;
    }
    const uint4* const from = global_row(rows, position) + chunk;
    const int stride = group_.batch() * (all(rows).stride / kChunk);
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) {
      const int step = i / kChunks * kStep;
      chunks_[i] = step < remaining ? __ldcg(from + step * stride + i % kChunks * 4) : uint4{};
    }
  }

  const CtaGroup<Form>& group_;
  Place place_;
  int length_;
  int kept_;
  uint4 chunks_[kRowsEach];
  float first_score_;
};

}  // namespace baton::cuda::recurrent
