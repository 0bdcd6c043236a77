// The whole recurrence of a layer of up to 1,024 units in one launch, with its recurrent weights in
// the registers of a team (see team.cuh). Where there are fewer teams than slabs, a team takes its
// slabs in turn at each position, and works on one while the others' mail is on its way.

#include <algorithm>

#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/hopper/team.cuh"
#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda::hopper {
namespace {

constexpr int kMostUnits = 1024;
/// For one team. Beyond this, cuBLAS has enough to do at each position to be faster.
constexpr int kMostSlabs = 4;

template <int kDepth>
union Shared {
  Weights<kDepth> staged;
  struct {
    Operand<kDepth> operand;
    Totals totals;
    Floats<2> cells[kMostSlabs][kThreads];  // Or their gradients.
    int lengths[kMostSlabs][kThreads];
  } loop;
};

/// At half the width two blocks share a multiprocessor, so both directions of an encoder run at
/// once.
template <int kDepth>
constexpr int kBlocksEach = kMostUnits / kDepth;

/// One of a team's slabs, as a thread sees it.
struct Slab {
  int own;    // Among the team's.
  int index;  // Among all.
  int sentence;
  bool present;
};

template <typename Body>
BATON_DEVICE void for_slabs(int batch, Body body) {
#pragma unroll 1
  for (int own = 0, index = blockIdx.y; index * kSlab < batch; ++own, index += gridDim.y) {
    const int sentence = index * kSlab + Seat().sentence;
    body(Slab{own, index, sentence, sentence < batch});
  }
}

template <int kDepth>
BATON_DEVICE Fragments<kDepth / 2> take_weights(Weights<kDepth>& staged) {
  Fragments<kDepth / 2> weights;
  finish_copies();
  __syncthreads();
  weights.load(staged, 0, own_half<kDepth>());
  __syncthreads();
  return weights;
}

/// A slab has one sheet, of h. `gates` holds the input's share on entry.
template <typename T, int kDepth>
__global__ void __launch_bounds__(kThreads, kBlocksEach<kDepth>)
    layer_forward(const op::LstmForward op, const Tensor gates, const Tensor cells,
                  unsigned* mail) {
  auto& shared = shared_as<Shared<kDepth>>().loop;
  auto& staged = shared_as<Shared<kDepth>>().staged;
  const op::LstmSequence& layer = op.layer;
  const int batch = layer.batch;
  const int time = static_cast<int>(gates.rows) / batch;
  const Seat seat;
  using Mail = Mailbox<kDepth, 1>;
  start_loading_rows(staged, layer.weights, layer.input.cols, layer.hidden.cols);
  GatePairs bias;
  bias.read(layer.bias, 0, seat.unit);
  const auto weights = take_weights(staged);
  await_inputs();

  for_slabs(batch, [&](const Slab& slab) {
    Floats<2> hidden;
    Floats<2> cell;
    if (slab.present) {
      hidden = read<T, 2>(layer.hidden, slab.sentence, seat.unit);
      cell = read<float, 2>(layer.first_cell, slab.sentence, seat.unit);
      write<float>(cells, slab.sentence, seat.unit, cell);
    }
    Mail(mail, slab.index).post(0, 0, seat.place, pack<T>(hidden));
    shared.cells[slab.own][threadIdx.x] = cell;
    shared.lengths[slab.own][threadIdx.x] =
        slab.present ? length_of(layer.lengths, slab.sentence) : 0;
  });
  settle_mail();

  for (int t = 0; t < time; ++t) {
    for_slabs(batch, [&](const Slab& slab) {
      const Mail mailbox(mail, slab.index);
      const int row = t * batch + slab.sentence;
      GatePairs own;
      if (slab.present) own.read(gates, row, seat.unit);
      mailbox.collect_sheet(shared.operand, t, 0);
      Sums sums;
      sums.add<T>(weights, shared.operand);
      shared.totals.put(sums);
      Floats<2>& cell = shared.cells[slab.own][threadIdx.x];
      const unsigned hidden = pack<T>(own.forward<T>(shared.totals, bias, layer.forget_bias, cell,
                                                     t < shared.lengths[slab.own][threadIdx.x]));
      mailbox.post(t + 1, 0, seat.place, hidden);
      if (slab.own == 0) settle_mail();
      if (!slab.present) return;
      word_at(layer.hidden, row + batch, seat.unit) = hidden;
      if (t + 1 < time) prefetch_gates(gates, row + batch);
      if (t + 1 == time) write<float>(op.last_cell, slab.sentence, seat.unit, cell);
      if (!layer.training) return;
      own.write(gates, row, seat.unit);
      store(near<float>(cells, row + batch, seat.unit), cell);
    });
  }
}

/// A slab has a sheet for each gate's gradient, and one for each gate's share of that of h.
constexpr int kBackwardSheets = 2 * kGates;

template <typename T, int kDepth>
__global__ void __launch_bounds__(kThreads, kBlocksEach<kDepth>)
    layer_backward(const op::LstmBackward op, const Tensor gates, const Tensor cells,
                   unsigned* mail) {
  auto& shared = shared_as<Shared<kDepth>>().loop;
  auto& staged = shared_as<Shared<kDepth>>().staged;
  const op::LstmSequence& layer = op.layer;
  const int batch = layer.batch;
  const int time = static_cast<int>(gates.rows) / batch;
  const Seat seat;
  using Mail = Mailbox<kDepth, kBackwardSheets>;
  load_columns(staged, layer.weights, layer.input.cols, layer.hidden.cols);
  const auto weights = take_weights(staged);
  await_inputs();

  for_slabs(batch, [&](const Slab& slab) {
    shared.cells[slab.own][threadIdx.x] =
        slab.present ? read<float, 2>(op.d_last_cell, slab.sentence, seat.unit) : Floats<2>();
    shared.lengths[slab.own][threadIdx.x] =
        slab.present ? length_of(layer.lengths, slab.sentence) : 0;
  });

  for (int turn = 0, t = time - 1; t >= 0; ++turn, --t) {
    for_slabs(batch, [&](const Slab& slab) {
      const Mail mailbox(mail, slab.index);
      const int row = t * batch + slab.sentence;
      SavedCells saved;
      unsigned d_output = 0;
      if (slab.present) {
        saved.gates.read(gates, row, seat.unit);
        saved.before = fp32_pair_at(cells, row, seat.unit);
        saved.after = fp32_pair_at(cells, row + batch, seat.unit);
        d_output = word_at(op.d_hidden, row, seat.unit);
      }
      Floats<2> d_hidden;
      if (turn > 0)
        d_hidden = mailbox.template collect_sum<T, kGates>(turn - 1, kGates, seat.place);
      d_hidden += unpack<T>(d_output);
      saved.backward<T>(d_hidden, shared.cells[slab.own][threadIdx.x],
                        t < shared.lengths[slab.own][threadIdx.x]);
      saved.gates.post(mailbox, turn, 0);
      if (slab.own == 0) settle_mail();
      if (!slab.present) return;
      saved.gates.write(gates, row, seat.unit);
      if (t == 0) return;
      prefetch_gates(gates, row - batch);
      prefetch_to_l2(&fp32_pair_at(cells, row - batch, seat.unit));
      prefetch_to_l2(&word_at(op.d_hidden, row - batch, seat.unit));
    });
    if (t == 0 && op.d_first_hidden.data == nullptr) break;
    for_slabs(batch, [&](const Slab& slab) {
      const Mail mailbox(mail, slab.index);
      mailbox.collect_sheet(shared.operand, turn, own_gate());
      Sums sums;
      sums.add<T>(weights, shared.operand);
      shared.totals.put(sums);
      shared.totals.template post_share<T>(mailbox, turn, kGates);
    });
  }

  for_slabs(batch, [&](const Slab& slab) {
    if (!slab.present) return;
    write<float>(op.d_first_cell, slab.sentence, seat.unit, shared.cells[slab.own][threadIdx.x]);
    if (op.d_first_hidden.data == nullptr) return;
    write<T>(op.d_first_hidden, slab.sentence, seat.unit,
             Mail(mail, slab.index).template collect_sum<T, kGates>(time - 1, kGates, seat.place));
  });
}

struct Teams {
  std::int64_t members;
  std::int64_t slabs;
  std::int64_t count;

  Teams(const Queue& queue, const op::LstmSequence& layer)
      : members(layer.units() / kOwnUnits), slabs(ceil_div<std::int64_t>(layer.batch, kSlab)) {
    const std::int64_t most = queue.multiprocessors / members;
    count = most == 0 ? 0 : ceil_div(slabs, ceil_div(slabs, most));
  }
};

MailShape mail_shape(const Teams& teams, const op::LstmSequence& layer, int sheets) {
  const int depth = layer.units() > kMostUnits / 2 ? kMostUnits : kMostUnits / 2;
  return {teams.slabs, sheets, depth, layer.units()};
}

bool fits_layer(const Queue& queue, const op::LstmSequence& layer) {
  if (!queue.hopper || size_of(layer.input.type) != 2 || layer.units() > kMostUnits ||
      layer.units() % kOwnRows != 0) {
    return false;
  }
  const Teams teams(queue, layer);
  return teams.slabs <= teams.count * kMostSlabs &&
         mail_shape(teams, layer, kBackwardSheets).fits() &&
         is_small(layer.hidden.rows, kGates * layer.units()) &&
         is_small(layer.weights.rows, layer.weights.stride) &&
         aligned(kChunk, {layer.weights.slice_cols(layer.input.cols, layer.units())}) &&
         aligned(2, {layer.bias, layer.hidden, layer.first_cell});
}

/// Calls `body.operator()<T, kDepth>(grid, mailbox)`.
template <typename Body>
void with_teams(const Queue& queue, const op::LstmSequence& layer, int sheets, const Body& body) {
  const Teams teams(queue, layer);
  const MailShape shape = mail_shape(teams, layer, sheets);
  unsigned* const mailbox = open_mailbox(queue, shape);
  const auto with_depth = [&]<typename T, int kDepth>() {
    const Grid grid{dim3(teams.members, teams.count), kThreads, sizeof(Shared<kDepth>), true};
    body.template operator()<T, kDepth>(grid, mailbox);
  };
  with_half_type(layer.input.type, [&]<typename T>() {
    if (shape.depth == kMostUnits) return with_depth.template operator()<T, kMostUnits>();
    with_depth.template operator()<T, kMostUnits / 2>();
  });
}

}  // namespace

bool fits(const Queue& queue, const op::LstmForward& op) {
  // For one position, loading the weights would be all the work.
  return fits_layer(queue, op.layer) && op.layer.time() > 1 && aligned(2, {op.last_cell});
}

bool fits(const Queue& queue, const op::LstmBackward& op) {
  return fits_layer(queue, op.layer) && op.layer.time() > 1 &&
         aligned(2, {op.d_hidden, op.d_last_cell, op.d_first_hidden, op.d_first_cell});
}

void launch(const Queue& queue, const op::LstmForward& op, const Tensor& gates,
            const Tensor& cells) {
  with_teams(queue, op.layer, 1, [&]<typename T, int kDepth>(const Grid& grid, unsigned* mailbox) {
    start(queue, layer_forward<T, kDepth>, grid, op, gates, cells, mailbox);
  });
}

void launch(const Queue& queue, const op::LstmBackward& op, const Tensor& gates,
            const Tensor& cells) {
  with_teams(queue, op.layer, kBackwardSheets,
             [&]<typename T, int kDepth>(const Grid& grid, unsigned* mailbox) {
               start(queue, layer_backward<T, kDepth>, grid, op, gates, cells, mailbox);
             });
}

}  // namespace baton::cuda::hopper
