// The input-feeding loop's forward pass, over all positions in one launch (see loop.cuh).

#include "layers/backend/cuda/hopper/loop.cuh"

namespace baton::cuda::hopper {
namespace {

enum Sheet { kFedContext, kFedOutput, kQuery, kStateShare, kSheets };

template <typename T>
class Forward : LoopThread<kSheets> {
 public:
  BATON_DEVICE Forward(const fused::Loop& loop, unsigned* mail, int first_slab)
      : LoopThread(loop, mail, first_slab) {}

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
        step<0>(t, between.factors(t, seat_.unit), t + 1 < time);
        step<1>(t, {{1, 1}}, false);
      } else {
        settle_mail();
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
    for (int l = 0; l < 2; ++l) fed_[l].load(shared_.recurrent[l], 0, own_half<kLoopDepth>());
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
      return sentence < batch() ? near<T>(loop_.layers[l].inputs, t * batch() + sentence, units())
                                : nullptr;
    });
  }

  /// Leaves the operand free.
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
      mailbox_.post(0, kFedContext, attention.place, pack<T>(context));
    }
    finish_copies();
    if (!has_units()) return;
#pragma unroll
    for (int l = 0; l < 2; ++l) {
      start_loading_hidden(l, 0);
      if (present()) cells_[l] = read<float, 2>(loop_.layers[l].first_cell, sentence(), seat_.unit);
      finish_copies();
      publish_tiles();
      multiply_recurrent(l);
    }
  }

  template <int kLayer>
  BATON_DEVICE void step(int t, const Floats<2>& mask, bool prefetch) {
    const fused::LoopLayer& layer = loop_.layers[kLayer];
    const int row = t * batch() + sentence();
    GatePairs gates;
    GatePairs bias;
    bias.read(layer.bias, 0, seat_.unit);
    if (kLayer == 0 && present()) gates.read(layer.gates, row, seat_.unit);

    mailbox_.collect_sheet(shared_.operand, t, kLayer == 0 ? kFedContext : kFedOutput);
    sums_[kLayer].template add<T>(fed_[kLayer], shared_.operand);
    shared_.totals.put(sums_[kLayer]);
    const Floats<2> hidden =
        gates.forward<T>(shared_.totals, bias, layer.forget_bias, cells_[kLayer], true);
    const unsigned output = pack<T>(times(hidden, mask));
    mailbox_.post(t, kLayer == 0 ? kFedOutput : kQuery, seat_.place, output);
    if (present()) word_at(layer.inputs, row + batch(), units() + seat_.unit) = pack<T>(hidden);
    // This also lets whoever has read the query read the lower layer's h from there.
    if (kLayer == 0) fence_device();
    if (!present()) return;
    word_at(kLayer == 0 ? loop_.layers[1].inputs : loop_.outputs, row, seat_.unit) = output;
    gates.write(layer.gates, row, seat_.unit);
    store(near<float>(layer.cells, row, seat_.unit), cells_[kLayer]);
    if (prefetch) prefetch_gates(layer.gates, row + batch());
  }

  BATON_DEVICE void attend(const Attention<T>& attention, int t, const Floats<2>& mask, bool more) {
    const int row = t * batch() + attention.sentence;
    const bool writes = attention.present() && attention.has_unit();
    mailbox_.collect_sheet(shared_.operand, t, kQuery);
    if (has_units()) {
      mailbox_.post(t, kStateShare, seat_.place, pack<T>(state_weights_.multiply<T>(shared_)));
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
      context += mailbox_.collect_sum<T, 1>(t, kStateShare, attention.place);
      const unsigned fed = pack<T>(times(context, mask));
      mailbox_.post(t + 1, kFedContext, attention.place, fed);
      if (writes) word_at(loop_.contexts, row, attention.unit) = pack<T>(context);
      if (writes && more) word_at(loop_.layers[0].inputs, row + batch(), attention.unit) = fed;
    }
    if (const int s = threadIdx.x; attention.present() && s < loop_.alignments.cols) {
      *near<float>(loop_.alignments, row, s) = s < attention.length ? odds(s) * scale : 0;
    }
    if (!has_units() || !more) return;
    finish_copies();
    publish_tiles();
    multiply_recurrent(0);
  }

  Sums sums_[2];  // Between steps, each layer's recurrent share.
  Floats<2> cells_[2];
};

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    loop_forward(const __grid_constant__ fused::Loop loop, unsigned* mailbox, int first_slab) {
  Forward<T>(loop, mailbox, first_slab).run();
}

}  // namespace

bool fits(const Queue& queue, const fused::Loop& loop) {
  const op::Memory& memory = loop.memory;
  const std::int64_t units = loop.outputs.cols;
  const auto is_aligned = [](const fused::LoopLayer& layer) {
    return aligned(kChunk, {layer.inputs, layer.weights, layer.bias, layer.gates, layer.first_cell,
                            layer.cells});
  };
  return queue.hopper && size_of(loop.outputs.type) == 2 && units <= kLoopDepth &&
         units % kOwnRows == 0 && memory.length() <= kLongestSource &&
         memory.batch() <= queue.multiprocessors / kSlab * kSlab * kMostLoopLaunches &&
         is_small(loop.layers[0].inputs.rows, kGates * units) &&
         is_small(memory.keys.rows, units) && is_aligned(loop.layers[0]) &&
         is_aligned(loop.layers[1]) &&
         aligned(kChunk, {memory.keys, memory.values, memory.score_weights, loop.state_weights,
                          loop.outputs, loop.contexts});
}

void launch(const Queue& queue, const fused::Loop& loop) {
  with_half_type(loop.outputs.type, [&]<typename T>() {
    for_launches(queue, loop, kSheets,
                 [&](const Grid& grid, unsigned* mailbox, std::int64_t first) {
                   start(queue, loop_forward<T>, grid, loop, mailbox, first);
                 });
  });
}

}  // namespace baton::cuda::hopper
