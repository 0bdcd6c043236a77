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

using gpu::persistent::Problem;
using gpu::persistent::problem_of;

/// How many times a position of a layer waits for all its threads, against an LSTM's once.
int phases_of(UnitType cell) {
  return cell == UnitType::kLstm ? 1 : 2;
}

double memory_bytes_of(const fused::Loop& loop) {
  return bytes_in({loop.memory.keys, loop.memory.values}) / loop.memory.batch();
}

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

KernelCost CardModel::fused(const fused::Sequence& sequence) const {
  return layer_cost(problem_of(sequence));
}

KernelCost CardModel::fused(const fused::SequenceBackward& backward) const {
  return layer_cost(problem_of(backward));
}

KernelCost CardModel::fused(const fused::Loop& loop) const {
  return persistent_cost(problem_of(loop), memory_bytes_of(loop));
}

KernelCost CardModel::fused(const fused::LoopBackward& backward) const {
  return persistent_cost(problem_of(backward), memory_bytes_of(backward.loop));
}

KernelCost CardModel::layer_cost(const Problem& problem) const {
  if (!is_resident(problem)) return persistent_cost(problem, 0);
  constexpr double kMmaColumns = 8;
  const double position = phases_of(problem.cell) * kResidentSeconds +
                          block_seconds(kGates * problem.units * problem.units * kMmaColumns);
  return grid(ceil_div(problem.batch, gpu::resident::kSentences), problem.time * position);
}

KernelCost CardModel::persistent_cost(const Problem& problem, double memory_bytes) const {
  using namespace gpu::persistent;
  const Layout layout(limits_, problem);
  // Backward, the gates' gradients go out and then the partial sums come back.
  const int exchanges = problem.layers * phases_of(problem.cell) * (problem.backward ? 2 : 1) +
                        (problem.loop ? 2 : 0);
  // Within a loop, a layer has a GEMM for its input as well as one for its own h.
  const int gemms = problem.layers * (problem.loop ? 2 : 1);
  const int messages = problem.layers + (problem.projections > 0 ? 1 : 0);
  const double tile = cache_seconds(2.0 * messages * layout.tile_sentences * layout.depth +
                                    layout.streamed_tiles * kWeightTileBytes) +
                      gemms * block_seconds(1.0 * kOwnRows * kBatchTile * layout.depth);
  const int sentences = ceil_div(layout.tiles * kBatchTile, layout.ctas);
  const double kept_bytes = 2.0 * layout.kept_rows * problem.units;
  const double position = layout.tiles * (exchanges * kExchangeSeconds + tile) +
                          cache_seconds(std::max(sentences * memory_bytes - kept_bytes, 0.0));
  KernelCost one = grid(layout.ctas * layout.groups, problem.time * position);
  // Two narrow layers fit on the card together.
  if (!problem.loop && layout.k_blocks == 1) one.occupied /= 2;
  one.seconds += start_seconds(kKernelSeconds);  // Clearing the mailbox.
  return {layout.launches * one.seconds, layout.launches * one.occupied};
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

double CardModel::cache_seconds(double bytes) const {
  return bytes * card_.multiprocessors / (kCacheSpeedUp * peak_bandwidth());
}

KernelCost CardModel::grid(double blocks, double seconds_each) const {
  const double waves = blocks / card_.multiprocessors;
  return {start_seconds(kKernelSeconds) + std::ceil(waves) * seconds_each, waves * seconds_each};
}

}  // namespace baton::parallel
