#pragma once

// The forward pass of the persistent kernels: a layer, or a loop of layers and attention, through
// all positions. A Cell's `forward` does one layer at one position, with what this class offers.

#include "layers/backend/cuda/recurrent/attention.cuh"

namespace baton::cuda::recurrent {

template <typename Form, typename Cell>
class Forward : public CtaGroup<Form> {
 public:
  using T = typename Form::T;
  using Group = CtaGroup<Form>;
  using Group::arguments, Group::shared, Group::layer, Group::layers, Group::row, Group::units,
      Group::kBlocks, Group::tiles;

  /// What a thread reads for its pair of cells before it waits for their sums.
  struct Carried {
    Pair cell;
    unsigned residual = 0;
    Pair input_factors;  // Of the layer above.
    Pair recurrent_factors;
    bool live = false;
  };

  BATON_DEVICE Forward(const Arguments& all, const Launch& this_launch) : Group(all, this_launch) {}

  BATON_DEVICE void run() {
    if (!this->begin()) return;
    post_first_states();
    if constexpr (Form::kLoop) {
      this->for_sentences(
          [&](const BatchTile& tile, int sentence) { Attention(*this, tile, sentence).keep(); });
    }
    if (this->has_units()) this->template load_weights<false>();
    finish_copies();
    fence_mailbox();
    __syncthreads();
#pragma unroll 1
    for (int t = 0; t < this->time(); ++t) {
#pragma unroll Group::kUnrolled
      for (int l = 0; l < layers(); ++l) Cell::forward(*this, l, t);
      if (!this->template fences_after_post<Cell>()) fence_mailbox();
      if constexpr (Form::kLoop) {
        if (this->projections() > 0) {
          this->for_tiles([&](const BatchTile& tile) { project(tile, t); });
        }
        this->for_sentences(
            [&](const BatchTile& tile, int sentence) { attend(tile, sentence, t); });
      }
    }
  }

  /// The first of the messages that are the cell's own.
  BATON_DEVICE int cell_message(int l) const {
    return hidden_message(l) + 1;
  }

  /// The share of the gates' sums that was known beforehand.
  BATON_DEVICE GateWords given_sums(int l, int t, const Place& place) const {
    GateWords sums;
    if (l > 0) return sums;
    const View& gates = layer(l).gates;
    sums.read(gates, row(t, place), place.unit, units());
    // Loads return in order, so one that missed L2 would delay the mailbox polls behind it.
    if (t + 1 < this->time()) {
      prefetch_to_l2(
          &word_at(gates, row(t + 1, place), threadIdx.x % kGates * units() + place.unit));
    }
    return sums;
  }

  BATON_DEVICE Carried carry(int l, int t, const Place& place) const {
    Carried carried{.recurrent_factors = this->recurrent_factors(l, place),
                    .live = this->is_live(t, place)};
    if (Form::kLoop && l + 1 < layers())
      carried.input_factors = this->input_factors(l + 1, t, place);
    const LayerArguments& own = layer(l);
    carried.cell = load<2>(at<float>(own.cells, row(t, place), place.unit));
    if (Form::kLoop && own.residual) {
      carried.residual = word_at(layer(l - 1).outputs, row(t, place), place.unit);
    }
    return carried;
  }

  /// Leaves in the split-k sums the layer's weights times its h and its input. The first
  /// kRecurrentGates gates alone meet h. `prepare()` runs while h is awaited.
  template <int kRecurrentGates = kGates, typename Prepare>
  BATON_DEVICE void multiply(int l, int t, const BatchTile& tile, Prepare prepare) const {
    auto block = request_and_prepare(tile, t, hidden_message(l), prepare);
    Sums sums = {};
    add(sums, this->recurrent_tile(l, 0), block, tile, t, hidden_message(l), [&] {
      if (Form::kLoop) block = this->request_message(tile, t, input_message(l));
    });
    if (kRecurrentGates < kGates && own_warp() % 4 >= kRecurrentGates) {
#pragma unroll
      for (float& sum : sums) sum = 0;
    }
    if constexpr (Form::kLoop) {
      __syncthreads();
      add(sums, this->input_tile(l, 0), block, tile, t, input_message(l), [] {});
    }
    shared.split_k.put(sums);
  }

  /// The same for the recurrent weights times a message of the cell's.
  template <typename Prepare>
  BATON_DEVICE void multiply_recurrent(int l, int t, const BatchTile& tile, int message,
                                       Prepare prepare) const {
    auto block = request_and_prepare(tile, t, message, prepare);
    Sums sums = {};
    add(sums, this->recurrent_tile(l, 0), block, tile, t, message, [] {});
    shared.split_k.put(sums);
  }

  /// Hands on a layer's h, and stores it with `carried.cell`.
  BATON_DEVICE void emit(int l, int t, const Place& place, const Carried& carried,
                         const Pair& hidden) const {
    const LayerArguments& own = layer(l);
    const Pair output = Form::kLoop ? hidden + unpack<T>(carried.residual) : hidden;
    const bool top = l + 1 == layers();
    const unsigned above = pack<T>(top ? output : output * carried.input_factors);
    const unsigned recurrent = pack<T>(hidden * carried.recurrent_factors);
    if (place.present) {
      if (Form::kLoop) place.post(t, top ? query_message() : input_message(l + 1), above);
      place.post(t + 1, hidden_message(l), recurrent);
    }
    if (!Cell::kBySentence && top && place.slot < kBatchTile) fence_mailbox();
    if (!place.present) return;

    const int now = row(t, place);
    const int next = row(t + 1, place);
    word_at(own.hidden, next, place.unit) = recurrent;
    store(at<float>(own.cells, next, place.unit), carried.cell);
    write_word(own.outputs, now, place.unit, pack<T>(output));
    if (!top) word_at(layer(l + 1).inputs, now, place.unit) = above;
    if (!Form::kLoop && t + 1 == this->time()) {
      write_fp32(arguments.last_cell, place.sentence, place.unit, carried.cell);
    }
  }

 private:
  static constexpr int kLayerMessages = forward_messages(Cell::kType) + (Form::kLoop ? 1 : 0);

  static BATON_DEVICE int hidden_message(int l) {
    return l * kLayerMessages;
  }
  static BATON_DEVICE int input_message(int l) {
    return hidden_message(l + 1) - 1;
  }
  BATON_DEVICE int query_message() const {
    return hidden_message(layers());
  }
  /// The products of the query with the two matrices follow it.
  BATON_DEVICE int projected_message(int index) const {
    return query_message() + 1 + index;
  }

  template <typename Prepare>
  BATON_DEVICE MessageBlock<Form> request_and_prepare(const BatchTile& tile, int t, int message,
                                                      Prepare prepare) const {
    // With half a multiprocessor's registers, there is no room for both at once.
    constexpr bool kCramped = Form::kCtasEach > 1 && Form::kHalves > 1;
    if (kCramped) prepare();
    const MessageBlock<Form> block = this->request_message(tile, t, message);
    if (!kCramped) prepare();
    return block;
  }

  template <typename Then>
  BATON_DEVICE void add(Sums& sums, int first_weight_tile, MessageBlock<Form>& block,
                        const BatchTile& tile, int t, int message, Then then) const {
    const auto multiply = [&](int i) {
      this->weights_.multiply(sums, first_weight_tile + i, shared.operand, tile.sentences);
    };
    this->receive(block, tile, t, message, multiply, then);
  }

  BATON_DEVICE void post_first_states() const {
    this->template for_places<Cell::kBySentence>([&](const Place& place) {
      if (Form::kLoop) place.post(0, input_message(0), repacked<T>(layer(0).inputs, place));
      for (int l = 0; l < layers(); ++l) {
        const LayerArguments& own = layer(l);
        place.post(0, hidden_message(l), repacked<T>(own.hidden, place));
        write_fp32(own.cells, place.sentence, place.unit,
                   read_fp32(own.first_cell, place.sentence, place.unit));
      }
    });
  }

  /// Whether a CTA takes its first sentence's query from the operand, and not by itself.
  BATON_DEVICE bool query_comes_with_operand() const {
    return !this->is_additive() && this->projections() > 0 && this->has_units();
  }

  /// Multiplies the queries by attention's matrices. The scores wait for the last of them, and only
  /// the context for the other.
  BATON_DEVICE void project(const BatchTile& tile, int t) {
    const int last = this->projections() - 1;
#pragma unroll 1
    for (int index = last; index >= 0; --index) {
      Sums sums = {};
      auto strip = this->strips_.request(index * kBlocks);
      const auto multiply = [&](int i) {
        if (i > 0) strip = this->strips_.request(index * kBlocks + i);
        if (query_comes_with_operand() && tile.index == blockIdx.x / kBatchTile) {
          this->vector()[i * kThreads + threadIdx.x] =
              shared.operand.pair(blockIdx.x % kBatchTile, 2 * threadIdx.x);
        }
        strip.multiply(sums, shared.operand, tile.sentences);
      };
      if (kBlocks > 1 || index == last) {
        auto block = this->request_message(tile, t, query_message());
        this->receive(block, tile, t, query_message(), multiply, [] {});
      } else {
        multiply(0);  // The only block is still there.
        __syncthreads();
      }
      shared.split_k.put(sums);
      const unsigned word = pack<T>(shared.split_k.of_strip());
      const Place place = this->place(tile);
      if (!place.present) continue;
      place.post(t, projected_message(index), word);
      if (index == last) write_word(arguments.attention.queries, row(t, place), place.unit, word);
    }
  }

  BATON_DEVICE void attend(const BatchTile& tile, int sentence, int t) {
    const AttentionArguments& own = arguments.attention;
    Attention attention(*this, tile, sentence);
    attention.request_scored(Rows::kKeys);
    const float gain = this->is_additive() ? 1 : attention.gain();
    if (!query_comes_with_operand() || tile.index * kBatchTile + sentence != blockIdx.x) {
      const int message =
          this->is_additive() ? projected_message(this->projections() - 1) : query_message();
      Shares<1> query[Form::kBlocks];
#pragma unroll
      for (int i = 0; i < Form::kBlocks; ++i) {
        if (this->has_panel(i))
          query[i] = this->place_in_block(tile, sentence, i).request(t, message);
      }
#pragma unroll
      for (int i = 0; i < Form::kBlocks; ++i) {
        this->vector()[i * kThreads + threadIdx.x] = query[i].await()[0];
      }
    }
    if (this->is_additive()) {
      attention.template score<true>(Rows::kKeys, Rows::kValues);
    } else {
      attention.template score<false>(Rows::kKeys, Rows::kValues);
    }

    const auto score = [&](int s) { return gain * attention.score_at(s); };
    const float top = attention.largest(score);
    const auto odds = [&](int s) { return fast_exp(score(s) - top); };
    const float sum = attention.sum(odds);
    const float scale = attention.length() > 0 ? __fdividef(1, sum) : 0;
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      if (!this->has_panel(i)) break;
      const Place place = this->place_in_block(tile, sentence, i);
      Shares<1> state = place.request(t, projected_message(0), this->mixes_state() ? 1 : 0);
      const Pair factors = this->input_factors(0, t + 1, place);
      Pair context = attention.weigh(Rows::kValues, i, odds) * both(scale);
      context += state.await_sum<T>();
      const unsigned input = pack<T>(context * factors);
      place.post(t + 1, input_message(0), input);
      word_at(own.contexts, row(t, place), place.unit) = pack<T>(context);
      word_at(layer(0).inputs, row(t + 1, place), place.unit) = input;
    }
    attention.write_positions(own.alignments, t, [&](int s) { return odds(s) * scale; });
  }
};

}  // namespace baton::cuda::recurrent
