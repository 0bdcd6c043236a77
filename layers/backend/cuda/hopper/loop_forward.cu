// The input-feeding loop's forward pass, over all positions in one launch (see loop.cuh).

#include "layers/backend/cuda/hopper/loop.cuh"

namespace baton::cuda::hopper {
namespace {

enum MessageId { kFedContext, kFedOutput, kQuery, kStateShare, kMessages };

template <typename T>
class Forward : LoopThread<kMessages> {
 public:
  BATON_DEVICE Forward(const fused::Loop& loop, unsigned* mailbox_words, int first_tile)
      : LoopThread(loop, mailbox_words, first_tile) {}

  BATON_DEVICE void run() {
    if (has_units()) load_weights();
    await_inputs();
    const Attention<T> attention(loop_.memory, shared_, first_sentence_);
    begin(attention);
    const SentenceDropout between(loop_.layers[1].dropout, sentence());
    const SentenceDropout feeding(loop_.layers[0].dropout, attention.sentence);
    const int time = this->time();
    for (int t = 0; t < time; ++t) {
      if (has_units()) {
        step<0>(t, between.factors(t, coord_.unit), t + 1 < time);
        step<1>(t, {{1, 1}}, false);
      } else {
        fence_mailbox();
      }
      attend(attention, t, feeding.factors(t + 1, attention.unit), t + 1 < time);
    }
  }

 private:
  BATON_DEVICE void load_weights() {
    const auto load_both = [&](int first_col) {
#pragma unroll
      for (int l = 0; l < 2; ++l) {
        start_loading_rows(shared_.recurrent[l], loop_.layers[l].weights, first_col, units());
      }
    };
    load_both(0);
    finish_copies();
    __syncthreads();
#pragma unroll
    for (int l = 0; l < 2; ++l) fed_[l].load(shared_.recurrent[l], 0, own_k_half<kLoopDepth>());
    __syncthreads();
    load_both(units());
    const int row = blockIdx.x * kOwnUnits + threadIdx.x % kWarp / 4;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int col = StateWeights::chunk_index(i / 2) * kChunk;
      state_weights_.chunks[i / 2][i % 2] =
          col < units()
              ? *reinterpret_cast<uint4*>(at<T>(loop_.state_weights, row + i % 2 * 8, col))
              : uint4{};
    }
  }

  /// Starts to bring the h that a layer has before position t into the operand.
  BATON_DEVICE void start_loading_hidden(int l, int t) {
    shared_.operand.start_loading(units(), [&](int row) {
      const int sentence = first_sentence_ + row;
      return sentence < batch() ? at32<T>(loop_.layers[l].inputs, t * batch() + sentence, units())
                                : nullptr;
    });
  }

  /// Ends in a barrier, so the operand may be overwritten afterwards.
  BATON_DEVICE void multiply_recurrent(int l) {
    sums_[l] = {};
    sums_[l].template add<T>(shared_.recurrent[l], shared_.operand);
    __syncthreads();
  }

  BATON_DEVICE void begin(const Attention<T>& attention) {
    if (attention.has_unit()) {
      Floats<2> context;
      if (attention.present()) {
        context = read<T, 2>(loop_.layers[0].inputs, attention.sentence, attention.unit);
      }
      mailbox_.post(0, kFedContext, attention.offset, pack<T>(context));
    }
    finish_copies();
    if (!has_units()) return;
#pragma unroll
    for (int l = 0; l < 2; ++l) {
      start_loading_hidden(l, 0);
      if (present())
        cells_[l] = read<float, 2>(loop_.layers[l].first_cell, sentence(), coord_.unit);
      finish_copies();
      sync_for_wgmma();
      multiply_recurrent(l);
    }
  }

  template <int kLayer>
  BATON_DEVICE void step(int t, const Floats<2>& mask, bool prefetch) {
    const fused::LoopLayer& layer = loop_.layers[kLayer];
    const int row = t * batch() + sentence();
    GatePairs gates;
    GatePairs bias;
    bias.read(layer.bias, 0, coord_.unit);
    if (kLayer == 0 && present()) gates.read(layer.gates, row, coord_.unit);

    mailbox_.receive_message(shared_.operand, t, kLayer == 0 ? kFedContext : kFedOutput);
    sums_[kLayer].template add<T>(fed_[kLayer], shared_.operand);
    shared_.split_k.put(sums_[kLayer]);
    const Floats<2> hidden =
        gates.forward<T>(shared_.split_k, bias, layer.forget_bias, cells_[kLayer], true);
    const unsigned output = pack<T>(times(hidden, mask));
    mailbox_.post(t, kLayer == 0 ? kFedOutput : kQuery, coord_.offset, output);
    if (present()) word_at(layer.inputs, row + batch(), units() + coord_.unit) = pack<T>(hidden);
    // This also lets whoever has read the query read the lower layer's h from there.
    if (kLayer == 0) fence_device();
    if (!present()) return;
    word_at(kLayer == 0 ? loop_.layers[1].inputs : loop_.outputs, row, coord_.unit) = output;
    gates.write(layer.gates, row, coord_.unit);
    store(at32<float>(layer.cells, row, coord_.unit), cells_[kLayer]);
    if (prefetch) prefetch_gates(layer.gates, row + batch());
  }

  BATON_DEVICE void attend(const Attention<T>& attention, int t, const Floats<2>& mask, bool more) {
    const int row = t * batch() + attention.sentence;
    const bool writes = attention.present() && attention.has_unit();
    mailbox_.receive_message(shared_.operand, t, kQuery);
    if (has_units()) {
      mailbox_.post(t, kStateShare, coord_.offset, pack<T>(state_weights_.multiply<T>(shared_)));
      multiply_recurrent(1);
    }
    attention.score(false, attention.gain);
    if (has_units() && more) start_loading_hidden(0, t + 1);

    const float* const scores = shared_.scores;
    const float top = attention.over_positions(
        -INFINITY, [&](int s) { return scores[s]; }, Larger());
    const auto odds = [&](int s) { return __expf(scores[s] - top); };
    const float sum = attention.over_positions(0, odds, Plus());
    const float scale = attention.length > 0 ? __fdividef(1, sum) : 0;
    Floats<2> context = times(attention.weigh(true, odds), {{scale, scale}});
    if (attention.has_unit()) {
      context += mailbox_.receive_sum<T, 1>(t, kStateShare, attention.offset);
      const unsigned fed = pack<T>(times(context, mask));
      mailbox_.post(t + 1, kFedContext, attention.offset, fed);
      if (writes) word_at(loop_.contexts, row, attention.unit) = pack<T>(context);
      if (writes && more) word_at(loop_.layers[0].inputs, row + batch(), attention.unit) = fed;
    }
    if (const int s = threadIdx.x; attention.present() && s < loop_.alignments.cols) {
      *at32<float>(loop_.alignments, row, s) = s < attention.length ? odds(s) * scale : 0;
    }
    if (!has_units() || !more) return;
    finish_copies();
    sync_for_wgmma();
    multiply_recurrent(0);
  }

  Accumulator sums_[2];  // Between steps, each layer's recurrent share.
  Floats<2> cells_[2];
};

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    loop_forward(const __grid_constant__ fused::Loop loop, unsigned* mailbox, int first_tile) {
  Forward<T>(loop, mailbox, first_tile).run();
}

}  // namespace

void launch(const Queue& queue, const fused::Loop& loop) {
  with_half_type(loop.outputs.type, [&]<typename T>() {
    for_launches(queue, loop, kMessages,
                 [&](const Grid& grid, unsigned* mailbox, std::int64_t first) {
                   start(queue, loop_forward<T>, grid, loop, mailbox, first);
                 });
  });
}

}  // namespace baton::cuda::hopper
