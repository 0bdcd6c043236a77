#pragma once

// The backward pass of the persistent kernels. At each position, a Cell's `backward` posts the
// gradients of a layer's gates. Each CTA then multiplies one of them by its columns of that gate's
// weights, and posts the results as its shares of the gradients of h and of the layer's input.

#include "layers/backend/cuda/recurrent/attention.cuh"

namespace baton::cuda::recurrent {

template <typename Form, typename Cell>
class Backward : public CtaGroup<Form> {
 public:
  using T = typename Form::T;
  using Group = CtaGroup<Form>;
  using Group::arguments, Group::shared, Group::layer, Group::layers, Group::row, Group::units,
      Group::kBlocks, Group::tiles, Group::own_gate;

  /// The terms of the gradient of a thread's pair of h', on their way.
  struct Incoming {
    Shares<kGates> above;
    Shares<Cell::kShares> recurrent;
    unsigned given = 0;
  };

  BATON_DEVICE Backward(const Arguments& all, const Launch& this_launch)
      : Group(all, this_launch) {}

  BATON_DEVICE void run() {
    if (!this->begin()) return;
    post_last_gradients();
    if constexpr (Form::kLoop) {
      this->for_sentences(
          [&](const BatchTile& tile, int sentence) { Attention(*this, tile, sentence).keep(); });
    }
    if (this->has_units()) this->template load_weights<true>();
    finish_copies();
    fence_mailbox();
    __syncthreads();
#pragma unroll 1
    for (int t = this->time() - 1; t >= 0; --t) {
      if constexpr (Form::kLoop) {
        this->for_sentences(
            [&](const BatchTile& tile, int sentence) { attend(tile, sentence, t); });
      }
#pragma unroll Group::kUnrolled
      for (int l = layers() - 1; l >= 0; --l) {
        Cell::backward(*this, l, t);
        if (l == 0 && !this->template fences_after_post<Cell>()) fence_mailbox();
        const bool wanted = Form::kLoop || t > 0 || layer(l).d_first_hidden.data != nullptr;
        if (wanted && own_gate() < Cell::kLastGates) propagate(l, t);
      }
    }
    write_first_gradients();
  }

  BATON_DEVICE int iteration(int t) const {
    return this->time() - 1 - t;
  }
  static BATON_DEVICE int gate_message(int l) {
    return l * kLayerMessages;
  }
  /// Its shares are posted for the next iteration, which reads them.
  static BATON_DEVICE int hidden_message(int l) {
    return gate_message(l) + kGates;
  }

  BATON_DEVICE Incoming request(int l, int t, const Place& place) const {
    Incoming incoming;
    incoming.recurrent = place.request<Cell::kShares>(iteration(t), hidden_message(l));
    if (l + 1 < layers()) {
      incoming.above = place.request<kGates>(iteration(t), input_message(l + 1), Cell::kShares);
      if (layer(l + 1).residual) incoming.given = through_residual(place);
      return incoming;
    }
    incoming.given = read_word(arguments.d_outputs, row(t, place), place.unit);
    if (t > 0 && arguments.d_outputs.data != nullptr) {
      prefetch_to_l2(&word_at(arguments.d_outputs, row(t - 1, place), place.unit));
    }
    if constexpr (Form::kLoop) {
      // An additive score's gradient reaches the output only through its matrix.
      const int skipped = this->is_additive() ? 1 : 0;
      const int count = Cell::kBySentence && this->projections() > 0 ? 2 : 1;
      incoming.above =
          place.request<kGates>(iteration(t), query_message() + skipped, count - skipped);
    }
    return incoming;
  }

  /// Adds them up. In work by units, `projected` is the result of `project_back`.
  BATON_DEVICE Pair await(Incoming& incoming, int l, int t, const Place& place,
                          Pair projected = {}) const {
    const Pair recurrent_factors = this->recurrent_factors(l, place);
    Pair d_output = unpack<T>(incoming.given);
    if constexpr (Form::kLoop) {
      const Pair factors = l + 1 < layers() ? this->input_factors(l + 1, t, place) : both(1);
      d_output += projected + incoming.above.template await_sum<T>() * factors;
      if (layer(l).residual && place.present) through_residual(place) = pack<T>(d_output);
    }
    return d_output + incoming.recurrent.template await_sum<T>() * recurrent_factors;
  }

  /// Work by units: the top output's gradient by way of attention's matrices, and otherwise zero.
  BATON_DEVICE Pair project_back(int l, int t, const BatchTile& tile) {
    if (!has_projections(l)) return {};
    Sums sums = {};
#pragma unroll 1
    for (int index = 0; index < this->projections(); ++index) {
      const bool state = index == 0 && this->mixes_state();
      const int message = state ? context_message() : query_message();
      auto block = this->request_message(tile, iteration(t), message);
      auto strip = this->strips_.request(index * kBlocks);
      const auto multiply = [&](int i) {
        if (i > 0) strip = this->strips_.request(index * kBlocks + i);
        strip.multiply(sums, shared.operand, tile.sentences);
      };
      if (index > 0) __syncthreads();
      this->receive(block, tile, iteration(t), message, multiply, [] {});
    }
    shared.split_k.put(sums);
    return shared.split_k.of_strip();
  }

  /// For a cell that works by sentences, that goes through the mailbox.
  BATON_DEVICE void post_projected(int l, int t) {
    if (!has_projections(l)) return;
    this->for_tiles([&](const BatchTile& tile) {
      const Place place = this->place(tile);
      const unsigned word = pack<T>(project_back(l, t, tile));
      if (place.present) place.post(iteration(t), query_message() + 1, word);
    });
  }

  /// What forward left of a thread's cells, and the gradient of c'.
  struct Saved {
    GateWords gates;
    Pair before;
    Pair d_cell;
  };

  BATON_DEVICE Saved read_saved(int l, int t, const Place& place) const {
    Saved saved;
    const LayerArguments& own = layer(l);
    saved.gates.read(own.gates, row(t, place), place.unit, units());
    saved.before = load<2>(at<float>(own.cells, row(t, place), place.unit));
    saved.d_cell = load<2>(at<float>(own.d_cell, place.sentence, place.unit));
    // Loads return in order, so one that missed L2 would delay the mailbox polls behind it.
    if (t > 0) {
      prefetch_to_l2(
          &word_at(own.gates, row(t - 1, place), threadIdx.x % kGates * units() + place.unit));
      prefetch_to_l2(at<float>(own.cells, row(t - 1, place), place.unit));
    }
    return saved;
  }

  /// Posts the gradients of N gates from `first_gate` on, and stores them with that of c.
  template <int N>
  BATON_DEVICE void emit(int l, int t, const Place& place, int first_gate, const Words<N>& d_gates,
                         const Pair& d_cell) const {
    if (place.present) place.post(iteration(t), gate_message(l) + first_gate, d_gates);
    if (!Cell::kBySentence && l == 0 && place.slot < kBatchTile) fence_mailbox();
    if (!place.present) return;
    d_gates.write(layer(l).gates, row(t, place), first_gate * units() + place.unit, units());
    store(at<float>(layer(l).d_cell, place.sentence, place.unit), d_cell);
  }

  /// Multiplies the gradient of this CTA's gate, for every tile.
  BATON_DEVICE void propagate(int l, int t) {
    if (!this->has_units()) return;
    const int message = gate_message(l) + own_gate();
    auto block = this->request_message(this->tile(0), iteration(t), message);
    this->for_tiles([&](const BatchTile& tile) {
      Sums input = {};
      Sums hidden = {};
      const auto multiply = [&](int i) {
        if constexpr (Form::kLoop) {
          this->weights_.multiply(input, this->input_tile(l, i), shared.operand, tile.sentences);
          // The lowest layer's input is the context of the position before.
          const int reader = iteration(l == 0 ? t - 1 : t);
          if (i + 1 == kBlocks) post_share(input, tile, reader, input_message(l) + own_gate());
        }
        this->weights_.multiply(hidden, this->recurrent_tile(l, i), shared.operand, tile.sentences);
      };
      const auto request_next = [&] {
        if (tile.index + 1 == tiles()) return;
        block = this->request_message(this->tile(tile.index + 1), iteration(t), message);
      };
      // A loop has no registers to spare during its GEMMs.
      this->receive(block, tile, iteration(t), message, multiply, [&] {
        if (!Form::kLoop) request_next();
      });
      if (Form::kLoop) request_next(), __syncthreads();
      post_share(hidden, tile, iteration(t - 1),
                 hidden_message(l) + Cell::hidden_share(own_gate()));
    });
  }

 private:
  static constexpr int kLayerMessages = backward_messages(Form::kLoop);

  static BATON_DEVICE int input_message(int l) {
    return hidden_message(l) + kGates;
  }
  BATON_DEVICE int context_message() const {
    return gate_message(layers());
  }
  /// `post_projected` uses the one after it.
  BATON_DEVICE int query_message() const {
    return context_message() + 1;
  }

  BATON_DEVICE bool has_projections(int l) const {
    return Form::kLoop && l + 1 == layers() && this->projections() > 0;
  }

  /// The gradient of a residual layer's output, which the same thread adds to that of the one
  /// below.
  BATON_DEVICE unsigned& through_residual(const Place& place) const {
    return word_at(arguments.attention.scratch, place.sentence, place.unit);
  }

  BATON_DEVICE void post_share(const Sums& sums, const BatchTile& tile, int reader,
                               int message) const {
    shared.split_k.put(sums);
    const unsigned sentence = threadIdx.x % kWarp;
    const unsigned first = threadIdx.x / kWarp * kChunk;
    if (sentence >= tile.sentences) return;
    const Floats<4> x = shared.split_k.template get<4>(sentence, first);
    const Floats<4> y = shared.split_k.template get<4>(sentence, first + 4);
    tile.mailbox.post(
        reader, message, word_offset(sentence, this->own_columns() + first),
        uint4{pack<T>(x[0], x[1]), pack<T>(x[2], x[3]), pack<T>(y[0], y[1]), pack<T>(y[2], y[3])});
  }

  /// What the positions after these have left goes out as one share, and zeros as the others.
  BATON_DEVICE void post_last_gradients() const {
    this->template for_places<Cell::kBySentence>([&](const Place& place) {
      const auto post = [&](const View& gradient, int message) {
        place.post(0, message, GateWords{{repacked<T>(gradient, place)}});
      };
      if (Form::kLoop) post(arguments.attention.d_last_input, input_message(0));
      for (int l = 0; l < layers(); ++l) {
        const LayerArguments& own = layer(l);
        post(own.d_last_hidden, hidden_message(l));
        write_fp32(own.d_cell, place.sentence, place.unit,
                   read_fp32(own.d_last_cell, place.sentence, place.unit));
      }
    });
  }

  BATON_DEVICE void write_first_gradients() const {
    this->for_tiles([&](const BatchTile& tile) {
      const Place place = this->place(tile);
      const auto write_sum = [&](const View& to, int message) {
        if (to.data == nullptr) return;
        Shares<kGates> shares = place.request<kGates>(iteration(-1), message, Cell::kShares);
        const Pair sum = shares.await_sum<T>();
        if (place.present) word_at(to, place.sentence, place.unit) = pack<T>(sum);
      };
      for (int l = 0; l < layers(); ++l) write_sum(layer(l).d_first_hidden, hidden_message(l));
      if (Form::kLoop) write_sum(arguments.attention.d_first_input, input_message(0));
    });
  }

  /// Adds the next position's share to the gradient of a sentence's context, and makes that the
  /// group's vector.
  BATON_DEVICE void gather_context(const BatchTile& tile, int sentence, int t) const {
    const AttentionArguments& own = arguments.attention;
    Shares<Cell::kShares> shares[Form::kBlocks];
    unsigned given[Form::kBlocks];
#pragma unroll
    for (int i = 0; i < Form::kBlocks; ++i) {
      const Place place = this->place_in_block(tile, sentence, i);
      if (!this->has_panel(i)) break;
      given[i] = word_at(own.d_contexts, row(t, place), place.unit);
      shares[i] = place.request<Cell::kShares>(iteration(t), input_message(0));
    }
#pragma unroll
    for (int i = 0; i < Form::kBlocks; ++i) {
      const Place place = this->place_in_block(tile, sentence, i);
      if (!this->has_panel(i)) break;
      const Pair factors = this->input_factors(0, t + 1, place);
      const unsigned sum =
          pack<T>(unpack<T>(given[i]) + shares[i].template await_sum<T>() * factors);
      if (this->mixes_state()) place.post(iteration(t), context_message(), sum);
      this->vector()[i * kThreads + threadIdx.x] = sum;
      word_at(own.d_contexts, row(t, place), place.unit) = sum;
      if (t > 0) prefetch_to_l2(&word_at(own.d_contexts, row(t - 1, place), place.unit));
    }
  }

  BATON_DEVICE void attend(const BatchTile& tile, int sentence, int t) {
    const AttentionArguments& own = arguments.attention;
    Attention attention(*this, tile, sentence);
    attention.request_scored(Rows::kValues);
    const float* const alignment = attention.positions(own.alignments, t);
    // Most sentences are short enough for each lane to have its weight at hand.
    const int lane = threadIdx.x % kWarp;
    const float first_weight = lane < attention.length() ? alignment[lane] : 0;
    const auto weight = [&](int s) { return s < kWarp ? first_weight : alignment[s]; };
    const float gain = attention.gain();
    gather_context(tile, sentence, t);
    attention.template score<false>(Rows::kValues, Rows::kKeys);
    const float mean = attention.sum([&](int s) { return weight(s) * attention.score_at(s); });
    const auto d_score = [&](int s) { return weight(s) * (attention.score_at(s) - mean); };
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      if (!this->has_panel(i)) break;
      const Place place = this->place_in_block(tile, sentence, i);
      Pair d_query;
      if (this->is_additive()) {
        const Pair weights = read_fp32(own.score_weights, 0, place.unit);
        d_query = attention.weigh_slopes(t, i, d_score) * weights;
      } else {
        d_query = attention.weigh(Rows::kKeys, i, d_score) * both(gain);
      }
      place.post(iteration(t), query_message(), pack<T>(d_query));
      if (!this->is_additive()) continue;
      word_at(own.d_queries, row(t, place), place.unit) = pack<T>(d_query);
      if (t > 0) prefetch_to_l2(&word_at(own.queries, row(t - 1, place), place.unit));
    }
    attention.write_positions(own.d_scores, t, d_score);
    if (t > 0 && 4 * lane < attention.length()) {
      prefetch_to_l2(attention.positions(own.alignments, t - 1) + 4 * lane);
    }
  }
};

}  // namespace baton::cuda::recurrent
