// The softmax, its loss and its gradient in one kernel, which reads and writes each logit once.

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 512;

/// A block for each row. With `staged`, a thread keeps its logits in shared memory between the
/// two passes; otherwise it reads them again.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) cross_entropy(const op::CrossEntropy op, bool staged) {
  using Vector = Packed<T, N>;
  const int vocabulary = op.vocabulary;
  const int count = op.logits.cols / N;
  auto* const row = reinterpret_cast<Vector*>(at<T>(op.logits, blockIdx.x));
  float* const loss = at<float>(op.losses, 0, blockIdx.x);
  await_inputs();
  const int label = *at<int>(op.labels, 0, blockIdx.x);
  if (label < 0) {
    if (threadIdx.x == 0) *loss = 0;
    for (int v = threadIdx.x; v < count && op.step != nullptr; v += kThreads) row[v] = Vector{};
    return;
  }

  const float chosen = read<T, 1>(op.logits, blockIdx.x, label)[0];
  const Vector* logits = row;
  if constexpr (sizeof(Vector) == 16) {
    if (staged) {
      auto* const copy = dynamic_shared<Vector>();
      for (int v = threadIdx.x; v < count; v += kThreads) copy_async(copy + v, row + v);
      finish_copies();
      logits = copy;
    }
  }
  LogSumExp normalizer;
  for (int v = threadIdx.x; v < count; v += kThreads) {
    normalizer.add(without_padding(widen(logits[v]), v * N, vocabulary));
  }
  const LogSoftmax log_softmax = normalizer.finish();
  if (threadIdx.x == 0) *loss = -log_softmax(chosen);
  if (op.step == nullptr) return;

  const float scale = op.step->loss_weight * op.state->loss_scale;
  const float each = scale * expf(-log_softmax.log_sum);
  const float spread = scale * op.label_smoothing / vocabulary;
  for (int v = threadIdx.x; v < count; v += kThreads) {
    Floats<N> x = widen(logits[v]);
#pragma unroll
    for (int i = 0; i < N; ++i) x[i] = each * fast_exp(x[i] - log_softmax.largest) - spread;
    if (v == label / N || (v + 1) * N > vocabulary) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (v * N + i == label) x[i] -= scale * (1 - op.label_smoothing);
        if (v * N + i >= vocabulary) x[i] = 0;
      }
    }
    store(row[v].values, x);
  }
}

}  // namespace

void launch(const Queue& queue, const op::CrossEntropy& op) {
  with_vectors<8>(op.logits.type, {op.logits}, [&]<typename T, int N>() {
    // Two blocks must fit side by side, so that one reads while the other writes.
    const std::size_t bytes = op.logits.cols * sizeof(T);
    const bool staged = sizeof(T) * N == 16 && 2 * bytes < queue.shared_bytes;
    start(queue, cross_entropy<T, N>,
          {static_cast<unsigned>(op.logits.rows), kThreads, staged ? bytes : 0}, op, staged);
  });
}

}  // namespace baton::cuda
