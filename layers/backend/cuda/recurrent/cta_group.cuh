#pragma once

// What both passes of the persistent kernels, which keep weights on the chip, have in common.
//
// A CTA group is a row of the grid. It holds one copy of the weights, and takes a few batch tiles
// through all positions, in turn. It is not a thread block cluster: its CTAs meet only in the
// mailbox (mailbox.cuh). A CTA has two kinds of work:
//   - By units: CTA m has units 16m to 16m + 15 of every sentence of a tile. So it does its part of
//     a GEMM, and the cells that need nothing from other units.
//   - By sentences: it has all units of sentence m. So it attends, and normalises.
// In a narrow model, a group's last CTAs have only the second kind.

#include "layers/backend/cuda/recurrent/mailbox.cuh"
#include "layers/backend/cuda/recurrent/weights.cuh"

namespace baton::cuda::recurrent {

/// With two warps to a scheduler, every instruction shows in the time. So the two loops that
/// tensorflow/nmt's recipes have are also compiled with their form known, which saves a fifth.
enum class Loop {
  kNone,
  kAny,
  kStandard,  // Two layers, multiplicative scores, and an attention layer.
  kGnmt       // One layer, additive scores, and no attention layer.
};

/// What a kernel is compiled for. Everything else is an argument.
template <typename Type, typename Instructions, int kDepth, Loop kKind>
struct Form {
  using T = Type;
  using Mma = Instructions;
  static constexpr Loop kLoopKind = kKind;
  static constexpr bool kLoop = kKind != Loop::kNone;
  static constexpr int kBlocks = (kDepth + kBlockDepth - 1) / kBlockDepth;
  static constexpr int kHalves = kDepth / kBlocks / kHalfDepth;  ///< Of each k-block.
  /// Whether any weight tile may be streamed. Hopper has room for all those of the known loops.
  static constexpr bool kStreams = kKind == Loop::kAny || std::is_same_v<Mma, MmaSync>;
  static constexpr bool kOneTile = kLoop && kBlocks == 1;
  static constexpr int kRegisterTiles = kLoop ? kMostRegisterTiles : kBlocks;
  static constexpr int kCtasEach = kMostRegisterTiles / kRegisterTiles;  ///< On a multiprocessor.
};

struct BatchTile {
  int index;  // Within the group.
  int sentences;
  Mailbox mailbox;
};

/// A thread's pair of units of one sentence. A thread that has no sentence is given the tile's
/// last, so that it can read without a branch.
struct Place {
  bool present;
  int slot;  // The sentence, counted in the group's tiles at their full size.
  int sentence;
  int unit;
  unsigned offset;  // In a message.
  Mailbox mailbox;

  BATON_DEVICE void post(int iteration, int message, unsigned word) const {
    mailbox.post(iteration, message, offset, word);
  }

  template <int N>
  BATON_DEVICE void post(int iteration, int first_message, const Words<N>& words) const {
#pragma unroll
    for (int i = 0; i < N; ++i) post(iteration, first_message + i, words[i]);
  }

  template <int N = 1>
  BATON_DEVICE Shares<N> request(int iteration, int first_message, int count = N) const {
    return mailbox.request<N>(iteration, first_message, offset, present ? count : 0);
  }
};

/// A state that is given, or zeros. Packing turns a NaN that looks like an empty word into another.
template <typename T>
BATON_DEVICE unsigned repacked(const View& state, const Place& place) {
  return pack<T>(unpack<T>(read_word(state, place.sentence, place.unit)));
}

/// The split-k reduction: both warpgroups' sums in shared memory, which `get` adds up. A barrier
/// must lie between the last `get` and the next `put`.
class SplitKSums {
 public:
  BATON_DEVICE void put(const Sums& sums) {
    const FragmentCoord origin;
    float* const own = values_[threadIdx.x / kWarpgroup];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      own[i / 4 * 8 * kOwnRows + index_of(origin.col + i % 2, origin.row + i / 2 % 2 * 8)] =
          sums[i];
    }
    __syncthreads();
  }

  template <int N>
  BATON_DEVICE Floats<N> get(unsigned sentence, unsigned row) const {
    Floats<N> total = load<N>(&values_[0][index_of(sentence, row)]);
    total += load<N>(&values_[1][index_of(sentence, row)]);
    return total;
  }

  /// At the thread's place in work by units.
  BATON_DEVICE Pair of_gate(int gate) const {
    return get<2>(threadIdx.x / 8, gate * kOwnUnits + threadIdx.x % 8 * 2);
  }

  /// The same for a strip, whose warps' partial sums lie where the four gates would.
  BATON_DEVICE Pair of_strip() const {
    return (of_gate(0) + of_gate(1)) + (of_gate(2) + of_gate(3));
  }

  /// Work by sentences uses this memory too.
  static constexpr int kScratch = 2 * kBatchTile * kOwnRows;
  BATON_DEVICE float* scratch() {
    return &values_[0][0];
  }

 private:
  /// The swizzle frees all three kinds of access from bank conflicts.
  static BATON_DEVICE unsigned index_of(unsigned sentence, unsigned row) {
    return sentence * kOwnRows + (row ^ (sentence & 6) * 4 ^ sentence % 2 * 16 ^ (sentence & 4));
  }

  alignas(16) float values_[2][kBatchTile * kOwnRows];
};

/// The start of a CTA's shared memory. After it come attention's vector, weight
/// tiles and rows of keys and values, as far as the Layout has them.
struct FixedShared {
  Operand operand;
  SplitKSums split_k;
  RowMask masks[kMostLayers][2];                    // Of the input and of h: `Dropout::of_site`.
  std::int32_t sentences[kMostTiles * kBatchTile];  // By slot: places in the global batch.
  std::int16_t lengths[kMostTiles * kBatchTile];
};
static_assert(sizeof(FixedShared) == kFixedSharedBytes);

template <typename Form>
class CtaGroup {
 public:
  using T = typename Form::T;
  static constexpr int kBlocks = Form::kBlocks;
  static constexpr bool kAnyLoop = Form::kLoopKind == Loop::kAny;
  /// How far loops over the layers are unrolled.
  static constexpr int kUnrolled = Form::kLoopKind == Loop::kStandard ? 2 : 1;

  BATON_DEVICE int batch() const { return arguments.problem.batch; }
  BATON_DEVICE int time() const { return arguments.problem.time; }
  BATON_DEVICE int units() const { return arguments.problem.units; }
  BATON_DEVICE int layers() const {
    return kAnyLoop ? arguments.problem.layers : Form::kLoopKind == Loop::kStandard ? 2 : 1;
  }
  BATON_DEVICE bool is_additive() const {
    return kAnyLoop ? arguments.attention.query_weights.data != nullptr
                    : Form::kLoopKind == Loop::kGnmt;
  }
  BATON_DEVICE bool mixes_state() const {
    return kAnyLoop ? arguments.attention.state_weights.data != nullptr
                    : Form::kLoopKind == Loop::kStandard;
  }
  BATON_DEVICE int projections() const {
    return kAnyLoop ? arguments.problem.projections : Form::kLoop;
  }
  BATON_DEVICE int tiles() const { return Form::kOneTile ? 1 : tiles_; }
  BATON_DEVICE bool has_units() const { return blockIdx.x * kOwnUnits < units(); }
  BATON_DEVICE const LayerArguments& layer(int l) const {
    return arguments.layers[Form::kLoop ? l : 0];
  }
  BATON_DEVICE int row(int t, const Place& place) const { return t * batch() + place.sentence; }
  /// A decoder's loop runs on into the padding.
  BATON_DEVICE bool is_live(int t, const Place& place) const {
    return Form::kLoop || t < shared.lengths[place.slot];
  }

  BATON_DEVICE BatchTile tile(int index) const {
    const unsigned slot_words = kBlocks * kBlockWords;
    const unsigned tile_words = layout.messages * kMailboxSlots * slot_words;
    return {index,
            min(layout.tile_sentences, batch() - first_sentence_ - index * layout.tile_sentences),
            {launch.mailbox, (blockIdx.y * layout.tiles + index) * tile_words, slot_words}};
  }

  BATON_DEVICE Place place(const BatchTile& tile, int sentence, int unit,
                           bool present = true) const {
    return {present,
            tile.index * kBatchTile + sentence,
            first_sentence_ + tile.index * layout.tile_sentences + sentence,
            unit,
            word_offset(sentence, unit),
            tile.mailbox};
  }

  /// In work by units.
  BATON_DEVICE Place place(const BatchTile& tile) const {
    const int sentence = threadIdx.x / 8;
    return place(tile, min(sentence, tile.sentences - 1),
                 blockIdx.x * kOwnUnits + threadIdx.x % 8 * 2, sentence < tile.sentences);
  }

  /// In work by sentences, where a thread has a pair in each k-block that `has_panel`.
  BATON_DEVICE Place place_in_block(const BatchTile& tile, int sentence, int k_block) const {
    return place(tile, sentence, k_block * kBlockDepth + 2 * threadIdx.x);
  }

  /// Whether this warp has any units there.
  BATON_DEVICE bool has_panel(int k_block) const {
    return k_block < kBlocks && k_block * kBlockDepth + own_warp() * kPanelUnits < units();
  }

  /// Work by units: calls `body(tile)`.
  template <typename Body>
  BATON_DEVICE void for_tiles(Body body) const {
#pragma unroll 1
    for (int index = 0; index < (has_units() ? tiles() : 0); ++index) body(tile(index));
  }

  /// Work by sentences: calls `body(tile, sentence)`.
  template <typename Body>
  BATON_DEVICE void for_sentences(Body body) const {
    unsigned slot = blockIdx.x;
#pragma unroll 1
    do {
      const BatchTile own = tile(Form::kOneTile ? 0 : slot / kBatchTile);
      if (own.index < tiles() && slot % kBatchTile < own.sentences) body(own, slot % kBatchTile);
      slot += gridDim.x;
    } while (!Form::kOneTile && slot < tiles() * kBatchTile);
  }

  /// Calls `body(place)` for each pair that a thread has in either kind of work.
  template <bool kBySentence, typename Body>
  BATON_DEVICE void for_places(Body body) const {
    if constexpr (kBySentence) {
      for_sentences([&](const BatchTile& tile, int sentence) {
        for (int i = 0; has_panel(i); ++i) body(place_in_block(tile, sentence, i));
      });
    } else {
      for_tiles([&](const BatchTile& tile) {
        if (const Place own = place(tile); own.present) body(own);
      });
    }
  }

  // Dropout's factors, worked out before the wait for what they multiply.

  BATON_DEVICE Pair input_factors(int l, int t, const Place& place) const {
    return factors(layer(l).dropout, shared.masks[l][0], t, place);
  }

  BATON_DEVICE Pair recurrent_factors(int l, const Place& place) const {
    return factors(layer(l).recurrent_dropout, shared.masks[l][1], 0, place);
  }

  /// Sums each of N values over the CTA's threads, by way of the split-k scratch.
  template <int N>
  BATON_DEVICE void sum_over_units(float (&values)[N]) const {
    auto* const of_warp = reinterpret_cast<Packed<float, N>*>(shared.split_k.scratch());
    Floats<N> own;
#pragma unroll
    for (int i = 0; i < N; ++i) own[i] = warp_reduce(values[i], Plus());
    __syncthreads();
    if (threadIdx.x % kWarp == 0) store(of_warp[threadIdx.x / kWarp].values, own);
    __syncthreads();
    own = widen(of_warp[0]);
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) own += widen(of_warp[warp]);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = own[i];
  }

  /// Attention's query or the gradient of its context, for the sentence in hand.
  BATON_DEVICE unsigned* vector() const {
    return reinterpret_cast<unsigned*>(&shared + 1);
  }
  BATON_DEVICE uint4* kept_rows() const {
    return reinterpret_cast<uint4*>(shared_tiles() + layout.shared_tiles);
  }

  const Arguments& arguments;
  const Launch& launch;
  const Layout& layout = launch.layout;
  FixedShared& shared = shared_as<FixedShared>();

 protected:
  BATON_DEVICE CtaGroup(const Arguments& all, const Launch& this_launch)
      : arguments(all), launch(this_launch) {}

  /// Calls `multiply(k_block)` with each block of a message in the operand. The first has been
  /// requested. `then()` comes before the last GEMM, and can request another message.
  template <typename Multiply, typename Then>
  BATON_DEVICE void receive(MessageBlock<Form>& block, const BatchTile& tile, int iteration,
                            int message, Multiply multiply, Then then) const {
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      if (i > 0) __syncthreads();
      block.deliver(shared.operand);
      if (i + 1 < kBlocks) {
        block.request(tile.mailbox, iteration, message, i + 1, tile.sentences);
      } else {
        then();
      }
      multiply(i);
    }
  }

  static BATON_DEVICE MessageBlock<Form> request_message(const BatchTile& tile, int iteration,
                                                         int message) {
    MessageBlock<Form> block;
    block.request(tile.mailbox, iteration, message, 0, tile.sentences);
    return block;
  }

  /// The weights that meet a layer's input are on the critical path, so they come first.
  BATON_DEVICE int input_tile(int l, int k_block) const {
    return l * kBlocks + k_block;
  }
  BATON_DEVICE int recurrent_tile(int l, int k_block) const {
    return Form::kLoop ? input_tile(layers() + l, k_block) : k_block;
  }

  /// Attention's matrices, in the order of their strips.
  BATON_DEVICE const View& projection(int index) const {
    const AttentionArguments& attention = arguments.attention;
    return index == 0 && mixes_state() ? attention.state_weights : attention.query_weights;
  }

  /// Forward, a CTA has the rows of its units in every gate. Backward, it has 64 columns of one
  /// gate, so that it again reads only one message. Four CTAs' shares then add up to a gradient.
  template <bool kBackward>
  BATON_DEVICE void load_weights() {
    const auto origin_of = [&](const View& matrix, int first_unit, int k_block) {
      const int first = k_block * kBlockDepth;
      return kBackward ? at<std::uint16_t>(matrix, first, first_unit)
                       : at<std::uint16_t>(matrix, first_unit, first);
    };
    if constexpr (Form::kLoop) {
#pragma unroll 1
      for (int index = projections() * kBlocks - 1; index >= 0; --index) {
        const View& matrix = projection(index / kBlocks);
        const int k_block = index % kBlocks;
        strips_.template load<kBackward>(index, origin_of(matrix, blockIdx.x * kOwnUnits, k_block),
                                         matrix.stride, units() - k_block * kBlockDepth);
      }
    }
    const auto source_of = [&](int index) {
      const bool input = Form::kLoop && index < layers() * kBlocks;
      const View* const gates =
          layer(index / kBlocks - (input || !Form::kLoop ? 0 : layers())).weights;
      TileSource<kBackward> source{{}, gates->stride, units() - index % kBlocks * kBlockDepth};
#pragma unroll
      for (int gate = 0; gate < (kBackward ? 1 : kGates); ++gate) {
        const View& matrix = gates[kBackward ? own_gate() : gate];
        if (matrix.data == nullptr) continue;
        source.origins[gate] =
            origin_of(matrix, kBackward ? own_columns() : blockIdx.x * kOwnUnits, index % kBlocks) -
            (input ? units() : 0);
      }
      return source;
    };
    weights_.template load<kBackward>(source_of, shared.operand);
  }

  static BATON_DEVICE unsigned own_gate() {
    return blockIdx.x % kGates;
  }
  static BATON_DEVICE unsigned own_columns() {
    return blockIdx.x / kGates * kOwnRows;
  }

  /// Returns false if the launch has no sentences left for this group.
  BATON_DEVICE bool begin() {
    if (tiles_ <= 0) return false;
    await_inputs();
    note_sentences();
    __syncthreads();
    return true;
  }

  /// The fence that every thread owes the mailbox once in each iteration. Work by units pays it
  /// straight after a layer's first post, before the stores that it would have to wait for.
  template <typename Cell>
  BATON_DEVICE bool fences_after_post() const {
    return !Cell::kBySentence && has_units();
  }

 private:
  BATON_DEVICE WeightTile* shared_tiles() const {
    return reinterpret_cast<WeightTile*>(vector() + kBlocks * kThreads);
  }
  BATON_DEVICE std::byte* streamed() const {
    return launch.streamed + blockIdx.x * layout.streamed_bytes;
  }

  BATON_DEVICE Pair factors(const Dropout& dropout, const RowMask& of_site, int t,
                            const Place& place) const {
    if (dropout.rate == 0) return both(1);
    const RowMask mask = of_site.at(shared.sentences[place.slot], dropout.first_position + t);
    Pair pair{{mask(place.unit), mask(place.unit + 1)}};
    pin(pair.values);
    return pair;
  }

  BATON_DEVICE void note_sentences() {
    const int slot = threadIdx.x;
    const BatchTile own_tile = tile(slot / kBatchTile);
    const Place own = place(own_tile, slot % kBatchTile, 0);
    const bool present = slot < tiles() * kBatchTile && slot % kBatchTile < own_tile.sentences;
    const std::int32_t* sentences = nullptr;
    for (int l = 0; l < layers(); ++l) {
      for (int which = 0; which < 2; ++which) {
        const Dropout& dropout = which == 0 ? layer(l).dropout : layer(l).recurrent_dropout;
        if (dropout.rate == 0) continue;
        sentences = dropout.sentences;
        if (slot == kThreads - 1) shared.masks[l][which] = dropout.of_site();
      }
    }
    if (slot >= kMostTiles * kBatchTile) return;
    shared.sentences[slot] = present && sentences != nullptr ? sentences[own.sentence] : 0;
    int length = present ? INT16_MAX : 0;
    if (present && arguments.lengths != nullptr)
      length = min(arguments.lengths[own.sentence], length);
    shared.lengths[slot] = static_cast<std::int16_t>(length);
  }

  const int first_sentence_ =
      launch.first_sentence + blockIdx.y * layout.tiles * layout.tile_sentences;
  const int tiles_ = min(layout.tiles, (batch() - first_sentence_ + layout.tile_sentences - 1) /
                                           layout.tile_sentences);

 protected:
  WeightTiles<Form> weights_{layout, shared_tiles(), streamed()};
  WeightStrips<Form> strips_{streamed() + layout.streamed_tiles * kWeightTileBytes};
};

}  // namespace baton::cuda::recurrent
