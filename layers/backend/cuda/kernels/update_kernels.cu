// Kernels that write weights, and the others that an update needs.

#include "layers/backend/cuda/kernels/bundle.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void prepare(const op::PrepareUpdate op) {
  await_inputs();
  TrainState state = *op.state;  // In one trip to memory.
  double squares = 0;
  for (int i = 0; i < op.squares.cols; ++i) squares += *at<double>(op.squares, 0, i);
  prepare_update(state, squares, op.max_norm, op.dynamic_scale, op.adam);
  *op.state = state;
}

/// Updates N weights from flat index `index` on.
template <typename T, int N>
BATON_DEVICE void apply(const op::Update& op, std::int64_t index, Floats<N> step) {
  Floats<N> master = read<float, N>(op.master, 0, index);
  Floats<N> average = read<float, N>(op.average, 0, index);
  float rate = op.step->learning_rate;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    step[i] *= op.state->gradient_factor;
    master[i] -= rate * op.weight_decay * master[i];
  }
  if (op.optimizer == Optimizer::kAdam) {
    Floats<N> first = read<float, N>(op.first_moment, 0, index);
    Floats<N> second = read<float, N>(op.second_moment, 0, index);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      first[i] = op.adam.beta1 * first[i] + (1 - op.adam.beta1) * step[i];
      second[i] = op.adam.beta2 * second[i] + (1 - op.adam.beta2) * step[i] * step[i];
      step[i] = first[i] / (sqrtf(second[i]) + op.adam.epsilon);
    }
    write<float>(op.first_moment, 0, index, first);
    write<float>(op.second_moment, 0, index, second);
    rate *= op.state->adam_correction;
  }
#pragma unroll
  for (int i = 0; i < N; ++i) master[i] -= rate * step[i];
  write<float>(op.master, 0, index, master);
  write<T>(op.weights, 0, index, master);
  if (op.average.data == nullptr) return;
#pragma unroll
  for (int i = 0; i < N; ++i) average[i] += op.step->average_weight * (master[i] - average[i]);
  write<float>(op.average, 0, index, average);
}

template <typename T, int N>
BATON_DEVICE void update_all(const op::Update& op, unsigned block) {
  const std::int64_t index = (std::int64_t{block} * kThreads + threadIdx.x) * N;
  if (index >= op.master.rows * op.master.cols) return;
  apply<T>(op, index, read<float, N>(op.gradient, 0, index));
}

/// The place of `row` in the list of touched rows, or -1. As unsigned numbers, the -1s that fill
/// the list up sort last.
BATON_DEVICE int find_row(const Tensor& rows, unsigned row) {
  const unsigned* list = at<unsigned>(rows, 0);
  int low = 0;
  for (int high = rows.cols; low < high;) {
    const int middle = (low + high) / 2;
    if (list[middle] < row) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < rows.cols && list[low] == row ? low : -1;
}

/// A warp for each row of the gradient, or with `all` for each row of the table.
template <typename T, int N>
BATON_DEVICE void update_rows(const op::Update& op, bool all, unsigned block) {
  const int visited = (block * kThreads + threadIdx.x) / kWarp;
  if (visited >= (all ? op.master.rows : op.rows.cols)) return;
  const int row = all ? visited : *at<int>(op.rows, 0, visited);
  const int place = all ? find_row(op.rows, row) : visited;
  for (int col = threadIdx.x % kWarp * N; row >= 0 && col < op.master.cols; col += kWarp * N) {
    apply<T>(op, row * op.master.cols + col,
             place >= 0 ? read<float, N>(op.gradient, place, col) : Floats<N>());
  }
}

struct UpdateJob {
  op::Update op;
  bool every_row;
};

using Updates = Bundle<UpdateJob, 4>;

template <typename T, int N>
__global__ void update(const BATON_IN_PLACE Updates updates) {
  unsigned block = 0;
  const auto& [op, every_row] = updates.own(block);
  await_inputs();
  if (op.state->skipped_in_a_row > 0) return;
  if (op.rows.data == nullptr) return update_all<T, N>(op, block);
  update_rows<T, N>(op, every_row, block);
}

constexpr int kWidth = 4;

/// How many weights a thread can take at a time.
int width_of(const op::Update& op) {
  const auto shaped = [&](const Tensor& tensor) { return op.rows ? tensor : tensor.flat(); };
  return aligned(kWidth, {shaped(op.master), shaped(op.weights), shaped(op.gradient),
                          shaped(op.first_moment), shaped(op.second_moment), shaped(op.average)})
             ? kWidth
             : 1;
}

unsigned blocks_of(const op::Update& op) {
  if (!op.rows) return blocks_for(op.master.size(), kThreads * width_of(op));
  return blocks_for(op.moves_every_row() ? op.master.rows : op.rows.cols, kThreads / kWarp);
}

__global__ void draw(const op::Draw op) {
  const std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  await_inputs();
  if (index >= op.to.rows * op.to.cols) return;
  *at<float>(op.to, 0, index) =
      op.scale * random::draw(op.distribution, op.key, op.first_index + index);
}

BATON_DEVICE std::uint64_t nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void delay(std::uint64_t duration) {
  await_inputs();
  for (const std::uint64_t begin = nanoseconds(); nanoseconds() - begin < duration;) {
  }
}

}  // namespace

void launch(const Queue& queue, const op::PrepareUpdate& op) {
  start(queue, prepare, {1, 1}, op);
}

void launch(const Queue& queue, std::span<const op::Update> updates) {
  for (auto op = updates.begin(); op != updates.end();) {
    const DType type = op->weights.type;
    const int width = width_of(*op);
    Updates alike;
    for (; op != updates.end() && op->weights.type == type && width_of(*op) == width; ++op) {
      if (alike.full()) break;
      alike.add({*op, op->moves_every_row()}, blocks_of(*op));
    }
    with_type(type, [&]<typename T>() {
      start(queue, width == 1 ? update<T, 1> : update<T, kWidth>, {alike.blocks, kThreads}, alike);
    });
  }
}

void launch(const Queue& queue, const op::Draw& op) {
  start(queue, draw, {blocks_for(op.to.size(), kThreads), kThreads}, op);
}

void launch(const Queue& queue, const op::Delay& op) {
  start(queue, delay, {1, 1}, op.seconds * 1e9);
}

}  // namespace baton::cuda
