// The whole recurrence of a layer of up to 1,024 units in one persistent kernel, with its recurrent
// weights in the registers of a CTA group (see cta_group.cuh). Where there are fewer groups than
// batch tiles, a group takes its tiles in turn at each position, and works on one while the others'
// messages are in flight.

#include "layers/backend/cuda/hopper/cta_group.cuh"
#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda::hopper {
namespace {

template <int kDepth>
union Shared {
  Weights<kDepth> staged;
  struct {
    Operand<kDepth> operand;
    SplitKSums split_k;
    Floats<2> cells[kMostBatchTiles][kThreads];  // Or their gradients.
    int lengths[kMostBatchTiles][kThreads];
  } loop;
};

/// At half the width two CTAs share a multiprocessor, so both directions of an encoder run at
/// once.
template <int kDepth>
constexpr int kBlocksEach = kMostUnits / kDepth;

/// One of a CTA group's batch tiles, as a thread sees it.
struct BatchTile {
  int own;    // Among the group's.
  int index;  // Among all.
  int sentence;
  bool present;
};

template <typename Body>
BATON_DEVICE void for_batch_tiles(int batch, Body body) {
#pragma unroll 1
  for (int own = 0, index = blockIdx.y; index * kBatchTile < batch; ++own, index += gridDim.y) {
    const int sentence = index * kBatchTile + CellCoord().sentence;
    body(BatchTile{own, index, sentence, sentence < batch});
  }
}

template <int kDepth>
BATON_DEVICE Fragments<kDepth / 2> take_weights(Weights<kDepth>& staged) {
  Fragments<kDepth / 2> weights;
  finish_copies();
  __syncthreads();
  weights.load(staged, 0, own_k_half<kDepth>());
  __syncthreads();
  return weights;
}

/// A slot has one message: h. `gates` holds the input's share on entry.
template <typename T, int kDepth>
__global__ void __launch_bounds__(kThreads, kBlocksEach<kDepth>)
    layer_forward(const op::LstmForward op, const Tensor gates, const Tensor cells,
                  unsigned* mailbox_words) {
  auto& shared = shared_as<Shared<kDepth>>().loop;
  auto& staged = shared_as<Shared<kDepth>>().staged;
  const op::LstmSequence& layer = op.layer;
  const int batch = layer.batch;
  const int time = static_cast<int>(gates.rows) / batch;
  const CellCoord coord;
  using TileMailbox = Mailbox<kDepth, 1>;
  start_loading_rows(staged, layer.weights, layer.input.cols, layer.hidden.cols);
  GatePairs bias;
  bias.read(layer.bias, 0, coord.unit);
  const auto weights = take_weights(staged);
  await_inputs();

  for_batch_tiles(batch, [&](const BatchTile& tile) {
    Floats<2> hidden;
    Floats<2> cell;
    if (tile.present) {
      hidden = read<T, 2>(layer.hidden, tile.sentence, coord.unit);
      cell = read<float, 2>(layer.first_cell, tile.sentence, coord.unit);
      write<float>(cells, tile.sentence, coord.unit, cell);
    }
    TileMailbox(mailbox_words, tile.index).post(0, 0, coord.offset, pack<T>(hidden));
    shared.cells[tile.own][threadIdx.x] = cell;
    shared.lengths[tile.own][threadIdx.x] =
        tile.present ? length_of(layer.lengths, tile.sentence) : 0;
  });
  fence_mailbox();

  for (int t = 0; t < time; ++t) {
    for_batch_tiles(batch, [&](const BatchTile& tile) {
      const TileMailbox mailbox(mailbox_words, tile.index);
      const int row = t * batch + tile.sentence;
      GatePairs own;
      if (tile.present) own.read(gates, row, coord.unit);
      mailbox.receive_message(shared.operand, t, 0);
      Accumulator sums;
      sums.add<T>(weights, shared.operand);
      shared.split_k.put(sums);
      Floats<2>& cell = shared.cells[tile.own][threadIdx.x];
      const unsigned hidden = pack<T>(own.forward<T>(shared.split_k, bias, layer.forget_bias, cell,
                                                     t < shared.lengths[tile.own][threadIdx.x]));
      mailbox.post(t + 1, 0, coord.offset, hidden);
      if (tile.own == 0) fence_mailbox();
      if (!tile.present) return;
      word_at(layer.hidden, row + batch, coord.unit) = hidden;
      if (t + 1 < time) prefetch_gates(gates, row + batch);
      if (t + 1 == time) write<float>(op.last_cell, tile.sentence, coord.unit, cell);
      if (!layer.training) return;
      own.write(gates, row, coord.unit);
      store(at32<float>(cells, row + batch, coord.unit), cell);
    });
  }
}

/// A slot's first messages are the gates' gradients, and the rest their shares of that of h.
template <typename T, int kDepth>
__global__ void __launch_bounds__(kThreads, kBlocksEach<kDepth>)
    layer_backward(const op::LstmBackward op, const Tensor gates, const Tensor cells,
                   unsigned* mailbox_words) {
  auto& shared = shared_as<Shared<kDepth>>().loop;
  auto& staged = shared_as<Shared<kDepth>>().staged;
  const op::LstmSequence& layer = op.layer;
  const int batch = layer.batch;
  const int time = static_cast<int>(gates.rows) / batch;
  const CellCoord coord;
  using TileMailbox = Mailbox<kDepth, kLayerBackwardMessages>;
  load_columns(staged, layer.weights, layer.input.cols, layer.hidden.cols);
  const auto weights = take_weights(staged);
  await_inputs();

  for_batch_tiles(batch, [&](const BatchTile& tile) {
    shared.cells[tile.own][threadIdx.x] =
        tile.present ? read<float, 2>(op.d_last_cell, tile.sentence, coord.unit) : Floats<2>();
    shared.lengths[tile.own][threadIdx.x] =
        tile.present ? length_of(layer.lengths, tile.sentence) : 0;
  });

  for (int iteration = 0, t = time - 1; t >= 0; ++iteration, --t) {
    for_batch_tiles(batch, [&](const BatchTile& tile) {
      const TileMailbox mailbox(mailbox_words, tile.index);
      const int row = t * batch + tile.sentence;
      SavedCells saved;
      unsigned d_output = 0;
      if (tile.present) {
        saved.gates.read(gates, row, coord.unit);
        saved.before = fp32_pair_at(cells, row, coord.unit);
        saved.after = fp32_pair_at(cells, row + batch, coord.unit);
        d_output = word_at(op.d_hidden, row, coord.unit);
      }
      Floats<2> d_hidden;
      if (iteration > 0)
        d_hidden = mailbox.template receive_sum<T, kGates>(iteration - 1, kGates, coord.offset);
      d_hidden += unpack<T>(d_output);
      saved.backward<T>(d_hidden, shared.cells[tile.own][threadIdx.x],
                        t < shared.lengths[tile.own][threadIdx.x]);
      saved.gates.post(mailbox, iteration, 0);
      if (tile.own == 0) fence_mailbox();
      if (!tile.present) return;
      saved.gates.write(gates, row, coord.unit);
      if (t == 0) return;
      prefetch_gates(gates, row - batch);
      prefetch_to_l2(&fp32_pair_at(cells, row - batch, coord.unit));
      prefetch_to_l2(&word_at(op.d_hidden, row - batch, coord.unit));
    });
    if (t == 0 && op.d_first_hidden.data == nullptr) break;
    for_batch_tiles(batch, [&](const BatchTile& tile) {
      const TileMailbox mailbox(mailbox_words, tile.index);
      mailbox.receive_message(shared.operand, iteration, own_gate());
      Accumulator sums;
      sums.add<T>(weights, shared.operand);
      shared.split_k.put(sums);
      shared.split_k.template post_share<T>(mailbox, iteration, kGates);
    });
  }

  for_batch_tiles(batch, [&](const BatchTile& tile) {
    if (!tile.present) return;
    write<float>(op.d_first_cell, tile.sentence, coord.unit, shared.cells[tile.own][threadIdx.x]);
    if (op.d_first_hidden.data == nullptr) return;
    write<T>(op.d_first_hidden, tile.sentence, coord.unit,
             TileMailbox(mailbox_words, tile.index)
                 .template receive_sum<T, kGates>(time - 1, kGates, coord.offset));
  });
}

/// Calls `body.operator()<T, kDepth>(grid, mailbox)`.
template <typename Body>
void with_cta_groups(const Queue& queue, const op::LstmSequence& layer, int messages,
                     const Body& body) {
  const LayerGrid shape(queue, layer);
  unsigned* const mailbox =
      open_mailbox(queue, {shape.batch_tiles, messages, shape.depth, layer.units()});
  const auto with_depth = [&]<typename T, int kDepth>() {
    static_assert(sizeof(Shared<kDepth>) == layer_shared_bytes(kDepth));
    const Grid grid{dim3(shape.ctas, shape.groups), kThreads, sizeof(Shared<kDepth>), true};
    body.template operator()<T, kDepth>(grid, mailbox);
  };
  with_half_type(layer.input.type, [&]<typename T>() {
    if (shape.depth == kMostUnits) return with_depth.template operator()<T, kMostUnits>();
    with_depth.template operator()<T, kMostUnits / 2>();
  });
}

}  // namespace

void launch(const Queue& queue, const op::LstmForward& op, const Tensor& gates,
            const Tensor& cells) {
  with_cta_groups(queue, op.layer, 1,
                  [&]<typename T, int kDepth>(const Grid& grid, unsigned* mailbox) {
                    start(queue, layer_forward<T, kDepth>, grid, op, gates, cells, mailbox);
                  });
}

void launch(const Queue& queue, const op::LstmBackward& op, const Tensor& gates,
            const Tensor& cells) {
  with_cta_groups(queue, op.layer, kLayerBackwardMessages,
                  [&]<typename T, int kDepth>(const Grid& grid, unsigned* mailbox) {
                    start(queue, layer_backward<T, kDepth>, grid, op, gates, cells, mailbox);
                  });
}

}  // namespace baton::cuda::hopper
