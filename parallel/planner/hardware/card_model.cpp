#include "parallel/planner/hardware/card_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "layers/backend/gpu/geometry.h"

namespace baton::parallel {
namespace {

constexpr double kKernelSeconds = 2e-6;
constexpr double kGemmSeconds = 3e-6;
constexpr double kCpuCallSeconds = 0.5e-6;
constexpr double kArithmeticShare = 0.75;
constexpr double kBandwidthShare = 0.8;
constexpr double kCacheSpeedUp = 2;

// These two are fitted to the presets' steps on an H100.
/// A position of a resident layer: a barrier, and the cells' chain of functions.
constexpr double kResidentSeconds = 0.8e-6;
/// From one CTA's posting a word to another's having acted on it.
constexpr double kExchangeSeconds = 1.4e-6;

constexpr double kGates = 4;

}  // namespace

double bytes_in(std::initializer_list<Tensor> tensors) {
  double bytes = 0;
  for (const Tensor& tensor : tensors) bytes += static_cast<double>(tensor.bytes());
  return bytes;
}

CardModel::CardModel(Card card, const GpuOptions& options)
    : card_(std::move(card)),
      limits_(gpu::restricted(gpu::limits_of(card_.compute_capability, card_.multiprocessors),
                              options)) {}

KernelCost CardModel::sweep(double bytes, double flops) const {
  const double busy = std::max(memory_seconds(bytes), flops / rate(DType::kF32));
  return {start_seconds(kKernelSeconds) + busy, busy};
}

// The result is cut into square tiles, and perhaps the sum into parts. Each multiprocessor takes
// one such piece at a time, and reads its inputs through the cache. The best cut counts.
KernelCost CardModel::gemm(double rows, double cols, double depth, DType type, double bytes) const {
  const double processors = card_.multiprocessors;
  // Every card that has TF32 multiplies it at half its 16-bit rate.
  const double flops = limits_.tf32 && type == DType::kF32 ? rate(DType::kBF16) / 2 : rate(type);
  KernelCost best{HUGE_VAL};
  for (const double tile : {16, 32, 64, 128, 256}) {
    for (const double parts : {1, 2, 4, 8}) {
      const double pieces = std::ceil(rows / tile) * std::ceil(cols / tile) * parts;
      const double traffic = 2 * tile * depth / parts * static_cast<double>(size_of(type)) +
                             (parts > 1 ? 2 * tile * tile * sizeof(float) : 0);
      const double each = processors * std::max(2 * tile * tile * depth / parts / flops,
                                                traffic / (kCacheSpeedUp * peak_bandwidth()));
      const double seconds = std::ceil(pieces / processors) * each;
      if (seconds < best.seconds) best = {seconds, pieces / processors * each};
    }
  }
  const double memory = memory_seconds(bytes);
  return {start_seconds(kGemmSeconds) + std::max(best.seconds, memory),
          std::max(best.occupied, memory)};
}

KernelCost CardModel::resident_layer(const op::LstmSequence& layer) const {
  constexpr double kMmaColumns = 8;
  const double units = layer.units();
  const double position = kResidentSeconds + block_seconds(kGates * units * units * kMmaColumns);
  return grid(ceil_div<std::int64_t>(layer.batch, gpu::resident::kSentences),
              layer.time() * position);
}

KernelCost CardModel::persistent_layer(const op::LstmSequence& layer, bool backward) const {
  using namespace gpu::persistent;
  const LayerGrid shape(limits_, layer);
  const double tiles_each = ceil_div(shape.batch_tiles, shape.groups);
  // Backward, the gates' gradients go out and then the partial sums come back.
  const double tile = (backward ? 2 : 1) * kExchangeSeconds + message_seconds(shape.depth) +
                      block_seconds(1.0 * kOwnRows * kBatchTile * shape.depth);
  KernelCost cost = grid(shape.ctas * shape.groups, layer.time() * tiles_each * tile);
  // At half the depth, two such kernels fit on the card together.
  cost.occupied *= 1.0 * shape.depth / kMostUnits;
  cost.seconds += start_seconds(kKernelSeconds);  // Clearing the mailbox.
  return cost;
}

// Both layers, the query and the attention layer's result each cross the mailbox.
KernelCost CardModel::fused(const fused::Loop& loop) const {
  return loop_cost(loop, 4, 3);
}

// Each layer crosses it twice, and so does attention.
KernelCost CardModel::fused(const fused::LoopBackward& backward) const {
  return loop_cost(backward.loop, 6, 3);
}

KernelCost CardModel::loop_cost(const fused::Loop& loop, int exchanges, int messages) const {
  using namespace gpu::persistent;
  const std::int64_t batch = loop.memory.batch();
  const std::int64_t tiles = ceil_div<std::int64_t>(batch, kBatchTile);
  const std::int64_t groups = std::min(tiles, gpu::persistent::loop_groups(limits_));
  // Each layer has a GEMM for what is fed to it, and one for its own h.
  const double position = exchanges * kExchangeSeconds + messages * message_seconds(kLoopDepth) +
                          4 * block_seconds(1.0 * kOwnRows * kBatchTile * kLoopDepth);
  const std::int64_t time = loop.outputs.rows / batch;
  const KernelCost one = grid(groups * kBatchTile, time * position);
  const double launches = ceil_div(tiles, groups);
  return {launches * (one.seconds + start_seconds(kKernelSeconds)), launches * one.occupied};
}

KernelCost CardModel::fused(const fused::Softmax& softmax) const {
  using namespace gpu::softmax;
  const std::int64_t splits = vocabulary_splits(limits_, softmax);
  const std::int64_t tiles_each =
      ceil_div(ceil_div<std::int64_t>(softmax.vocabulary, kRows), splits);
  // The logits, and then the sum that they weigh.
  KernelCost cost = grid(splits * ceil_div<std::int64_t>(softmax.input.rows, kRows),
                         tiles_each * block_seconds(2.0 * kRows * kRows * kDepth));
  cost.seconds += sweep(1.0 * splits * softmax.input.rows * kSplitBytes).seconds;
  return cost;
}

KernelCost CardModel::fused(const fused::SoftmaxWeights& gradient) const {
  using namespace gpu::softmax;
  const fused::Softmax& softmax = gradient.softmax;
  const std::int64_t word_tiles = ceil_div<std::int64_t>(softmax.weights.rows, kRows);
  const std::int64_t blocks = weight_gradient_blocks(limits_, word_tiles);
  const std::int64_t tiles_each =
      ceil_div(word_tiles, blocks) * ceil_div<std::int64_t>(softmax.input.rows, kRows);
  return grid(blocks, tiles_each * block_seconds(2.0 * kRows * kRows * kDepth));
}

double CardModel::start_seconds(double on_gpu) const {
  return is_gpu() ? on_gpu : kCpuCallSeconds;
}

double CardModel::rate(DType type) const {
  return kArithmeticShare * 1e12 * (size_of(type) == 2 ? card_.half_tflops : card_.fp32_tflops);
}

double CardModel::peak_bandwidth() const {
  return card_.memory_gb_per_s * 1e9;
}

double CardModel::memory_seconds(double bytes) const {
  // What fills less than half the cache is still there from the operation or the position before.
  const bool cached = bytes < card_.cache_mib * 0x1p20 / 2;
  return bytes / (peak_bandwidth() * (cached ? kCacheSpeedUp : kBandwidthShare));
}

double CardModel::block_seconds(double multiply_adds) const {
  return 2 * multiply_adds * card_.multiprocessors / rate(DType::kBF16);
}

double CardModel::message_seconds(double depth) const {
  const double bytes = 2 * depth * gpu::persistent::kBatchTile;
  return bytes * card_.multiprocessors / (kCacheSpeedUp * peak_bandwidth());
}

KernelCost CardModel::grid(double blocks, double seconds_each) const {
  const double waves = blocks / card_.multiprocessors;
  return {start_seconds(kKernelSeconds) + std::ceil(waves) * seconds_each, waves * seconds_each};
}

}  // namespace baton::parallel
