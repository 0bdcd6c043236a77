#pragma once

// Where a CTA keeps its weights. The first tiles stay in its registers, the next in its shared
// memory, and any others stream through the L2 cache at each use, from a copy in the order of the
// fragments. All groups write that copy alike, and a thread reads only what it has written.

#include "layers/backend/cuda/recurrent/mma.cuh"

namespace baton::cuda::recurrent {

/// Where a weight tile comes from. It is zeros beyond `depth`, and so is a gate without weights.
/// Transposed, its columns are rows of one matrix, and only the first origin counts.
template <bool kTransposed>
struct TileSource {
  const std::uint16_t* origins[kGates];
  int stride;
  int depth;

  /// Half a tile as it lies in global memory. A thread moves kHalfSteps chunks of it.
  using Staged =
      std::conditional_t<kTransposed, Tile<kHalfDepth, kOwnRows>, Tile<kOwnRows, kHalfDepth>>;

  static BATON_DEVICE unsigned staged_row(int i) {
    return kTransposed ? 32 * i + threadIdx.x / 8 : 8 * i + threadIdx.x / kWarp;
  }
  static BATON_DEVICE unsigned staged_chunk() { return threadIdx.x % (kTransposed ? 8 : kWarp); }

  /// Null for zeros.
  BATON_DEVICE const uint4* chunk(int half, int i) const {
    const int first = half * kHalfDepth;
    const std::uint16_t* const origin = origins[kTransposed ? 0 : i / 2];
    const int row = kTransposed ? first + staged_row(i) : staged_row(i % 2);
    const int col = (kTransposed ? 0 : first) + staged_chunk() * kChunk;
    const bool inside = origin != nullptr && (kTransposed ? row : col) < depth;
    return inside ? reinterpret_cast<const uint4*>(origin + (row * stride + col)) : nullptr;
  }

  /// Starts to load half a tile, in whole cache lines.
  BATON_DEVICE void request(Fragment* to, int half) const {
#pragma unroll
    for (int i = 0; i < kHalfSteps; ++i) {
      const uint4* const from = chunk(half, i);
      const uint4 x = from != nullptr ? __ldg(from) : uint4{};
      to[i][0] = x.x, to[i][1] = x.y, to[i][2] = x.z, to[i][3] = x.w;
    }
  }

  /// Turns that into the warp's fragments, by way of `scratch`.
  static BATON_DEVICE void arrange(Fragment* fragments, Operand& scratch) {
    auto& staged = reinterpret_cast<Staged&>(scratch);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kHalfSteps; ++i) {
      const Fragment& x = fragments[i];
      staged.chunk(staged_row(i), staged_chunk()) = {x[0], x[1], x[2], x[3]};
    }
    __syncthreads();
    const unsigned lane = threadIdx.x % kWarp;
    const unsigned warp = threadIdx.x / kWarp;
#pragma unroll
    for (int step = 0; step < kHalfSteps; ++step) {
      const unsigned k = warpgroup_col(warp) + step * kMmaK + lane / 16 * 8;
      ldmatrix<kTransposed>(fragments[step],
                            kTransposed ? &staged.chunk(k + lane % 8, warp % 4 * 2 + lane / 8 % 2)
                                        : &staged.chunk(warp % 4 * 16 + lane % 16, k / kChunk));
    }
  }

  /// Starts to copy a tile that is not transposed straight to shared memory.
  BATON_DEVICE void start_copying(WeightTile& to) const {
#pragma unroll
    for (int i = 0; i < 2 * kHalfSteps; ++i) {
      const int half = i / kHalfSteps;
      uint4& own = to.chunk(staged_row(i % kHalfSteps), half * kWarp + staged_chunk());
      if (const uint4* const from = chunk(half, i % kHalfSteps); from != nullptr) {
        copy_async(&own, from);
      } else {
        own = uint4{};
      }
    }
  }
};

/// N fragments of every thread, in global memory.
template <int N>
struct StreamedFragments {
  uint4 chunks[N][kThreads];

  BATON_DEVICE void put(const Fragment* from) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      chunks[i][threadIdx.x] = {from[i][0], from[i][1], from[i][2], from[i][3]};
    }
  }

  BATON_DEVICE void get(Fragment* to) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const uint4 chunk = __ldcg(&chunks[i][threadIdx.x]);
      to[i][0] = chunk.x, to[i][1] = chunk.y, to[i][2] = chunk.z, to[i][3] = chunk.w;
    }
  }
};

template <typename Form>
class WeightTiles {
  using T = typename Form::T;
  using Mma = typename Form::Mma;
  static constexpr int kRegisterTiles = Form::kRegisterTiles;
  static constexpr bool kHasMore = Form::kLoop;

 public:
  BATON_DEVICE WeightTiles(const Layout& layout, WeightTile* shared, std::byte* streamed)
      : layout_(layout), shared_(shared), streamed_(reinterpret_cast<Half*>(streamed)) {}

  /// `source_of(index)` gives a tile's TileSource. `finish_copies` and a barrier must follow.
  template <bool kTransposed, typename SourceOf>
  BATON_DEVICE void load(SourceOf source_of, Operand& scratch) {
    if constexpr (kHasMore) {
#pragma unroll 1
      for (int more = 0; more < layout_.shared_tiles + layout_.streamed_tiles; ++more) {
        const TileSource<kTransposed> source = source_of(kRegisterTiles + more);
        if (!kTransposed && more < layout_.shared_tiles) {
          source.start_copying(shared_[more]);
          continue;
        }
        Fragment fragments[kSteps];
        request(fragments, source);
        arrange<kTransposed>(fragments, scratch);
        keep(fragments, more);
      }
    }
#pragma unroll
    for (int index = 0; index < kRegisterTiles; ++index)
      request(registers_[index], source_of(index));
#pragma unroll
    for (int index = 0; index < kRegisterTiles; ++index)
      arrange<kTransposed>(registers_[index], scratch);
  }

  BATON_DEVICE void multiply(Sums& sums, int index, const Operand& operand, int sentences) const {
    if (kRegisterTiles == 1 || index == 0) return multiply_own<0>(sums, operand, sentences);
    if (!kHasMore || index == 1) return multiply_own<kRegisterTiles - 1>(sums, operand, sentences);
    if constexpr (kHasMore) {
      const int more = index - kRegisterTiles;
      if (!Form::kStreams || more < layout_.shared_tiles) {
        Mma::template multiply<T>(sums, shared_[more], operand, sentences);
      } else {
        multiply_streamed(sums, more, operand, sentences);
      }
    }
  }

 private:
  static constexpr int kSteps = Form::kHalves * kHalfSteps;
  using Half = StreamedFragments<kHalfSteps>;

  template <typename Source>
  static BATON_DEVICE void request(Fragment* to, const Source& source) {
#pragma unroll
    for (int half = 0; half < Form::kHalves; ++half) source.request(to + half * kHalfSteps, half);
  }

  template <bool kTransposed>
  static BATON_DEVICE void arrange(Fragment* fragments, Operand& scratch) {
#pragma unroll
    for (int half = 0; half < Form::kHalves; ++half) {
      TileSource<kTransposed>::arrange(fragments + half * kHalfSteps, scratch);
    }
  }

  template <int kIndex>
  BATON_DEVICE void multiply_own(Sums& sums, const Operand& operand, int sentences) const {
    Mma::template multiply<T, Form::kHalves>(sums, registers_[kIndex], operand, 0, sentences);
    // Or the compiler would merge the tiles' code, and index the registers in local memory.
    asm volatile("// weight tile %0" ::"n"(kIndex));
  }

  BATON_DEVICE void multiply_streamed(Sums& sums, int more, const Operand& operand,
                                      int sentences) const {
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      Fragment fragments[kHalfSteps];
      streamed_half(more, half).get(fragments);
      Mma::template multiply<T, 1>(sums, fragments, operand, half, sentences);
    }
  }

  BATON_DEVICE Half& streamed_half(int more, int half) const {
    return streamed_[2 * (more - layout_.shared_tiles) + half];
  }

  BATON_DEVICE void keep(const Fragment* fragments, int more) {
    if (more >= layout_.shared_tiles) {
      streamed_half(more, 0).put(fragments);
      return streamed_half(more, 1).put(fragments + kHalfSteps);
    }
    const FragmentCoord origin;
    auto* const panel = reinterpret_cast<unsigned*>(
        shared_[more].chunks + warpgroup_col(own_warp()) / 64 * WeightTile::kPanelChunks);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned chunk = WeightTile::index_of(origin.row, step_col(step) / kChunk + i / 2);
        panel[4 * (chunk + i % 2 * 64) + origin.col / 2] = fragments[step][i];
      }
    }
  }

  const Layout& layout_;
  WeightTile* shared_;
  Half* streamed_;
  Fragment registers_[kRegisterTiles][kSteps];
};

/// A strip is 16 rows of one of attention's matrices, for one k-block. That is too few for wgmma,
/// so each warp multiplies them with mma.sync by one panel. They are streamed, except that with one
/// k-block the registers have room for the first.
template <typename Form>
class WeightStrips {
 public:
  using T = typename Form::T;
  static constexpr int kKept = Form::kBlocks == 1 ? 1 : 0;
  static constexpr int kSteps = 64 / kMmaK;
  using Streamed = StreamedFragments<kSteps>;

  struct Strip {
    Fragment fragments[kSteps];

    BATON_DEVICE void multiply(Sums& sums, const Operand& operand, int sentences) const {
      multiply_fragments<T, kSteps>(sums, fragments, operand, own_warp() * 64, sentences);
    }
  };

  BATON_DEVICE explicit WeightStrips(std::byte* streamed)
      : streamed_(reinterpret_cast<Streamed*>(streamed)) {}

  /// Loads a strip from its first element on. It is zeros beyond `depth`. Transposed, its columns
  /// are the matrix's rows. The first strip comes last.
  template <bool kTransposed>
  BATON_DEVICE void load(int index, const std::uint16_t* origin, int stride, int depth) {
    const FragmentCoord coord;
    const int first = threadIdx.x / kWarp * 64;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = coord.row % 8 + i % 2 * 8;
        const int k = first + step * kMmaK + i / 2 * 8 + coord.col;
        unsigned& word = first_.fragments[step][i];
        if (first >= depth) {
          word = 0;
        } else if (kTransposed) {
          word = origin[k * stride + row] | unsigned{origin[(k + 1) * stride + row]} << 16;
        } else {
          word = *reinterpret_cast<const unsigned*>(origin + (row * stride + k));
        }
      }
    }
    if (index >= kKept) streamed_[index - kKept].put(first_.fragments);
  }

  /// To be called before the wait for the operand.
  BATON_DEVICE Strip request(int index) const {
    Strip strip = first_;
    if (index >= kKept) streamed_[index - kKept].get(strip.fragments);
    return strip;
  }

 private:
  Streamed* streamed_;
  Strip first_{};
};

}  // namespace baton::cuda::recurrent
