// The input-feeding loop's backward pass, over all positions in one launch (see loop.cuh).

#include "layers/backend/cuda/hopper/loop.cuh"

namespace baton::cuda::hopper {
namespace {

/// Gradients: of the context and of the query, and then for each layer four messages each of its
/// gates, of the shares of its fed input, and of the shares of its h before.
enum MessageId { kContext, kQuery, kLayers };
enum LayerMessageId {
  kOfGates = 0,
  kOfFed = kGates,
  kOfHidden = 2 * kGates,
  kPerLayer = 3 * kGates
};
constexpr int kMessages = kLayers + 2 * int{kPerLayer};
static_assert(kMessages == kLoopBackwardMessages);

template <typename T>
class Backward : LoopThread<kMessages> {
 public:
  BATON_DEVICE Backward(const fused::LoopBackward& op, unsigned* mailbox_words, int first_tile)
      : LoopThread(op.loop, mailbox_words, first_tile), op_(op) {}

  BATON_DEVICE void run() {
    if (has_units()) load_weights();
    await_inputs();
    const Attention<T> attention(loop_.memory, shared_, first_sentence_);
    finish_copies();
    sync_for_wgmma();
    const SentenceDropout between(loop_.layers[1].dropout, sentence());
    const SentenceDropout feeding(loop_.layers[0].dropout, attention.sentence);
    const int time = this->time();
    for (int iteration = 0, t = time - 1; t >= 0; ++iteration, --t) {
      attend(attention, iteration, t, feeding.factors(t + 1, attention.unit));
      if (has_units()) {
        step<1>(iteration, t, {{1, 1}});
        step<0>(iteration, t, between.factors(t, coord_.unit));
      } else {
        fence_mailbox();
      }
    }
    if (!has_units() || !present()) return;
#pragma unroll
    for (int l = 0; l < 2; ++l) {
      write<T>(op_.d_first_hidden[l], sentence(), coord_.unit,
               mailbox_.receive_sum<T, kGates>(time - 1, message(l, kOfHidden), coord_.offset));
      write<float>(op_.d_first_cell[l], sentence(), coord_.unit, d_cells_[l]);
    }
  }

 private:
  static BATON_DEVICE int message(int l, LayerMessageId which) {
    return kLayers + l * kPerLayer + which;
  }

  BATON_DEVICE void load_weights() {
    const auto load_both = [&](int first_col) {
#pragma unroll
      for (int l = 0; l < 2; ++l) {
        load_columns(shared_.recurrent[l], loop_.layers[l].weights, first_col, units());
      }
      __syncthreads();
    };
    shared_.recurrent[0].load_transposed(loop_.state_weights, 0, own_columns(), units());
    __syncthreads();
    state_weights_.load(shared_.recurrent[0], own_gate() * kOwnUnits);
    __syncthreads();
    load_both(0);
#pragma unroll
    for (int l = 0; l < 2; ++l) fed_[l].load(shared_.recurrent[l], 0, own_k_half<kLoopDepth>());
    __syncthreads();
    load_both(units());
  }

  BATON_DEVICE void attend(const Attention<T>& attention, int iteration, int t,
                           const Floats<2>& mask) {
    const int row = t * batch() + attention.sentence;
    const unsigned unit = attention.unit;
    const bool writes = attention.present() && attention.has_unit();
    const float* const alignment = at32<float>(loop_.alignments, row, 0);
    // Most sentences are short enough for each lane to have its weight at hand.
    const int lane = threadIdx.x % kWarp;
    const float first_weight = lane < attention.length ? alignment[lane] : 0;
    const auto weight = [&](int s) { return s < kWarp ? first_weight : alignment[s]; };
    const unsigned given = writes ? word_at(op_.d_contexts, row, unit) : 0;
    const unsigned d_output = writes && op_.d_outputs.data ? word_at(op_.d_outputs, row, unit) : 0;

    unsigned d_context = 0;
    if (attention.has_unit()) {
      Floats<2> sum;
      if (iteration > 0) {
        sum = times(
            mailbox_.receive_sum<T, kGates>(iteration - 1, message(0, kOfFed), attention.offset),
            mask);
      }
      sum += unpack<T>(given);
      d_context = pack<T>(sum);
      mailbox_.post(iteration, kContext, attention.offset, d_context);
      if (writes) word_at(op_.d_contexts, row, unit) = d_context;
    }
    shared_.operand.pair(blockIdx.x, unit) = d_context;
    __syncthreads();
    attention.score(true, 1);
    const float* const scores = shared_.scores;
    const float mean = attention.over_positions(
        0, [&](int s) { return weight(s) * scores[s]; }, Plus());
    const auto d_score = [&](int s) { return weight(s) * (scores[s] - mean); };
    Floats<2> d_query = times(attention.weigh(false, d_score), {{attention.gain, attention.gain}});
    d_query += unpack<T>(d_output);
    if (attention.has_unit()) mailbox_.post(iteration, kQuery, attention.offset, pack<T>(d_query));

    if (!attention.present()) return;
    if (const int s = threadIdx.x; s < op_.d_scores.cols) {
      *at32<float>(op_.d_scores, row, s) = s < attention.length ? d_score(s) : 0;
      if (t > 0) prefetch_to_l2(at32<float>(loop_.alignments, row - batch(), s));
    }
    if (t > 0 && writes) prefetch_to_l2(at32<T>(op_.d_contexts, row - batch(), unit));
  }

  /// The gradient of a layer's h from what read it at this position.
  template <int kLayer>
  BATON_DEVICE Floats<2> from_above(int iteration) {
    if constexpr (kLayer == 0) {
      return mailbox_.receive_sum<T, kGates>(iteration, message(1, kOfFed), coord_.offset);
    } else {
      mailbox_.receive_message(shared_.operand, iteration, kContext);
      Floats<2> sum = state_weights_.multiply<T>(shared_);
      sum += mailbox_.receive_sum<T, 1>(iteration, kQuery, coord_.offset);
      return sum;
    }
  }

  template <int kLayer>
  BATON_DEVICE void step(int iteration, int t, const Floats<2>& mask) {
    const fused::LoopLayer& layer = loop_.layers[kLayer];
    const int row = t * batch() + sentence();
    SavedCells saved;
    if (present()) {
      saved.gates.read(layer.gates, row, coord_.unit);
      saved.before = t > 0 ? fp32_pair_at(layer.cells, row - batch(), coord_.unit)
                           : fp32_pair_at(layer.first_cell, row, coord_.unit);
      saved.after = fp32_pair_at(layer.cells, row, coord_.unit);
    }
    // These were posted long ago, so their loads are issued now, and checked afterwards.
    unsigned shares[kGates] = {};
    if (iteration > 0)
      mailbox_.request(shares, iteration - 1, message(kLayer, kOfHidden), coord_.offset);
    Floats<2> d_hidden = times(from_above<kLayer>(iteration), mask);
    d_hidden +=
        mailbox_.await_sum<T>(shares, iteration - 1, message(kLayer, kOfHidden), coord_.offset);

    saved.backward<T>(d_hidden, d_cells_[kLayer], true);
    saved.gates.post(mailbox_, iteration, message(kLayer, kOfGates));
    if (kLayer == 0) fence_mailbox();
    if (present()) {
      saved.gates.write(layer.gates, row, coord_.unit);
      if (t > 0) prefetch_gates(layer.gates, row - batch());
      if (t > 1) prefetch_to_l2(at32<float>(layer.cells, row - 2 * batch(), coord_.unit));
    }

    mailbox_.receive_message(shared_.operand, iteration, message(kLayer, kOfGates) + own_gate());
    Accumulator fed;
    fed.add<T>(fed_[kLayer], shared_.operand);
    shared_.split_k.put(fed);
    shared_.split_k.post_share<T>(mailbox_, iteration, message(kLayer, kOfFed));
    Accumulator recurrent;
    recurrent.add<T>(shared_.recurrent[kLayer], shared_.operand);
    __syncthreads();
    shared_.split_k.put(recurrent);
    shared_.split_k.post_share<T>(mailbox_, iteration, message(kLayer, kOfHidden));
  }

  const fused::LoopBackward& op_;
  Floats<2> d_cells_[2];
};

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    loop_backward(const __grid_constant__ fused::LoopBackward op, unsigned* mailbox,
                  int first_tile) {
  Backward<T>(op, mailbox, first_tile).run();
}

}  // namespace

void launch(const Queue& queue, const fused::LoopBackward& backward) {
  with_half_type(backward.d_contexts.type, [&]<typename T>() {
    for_launches(queue, backward.loop, kMessages,
                 [&](const Grid& grid, unsigned* mailbox, std::int64_t first) {
                   start(queue, loop_backward<T>, grid, backward, mailbox, first);
                 });
  });
}

}  // namespace baton::cuda::hopper
