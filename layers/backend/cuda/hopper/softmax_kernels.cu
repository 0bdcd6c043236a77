// The softmax of a model of up to 128 units, whose logits never reach memory. At that width they
// are cheaper to compute twice than to write and read back.
//
// Both passes have the form of attention with equal keys and values. A block keeps 128 rows of one
// matrix, and streams tiles of the other past them: logits = own tile^T, and then
// result += probabilities tile. With tokens as its own rows that gives the normaliser and the
// input's gradient, and with words the gradient of the weights.

#include <algorithm>

#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/hopper/tile_ring.cuh"
#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda::hopper {
namespace {

constexpr int kDepth = 128;
constexpr int kRows = 128;
constexpr int kStages = 5;
/// Probabilities are multiplied by two to this power, to keep small ones in fp16's range.
constexpr int kHeadroom = 12;

using Rows = Tile<kRows, kDepth>;

/// What the weights' gradient needs to know of a token.
struct Token {
  float normaliser;  // Probabilities, with their headroom, are 2^(logit log2(e) - normaliser).
  int label;
};

struct Shared {
  // In shared memory, as ptxas 13.0 lets the second product's operand overwrite it in registers.
  Rows own;
  Rows tiles[kStages];
  alignas(16) Token tokens[kStages][kRows];
  Ring<kStages> ring;
  Signal has_own;
  Signal started;
};

struct Matrices {
  CUtensorMap own;
  CUtensorMap streamed;
};

/// Element i of a thread's share of [kRows, 128] lies in this row of the block, and this column.
BATON_DEVICE int row_of(int i) {
  return threadIdx.x / kWarpgroup * 64 + Corner().row + i / 2 % 2 * 8;
}

BATON_DEVICE int col_of(int i) {
  return i / 4 * 8 + Corner().col + i % 2;
}

/// Streams tiles past the block's own rows, again and again.
class Streamer {
 public:
  /// With `tokens`, those of each tile come along.
  BATON_DEVICE Streamer(const Matrices& matrices, const Token* tokens)
      : matrices_(matrices), tokens_(tokens) {
    if (threadIdx.x == 0) {
      shared_.ring.initialize();
      shared_.has_own.initialize(1);
      shared_.started.initialize(1);
    }
    publish_tiles();
  }

  /// `weigh(logits, tile, tokens)` turns logits into the factors of the tile's rows.
  template <typename T, typename Weigh>
  BATON_DEVICE void run(float (&result)[64], int own_tile, int begin, int end, Weigh weigh) {
    constexpr int kAhead = Ring<kStages>::kAhead;
    const unsigned warpgroup = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroup, 0);
    if (threadIdx.x == 0) {
      shared_.has_own.arrive(sizeof(Rows));
      shared_.has_own.copy(shared_.own, matrices_.own, own_tile * kRows);
      for (int i = 0; i < min(kAhead, end - begin); ++i) fill(turn_ + i, begin + i);
    }
    shared_.has_own.wait(runs_);
    // A head start keeps the warpgroups out of step: one multiplies while the other weighs.
    if (warpgroup == 1) shared_.started.wait(runs_);
    const std::uint64_t own = shared_.own.descriptor() + Rows::to_row(warpgroup * 64);
    float logits[64] = {};
#pragma unroll 1
    for (int tile = begin; tile < end; ++tile, ++turn_) {
      shared_.ring.await(turn_);
      const std::uint64_t rows = shared_.tiles[turn_ % kStages].descriptor();
      run_products(logits, [&] {
        start_product<T, false>(logits, own, rows);
#pragma unroll
        for (int k = kStep; k < kDepth; k += kStep) {
          start_product<T, true>(logits, own + Rows::to_col(k), rows + Rows::to_col(k));
        }
      });
      if (threadIdx.x == 0) {
        if (tile == begin) shared_.started.arrive();
        if (tile + kAhead < end) fill(turn_ + kAhead, tile + kAhead);
      }
      __syncwarp();
      weigh(logits, tile, shared_.tokens[turn_ % kStages]);
      add_weighted<T>(result, logits, rows);
      shared_.ring.release(turn_);
    }
    ++runs_;
    __syncthreads();
  }

 private:
  BATON_DEVICE void fill(unsigned turn, int tile) {
    constexpr unsigned kTokenBytes = kRows * sizeof(Token);
    Signal& signal = shared_.ring.claim(turn, sizeof(Rows) + (tokens_ ? kTokenBytes : 0));
    signal.copy(shared_.tiles[turn % kStages], matrices_.streamed, tile * kRows);
    if (tokens_) signal.copy(shared_.tokens[turn % kStages], tokens_ + tile * kRows, kTokenBytes);
  }

  template <typename T>
  static BATON_DEVICE void add_weighted(float (&result)[64], const float (&factors)[64],
                                        std::uint64_t rows) {
    Fragments<kRows> packed;
#pragma unroll
    for (int i = 0; i < 64; i += 2) {
      packed.steps[i / 8][i % 8 / 2] = pack<T>(factors[i], factors[i + 1]);
      pin(packed.steps[i / 8][i % 8 / 2]);
    }
    run_products(result, [&] {
#pragma unroll
      for (int step = 0; step < kRows / kStep; ++step) {
        start_product<T>(result, packed.steps[step], rows + Rows::to_row(step * kStep));
      }
    });
  }

  const Matrices& matrices_;
  const Token* tokens_;
  Shared& shared_ = shared_as<Shared>();
  unsigned turn_ = 0;
  unsigned runs_ = 0;
};

/// What a stretch of the vocabulary adds for one token. Odds are 2^(logit log2(e) - shift).
struct Part {
  alignas(16) float weighted[kDepth];  // The sum of odds times the word's weights.
  float shift;
  float odds;
};

template <typename Combine>
BATON_DEVICE float across_row(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(kAllLanes, value, 2));
}

/// A block for each tile of tokens and stretch of the vocabulary. `parts` is [tokens, stretches].
template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    softmax_parts(const fused::Softmax op, const __grid_constant__ Matrices matrices, Part* parts,
                  int tiles_each) {
  Streamer streamer(matrices, nullptr);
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
    Part& part = parts[std::int64_t{token} * gridDim.y + blockIdx.y];
    if (Corner().col == 0) part.shift = shifts[r], part.odds = total;
#pragma unroll
    for (int i = 2 * r; i < 64; i += 4) {
      store(part.weighted + col_of(i), Floats<2>{{weighted[i], weighted[i + 1]}});
    }
  }
}

/// A warp for each token, up to a whole number of tiles.
template <typename T>
__global__ void join_parts(const fused::Softmax op, const Part* all, int stretches, Token* tokens) {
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
  const Part* const parts = all + std::int64_t{token} * stretches;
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
  for (int s = 0; s < stretches; ++s) shift = fmaxf(shift, parts[s].shift);
  float odds = 0;
  Floats<N> gradient;
#pragma unroll 8
  for (int s = 0; s < stretches; ++s) {
    const float factor = fast_exp2(parts[s].shift - shift);
    const Floats<N> weighted = load<N>(parts[s].weighted + col);
    odds += factor * parts[s].odds;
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

/// A block takes tiles of words, one after another, past all tokens.
template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    softmax_weights(const fused::SoftmaxWeights op, const __grid_constant__ Matrices matrices,
                    const Token* tokens) {
  Streamer streamer(matrices, tokens);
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

/// The scratch holds the tokens, and then the parts.
std::int64_t padded_tokens(const fused::Softmax& softmax) {
  return round_up<std::int64_t>(softmax.input.rows, kRows);
}

/// How many stretches of the vocabulary give the earliest end, as far as the scratch has room.
std::int64_t count_stretches(const Queue& queue, const fused::Softmax& softmax) {
  constexpr std::int64_t kMost = 32;
  constexpr std::int64_t kTilesToStart = 2;
  const std::int64_t tiles = ceil_div<std::int64_t>(softmax.vocabulary, kRows);
  const auto fit = [&](std::int64_t count) {
    return padded_tokens(softmax) * sizeof(Token) + count * softmax.input.rows * sizeof(Part) <=
           softmax.scratch.bytes();
  };
  const auto cost = [&](std::int64_t count) {
    const std::int64_t blocks = count * blocks_for(softmax.input.rows, kRows);
    return blocks_for(blocks, queue.multiprocessors) * (ceil_div(tiles, count) + kTilesToStart);
  };
  std::int64_t best = 0;
  for (std::int64_t count = 1; count <= std::min(tiles, kMost) && fit(count); ++count) {
    if (best == 0 || cost(count) < cost(best)) best = count;
  }
  return best;
}

}  // namespace

bool fits(const Queue& queue, const fused::Softmax& softmax) {
  return queue.hopper && size_of(softmax.input.type) == 2 && softmax.input.cols <= kDepth &&
         softmax.input.rows > 0 && count_stretches(queue, softmax) > 0 &&
         aligned(kChunk, {softmax.input, softmax.weights, softmax.d_input, softmax.scratch});
}

bool fits(const Queue& queue, const fused::SoftmaxWeights& gradient) {
  return fits(queue, gradient.softmax) && aligned(2, {gradient.d_weights});
}

void launch(const Queue& queue, const fused::Softmax& softmax) {
  // The best count is the least with its stretch, so none is empty.
  const std::int64_t stretches = count_stretches(queue, softmax);
  auto* const tokens = softmax.scratch.as<Token>();
  auto* const parts = reinterpret_cast<Part*>(tokens + padded_tokens(softmax));
  const Matrices matrices{map_panels(softmax.input, kRows), map_panels(softmax.weights, kRows)};
  with_half_type(softmax.input.type, [&]<typename T>() {
    start(queue, softmax_parts<T>,
          {dim3(blocks_for(softmax.input.rows, kRows), stretches), kThreads, sizeof(Shared)},
          softmax, matrices, parts, blocks_for(blocks_for(softmax.vocabulary, kRows), stretches));
    start(queue, join_parts<T>, {blocks_for(padded_tokens(softmax), kThreads / kWarp), kThreads},
          softmax, parts, stretches, tokens);
  });
}

void launch(const Queue& queue, const fused::SoftmaxWeights& gradient) {
  // It takes little more than half the card. The rest is for the layers' backward passes, which
  // need few multiprocessors but must not wait for them.
  const unsigned tiles = blocks_for(gradient.d_weights.rows, kRows);
  const unsigned each = blocks_for(tiles, blocks_for(queue.multiprocessors * 5, 9));
  const fused::Softmax& softmax = gradient.softmax;
  const Matrices matrices{map_panels(softmax.weights, kRows), map_panels(softmax.input, kRows)};
  with_half_type(softmax.input.type, [&]<typename T>() {
    start(queue, softmax_weights<T>, {blocks_for(tiles, each), kThreads, sizeof(Shared)}, gradient,
          matrices, softmax.scratch.as<Token>());
  });
}

}  // namespace baton::cuda::hopper
