// The softmax of a model of up to 128 units, whose logits never reach memory. At that width they
// are cheaper to compute twice than to write and read back.
//
// Both passes have the form of attention with equal keys and values. A CTA keeps 128 rows of one
// matrix, and streams tiles of the other past them: logits = own tile^T, and then
// result += probabilities tile. With tokens as its own rows that gives the normaliser and the
// input's gradient, and with words the gradient of the weights.

#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/hopper/tma.cuh"
#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda::hopper {
namespace {

using gpu::softmax::kDepth;
using gpu::softmax::kRows;

constexpr int kStages = 5;
/// Probabilities are multiplied by two to this power, to keep small ones in fp16's range.
constexpr int kHeadroom = 12;

using RowTile = Tile<kRows, kDepth>;

/// What the weights' gradient needs to know of a token.
struct Token {
  float normaliser;  // Probabilities, with their headroom, are 2^(logit log2(e) - normaliser).
  int label;
};
static_assert(sizeof(Token) == gpu::softmax::kTokenBytes);

struct Shared {
  // In shared memory, as ptxas 13.0 lets the second wgmma's operand overwrite it in registers.
  RowTile own;
  RowTile tiles[kStages];
  alignas(16) Token tokens[kStages][kRows];
  TmaPipeline<kStages> pipeline;
  Mbarrier has_own;
  Mbarrier started;
};
static_assert(sizeof(Shared) == gpu::softmax::kSharedBytes);

struct TensorMaps {
  CUtensorMap own;
  CUtensorMap streamed;
};

/// Element i of a thread's accumulator of [kRows, 128] lies in this row of the CTA, and this
/// column.
BATON_DEVICE int row_of(int i) {
  return threadIdx.x / kWarpgroup * 64 + FragmentCoord().row + i / 2 % 2 * 8;
}

BATON_DEVICE int col_of(int i) {
  return i / 4 * 8 + FragmentCoord().col + i % 2;
}

/// The main loop of both kernels: streams tiles past the CTA's own rows.
class TileStreamer {
 public:
  /// With `tokens`, those of each tile come along.
  BATON_DEVICE TileStreamer(const TensorMaps& maps, const Token* tokens)
      : maps_(maps), tokens_(tokens) {
    if (threadIdx.x == 0) {
      shared_.pipeline.initialize();
      shared_.has_own.initialize(1);
      shared_.started.initialize(1);
    }
    sync_for_wgmma();
  }

  /// `weigh(logits, tile, tokens)` turns logits into the factors of the tile's rows.
  template <typename T, typename Weigh>
  BATON_DEVICE void run(float (&result)[64], int own_tile, int begin, int end, Weigh weigh) {
    constexpr int kAhead = TmaPipeline<kStages>::kAhead;
    const unsigned warpgroup = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroup, 0);
    if (threadIdx.x == 0) {
      shared_.has_own.arrive(sizeof(RowTile));
      shared_.has_own.tma_load(shared_.own, maps_.own, own_tile * kRows);
      for (int i = 0; i < min(kAhead, end - begin); ++i) fill(iteration_ + i, begin + i);
    }
    shared_.has_own.wait(runs_);
    // A head start keeps the warpgroups out of step: one runs wgmma, the other `weigh`.
    if (warpgroup == 1) shared_.started.wait(runs_);
    const std::uint64_t own = shared_.own.descriptor() + RowTile::to_row(warpgroup * 64);
    float logits[64] = {};
#pragma unroll 1
    for (int tile = begin; tile < end; ++tile, ++iteration_) {
      shared_.pipeline.await(iteration_);
      const std::uint64_t rows = shared_.tiles[iteration_ % kStages].descriptor();
      run_wgmma(logits, [&] {
        wgmma<T, false>(logits, own, rows);
#pragma unroll
        for (int k = kMmaK; k < kDepth; k += kMmaK) {
          wgmma<T, true>(logits, own + RowTile::to_col(k), rows + RowTile::to_col(k));
        }
      });
      if (threadIdx.x == 0) {
        if (tile == begin) shared_.started.arrive();
        if (tile + kAhead < end) fill(iteration_ + kAhead, tile + kAhead);
      }
      __syncwarp();
      weigh(logits, tile, shared_.tokens[iteration_ % kStages]);
      add_weighted<T>(result, logits, rows);
      shared_.pipeline.release(iteration_);
    }
    ++runs_;
    __syncthreads();
  }

 private:
  BATON_DEVICE void fill(unsigned iteration, int tile) {
    constexpr unsigned kTokenBytes = kRows * sizeof(Token);
    Mbarrier& barrier =
        shared_.pipeline.acquire(iteration, sizeof(RowTile) + (tokens_ ? kTokenBytes : 0));
    barrier.tma_load(shared_.tiles[iteration % kStages], maps_.streamed, tile * kRows);
    if (tokens_)
      barrier.tma_load(shared_.tokens[iteration % kStages], tokens_ + tile * kRows, kTokenBytes);
  }

  template <typename T>
  static BATON_DEVICE void add_weighted(float (&result)[64], const float (&factors)[64],
                                        std::uint64_t rows) {
    Fragment packed[kRows / kMmaK];
#pragma unroll
    for (int i = 0; i < 64; i += 2) {
      packed[i / 8][i % 8 / 2] = pack<T>(factors[i], factors[i + 1]);
      pin(packed[i / 8][i % 8 / 2]);
    }
    run_wgmma(result, [&] {
#pragma unroll
      for (int step = 0; step < kRows / kMmaK; ++step) {
        wgmma<T>(result, packed[step], rows + RowTile::to_row(step * kMmaK));
      }
    });
  }

  const TensorMaps& maps_;
  const Token* tokens_;
  Shared& shared_ = shared_as<Shared>();
  unsigned iteration_ = 0;
  unsigned runs_ = 0;
};

/// What one split of the vocabulary adds for one token. Odds are 2^(logit log2(e) - shift).
struct SplitResult {
  alignas(16) float weighted[kDepth];  // The sum of odds times the word's weights.
  float shift;
  float odds;
};
static_assert(sizeof(SplitResult) == gpu::softmax::kSplitBytes);

template <typename Combine>
BATON_DEVICE float across_row(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(kAllLanes, value, 2));
}

/// A CTA for each tile of tokens and split of the vocabulary. `results` is [tokens, splits].
template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    softmax_splits(const fused::Softmax op, const __grid_constant__ TensorMaps maps,
                   SplitResult* results, int tiles_each) {
  TileStreamer streamer(maps, nullptr);
  await_inputs();
  const int vocabulary = op.vocabulary;
  const int begin = blockIdx.y * tiles_each;
  const int end = min(begin + tiles_each, (vocabulary + kRows - 1) / kRows);
  float weighted[64] = {};
  float shifts[2] = {-3e38F, -3e38F};
  float odds[2] = {};
  streamer.run<T>(weighted, blockIdx.x, begin, end, [&](float(&logits)[64], int tile, Token*) {
  // This runs at most once. As a loop, it cannot be turned into selections in every tile.
#pragma unroll 1
    for (int words = vocabulary - tile * kRows; words < kRows; words += kRows) {
#pragma unroll
      for (int i = 0; i < 64; ++i) logits[i] = col_of(i) < words ? logits[i] : -INFINITY;
    }
    float tops[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int i = 0; i < 64; ++i) tops[i / 2 % 2] = fmaxf(tops[i / 2 % 2], logits[i]);
    float shrink[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float shift = fmaxf(shifts[r], across_row(tops[r], Larger()) * kLog2E - kHeadroom);
      shrink[r] = fast_exp2(shifts[r] - shift);
      shifts[r] = shift;
      odds[r] *= shrink[r];
    }
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      logits[i] = fast_exp2(logits[i] * kLog2E - shifts[i / 2 % 2]);
      odds[i / 2 % 2] += logits[i];
      weighted[i] *= shrink[i / 2 % 2];
    }
  });
  let_next_start();
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const float total = across_row(odds[r], Plus());
    const int token = blockIdx.x * kRows + row_of(2 * r);
    if (token >= op.input.rows) continue;
    SplitResult& result = results[std::int64_t{token} * gridDim.y + blockIdx.y];
    if (FragmentCoord().col == 0) result.shift = shifts[r], result.odds = total;
#pragma unroll
    for (int i = 2 * r; i < 64; i += 4) {
      store(result.weighted + col_of(i), Floats<2>{{weighted[i], weighted[i + 1]}});
    }
  }
}

/// Combines the splits, as an online softmax does. A warp for each token, up to a whole number of
/// tiles.
template <typename T>
__global__ void join_splits(const fused::Softmax op, const SplitResult* all, int splits,
                            Token* tokens) {
  constexpr int N = kDepth / kWarp;
  const int token = (blockIdx.x * kThreads + threadIdx.x) / kWarp;
  const int col = threadIdx.x % kWarp * N;
  const bool inside = col < op.input.cols;
  await_inputs();
  let_next_start();
  if (token >= op.input.rows) {
    if (col == 0) tokens[token] = {INFINITY, -1};
    return;
  }
  const SplitResult* const results = all + std::int64_t{token} * splits;
  const int label = *at<int>(op.labels, 0, token);
  Floats<N> chosen;
  float logit = 0;
  if (inside && label >= 0) {
    chosen = read<T, N>(op.weights, label, col);
    const Floats<N> input = read<T, N>(op.input, token, col);
#pragma unroll
    for (int i = 0; i < N; ++i) logit += chosen[i] * input[i];
  }
  float shift = -INFINITY;
#pragma unroll 8
  for (int s = 0; s < splits; ++s) shift = fmaxf(shift, results[s].shift);
  float odds = 0;
  Floats<N> gradient;
#pragma unroll 8
  for (int s = 0; s < splits; ++s) {
    const float factor = fast_exp2(results[s].shift - shift);
    const Floats<N> weighted = load<N>(results[s].weighted + col);
    odds += factor * results[s].odds;
#pragma unroll
    for (int i = 0; i < N; ++i) gradient[i] += factor * weighted[i];
  }
  const float scale = op.step->loss_weight * op.state->loss_scale;
#pragma unroll
  for (int i = 0; i < N; ++i)
    gradient[i] = label < 0 ? 0 : scale * (gradient[i] / odds - chosen[i]);
  if (inside) write<T>(op.d_input, token, col, gradient);
  logit = warp_reduce(logit, Plus());
  if (threadIdx.x % kWarp != 0) return;
  const float normaliser = shift + log2f(odds);
  *at<float>(op.losses, 0, token) = label < 0 ? 0 : normaliser / kLog2E - logit;
  tokens[token] = {label < 0 ? INFINITY : normaliser - kHeadroom, label};
}

/// A CTA takes tiles of words, one after another, past all tokens.
template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    softmax_weights(const fused::SoftmaxWeights op, const __grid_constant__ TensorMaps maps,
                    const Token* tokens) {
  TileStreamer streamer(maps, tokens);
  const fused::Softmax& softmax = op.softmax;
  const int tiles = (softmax.input.rows + kRows - 1) / kRows;
  await_inputs();
  const float scale = softmax.step->loss_weight * softmax.state->loss_scale / (1 << kHeadroom);
  for (int own = blockIdx.x; own * kRows < softmax.weights.rows; own += gridDim.x) {
    const int words[2] = {own * kRows + row_of(0), own * kRows + row_of(2)};
    float gradient[64] = {};
    streamer.run<T>(gradient, own, 0, tiles, [&](float(&logits)[64], int, Token* of_tile) {
#pragma unroll
      for (int first = 0; first < 64; first += 4) {
        const auto pair = *reinterpret_cast<Packed<Token, 2>*>(of_tile + col_of(first));
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          float& x = logits[first + i];
          x = fast_exp2(x * kLog2E - pair.values[i % 2].normaliser);
          if (pair.values[i % 2].label == words[i / 2]) x -= 1 << kHeadroom;
        }
      }
    });
#pragma unroll
    for (int i = 0; i < 64; i += 2) {
      const int word = words[i / 2 % 2];
      if (word >= op.d_weights.rows || col_of(i) >= op.d_weights.cols) continue;
      Floats<2> sum = op.accumulate ? read<float, 2>(op.d_weights, word, col_of(i)) : Floats<2>();
      if (word < softmax.vocabulary) sum += {{scale * gradient[i], scale * gradient[i + 1]}};
      write<float>(op.d_weights, word, col_of(i), sum);
    }
  }
}

/// The scratch holds the tokens, and then the splits' results.
std::int64_t padded_tokens(const fused::Softmax& softmax) {
  return round_up<std::int64_t>(softmax.input.rows, kRows);
}

}  // namespace

void launch(const Queue& queue, const fused::Softmax& softmax) {
  // Among counts that give equally long splits the least is chosen, so no split is empty.
  const std::int64_t splits = gpu::softmax::vocabulary_splits(queue, softmax);
  auto* const tokens = softmax.scratch.as<Token>();
  auto* const results = reinterpret_cast<SplitResult*>(tokens + padded_tokens(softmax));
  const TensorMaps maps{make_tensor_map(softmax.input, kRows),
                        make_tensor_map(softmax.weights, kRows)};
  with_half_type(softmax.input.type, [&]<typename T>() {
    start(queue, softmax_splits<T>,
          {dim3(blocks_for(softmax.input.rows, kRows), splits), kThreads, sizeof(Shared)}, softmax,
          maps, results, blocks_for(blocks_for(softmax.vocabulary, kRows), splits));
    start(queue, join_splits<T>, {blocks_for(padded_tokens(softmax), kThreads / kWarp), kThreads},
          softmax, results, splits, tokens);
  });
}

void launch(const Queue& queue, const fused::SoftmaxWeights& gradient) {
  const auto blocks = static_cast<unsigned>(
      gpu::softmax::weight_gradient_blocks(queue, blocks_for(gradient.d_weights.rows, kRows)));
  const fused::Softmax& softmax = gradient.softmax;
  const TensorMaps maps{make_tensor_map(softmax.weights, kRows),
                        make_tensor_map(softmax.input, kRows)};
  with_half_type(softmax.input.type, [&]<typename T>() {
    start(queue, softmax_weights<T>, {blocks, kThreads, sizeof(Shared)}, gradient, maps,
          softmax.scratch.as<Token>());
  });
}

}  // namespace baton::cuda::hopper
