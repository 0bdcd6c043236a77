#include "layers/backend/gpu/kernel_choice.h"

#include <climits>
#include <stdexcept>
#include <variant>

#include "layers/backend/arena.h"
#include "layers/backend/gpu/geometry.h"
#include "layers/backend/stepwise_lstm.h"

namespace baton::gpu {
namespace {

constexpr int kGates = 4;

/// Hopper's kernels compute offsets in 32 bits.
bool fits_int32(std::int64_t rows, std::int64_t stride) {
  return rows * stride <= INT_MAX;
}

bool has_wgmma(const Limits& card, DType type, std::size_t shared_bytes) {
  return card.hopper && size_of(type) == 2 && shared_bytes <= card.shared_bytes;
}

/// What both kinds of whole-layer kernel ask of their operands.
bool is_aligned(const op::LstmSequence& layer) {
  return aligned(kChunk, {layer.weights.slice_cols(layer.input.cols, layer.units())}) &&
         aligned(2, {layer.bias, layer.hidden, layer.first_cell});
}

bool is_aligned(const op::LstmForward& op) {
  return is_aligned(op.layer) && aligned(2, {op.last_cell});
}

bool is_aligned(const op::LstmBackward& op) {
  return is_aligned(op.layer) &&
         aligned(2, {op.d_hidden, op.d_last_cell, op.d_first_hidden, op.d_first_cell});
}

bool fits_resident(const Limits& card, const op::LstmSequence& layer) {
  return card.has_mma(layer.input.type) && layer.units() <= resident::kMostUnits;
}

bool fits_persistent(const Limits& card, const op::LstmSequence& layer) {
  using namespace persistent;
  // For one position, loading the weights would be all the work.
  if (layer.time() <= 1 || layer.units() > kMostUnits || layer.units() % kOwnRows != 0) {
    return false;
  }
  const LayerGrid grid(card, layer);
  return has_wgmma(card, layer.input.type, layer_shared_bytes(grid.depth)) &&
         grid.batch_tiles <= grid.groups * kMostBatchTiles &&
         MailboxShape{grid.batch_tiles, kLayerBackwardMessages, grid.depth}.fits() &&
         fits_int32(layer.hidden.rows, kGates * layer.units()) &&
         fits_int32(layer.weights.rows, layer.weights.stride);
}

/// A reserve is sized before the tensors are known, so this goes by those that an arena would give.
bool has_fused_kernel(const Limits& card, const LstmShape& shape) {
  Arena arena = Arena::measuring();
  const op::LstmSequence layer{
      .batch = shape.batch,
      .input = arena.take(shape.type, shape.time * shape.batch, shape.inputs),
      .weights = arena.take(shape.type, kGates * shape.units, shape.inputs + shape.units),
      .hidden = arena.take(shape.type, (shape.time + 1) * shape.batch, shape.units)};
  return is_aligned(layer) && (fits_resident(card, layer) || fits_persistent(card, layer));
}

constexpr int kMostNarrowUnits = 128;
constexpr int kMostNarrowInputs = 2 * kMostNarrowUnits;
/// With fewer rows there is too little work for cuBLAS to be held up.
constexpr int kFewestNarrowRows = 256;

bool fits_narrow(const Limits& card, DType type) {
  return card.has_mma(type) && narrow::kSharedBytes <= card.shared_bytes;
}

bool fits(const Limits& card, const fused::Loop& loop) {
  using namespace persistent;
  const op::Memory& memory = loop.memory;
  const std::int64_t units = loop.outputs.cols;
  const auto aligned_layer = [](const fused::LoopLayer& layer) {
    return aligned(kChunk, {layer.inputs, layer.weights, layer.bias, layer.gates, layer.first_cell,
                            layer.cells});
  };
  return has_wgmma(card, loop.outputs.type, kLoopSharedBytes) && units <= kLoopDepth &&
         units % kOwnRows == 0 && memory.length() <= kLongestSource &&
         memory.batch() <= loop_groups(card) * kBatchTile * kMostLoopLaunches &&
         fits_int32(loop.layers[0].inputs.rows, kGates * units) &&
         fits_int32(memory.keys.rows, units) && aligned_layer(loop.layers[0]) &&
         aligned_layer(loop.layers[1]) &&
         aligned(kChunk, {memory.keys, memory.values, memory.score_weights, loop.state_weights,
                          loop.outputs, loop.contexts});
}

bool fits(const Limits& card, const fused::LoopBackward& backward) {
  using namespace persistent;
  return fits(card, backward.loop) &&
         MailboxShape{loop_groups(card), kLoopBackwardMessages, kLoopDepth}.fits() &&
         aligned(2,
                 {backward.d_outputs, backward.d_contexts, backward.d_first_hidden[0],
                  backward.d_first_hidden[1], backward.d_first_cell[0], backward.d_first_cell[1]});
}

bool fits(const Limits& card, const fused::Softmax& work) {
  return has_wgmma(card, work.input.type, softmax::kSharedBytes) &&
         work.input.cols <= softmax::kDepth && work.input.rows > 0 &&
         softmax::vocabulary_splits(card, work) > 0 &&
         aligned(kChunk, {work.input, work.weights, work.d_input, work.scratch});
}

bool fits(const Limits& card, const fused::SoftmaxWeights& gradient) {
  return fits(card, gradient.softmax) && aligned(2, {gradient.d_weights});
}

}  // namespace

std::string_view name_of(Kernel kernel) {
  switch (kernel) {
    case Kernel::kResidentLstm:
      return "resident LSTM";
    case Kernel::kPersistentLstm:
      return "persistent LSTM";
    case Kernel::kStepwiseLstm:
      return "stepwise LSTM";
    case Kernel::kCudnnLstm:
      return "cuDNN LSTM";
    case Kernel::kFusedLoop:
      return "fused loop";
    case Kernel::kFusedSoftmax:
      return "fused softmax";
    case Kernel::kNarrowWeightGradient:
      return "narrow weight gradient";
    case Kernel::kNarrowGemm:
      return "narrow GEMM";
    case Kernel::kCublasGemm:
      return "cuBLAS GEMM";
    case Kernel::kBeamAttention:
      return "beam attention";
    case Kernel::kAttention:
      return "attention";
  }
  throw std::logic_error("unknown kernel");
}

bool uses_cudnn(const Limits& card, LstmKernels lstm, const LstmShape& shape) {
  if (lstm == LstmKernels::kMixed) {
    // Memory is set aside for the largest batch, so a smaller one must not turn to cuDNN where that
    // does not, as a single position would. Slices of time need their gates apart.
    return shape.training && shape.time > 1 && !shape.separate_gates &&
           !has_fused_kernel(card, shape);
  }
  // A step of a search is too short to pay for repacking the weights.
  const bool search_step = shape.time == 1 && !shape.training;
  return lstm == LstmKernels::kCudnn && !search_step;
}

Kernel choose(const Limits& card, LstmKernels lstm, const op::LstmForward& op) {
  const op::LstmSequence& layer = op.layer;
  if (uses_cudnn(card, lstm, stepwise::shape_of(layer))) return Kernel::kCudnnLstm;
  if (!is_aligned(op)) return Kernel::kStepwiseLstm;
  if (fits_resident(card, layer) && (layer.training || layer.time() > 1)) {
    return Kernel::kResidentLstm;
  }
  return fits_persistent(card, layer) ? Kernel::kPersistentLstm : Kernel::kStepwiseLstm;
}

Kernel choose(const Limits& card, LstmKernels lstm, const op::LstmBackward& op) {
  if (uses_cudnn(card, lstm, stepwise::shape_of(op.layer))) return Kernel::kCudnnLstm;
  if (!is_aligned(op)) return Kernel::kStepwiseLstm;
  if (fits_resident(card, op.layer)) return Kernel::kResidentLstm;
  return fits_persistent(card, op.layer) ? Kernel::kPersistentLstm : Kernel::kStepwiseLstm;
}

Kernel choose(const Limits& card, LstmKernels lstm, const op::LstmWeightGradient& op) {
  const op::LstmSequence& layer = op.layer;
  if (uses_cudnn(card, lstm, stepwise::shape_of(layer))) return Kernel::kCudnnLstm;
  const bool narrow = fits_narrow(card, layer.input.type) && layer.units() <= kMostNarrowUnits &&
                      layer.input.cols <= kMostNarrowInputs &&
                      aligned(kChunk, {layer.input, layer.hidden}) && aligned(4, {op.d_weights});
  return narrow ? Kernel::kNarrowWeightGradient : Kernel::kCublasGemm;
}

Kernel choose(const Limits& card, const op::Gemm& op) {
  const bool narrow =
      fits_narrow(card, op.c.type) && !op.transpose_a && !op.transpose_b && !op.accumulate &&
      op.c.rows >= kFewestNarrowRows && op.c.cols <= kMostNarrowInputs &&
      op.a.cols <= std::int64_t{kGates} * kMostNarrowUnits && aligned(kChunk, {op.a, op.b, op.c});
  return narrow ? Kernel::kNarrowGemm : Kernel::kCublasGemm;
}

Kernel choose(const Limits& card, const op::Attend& op) {
  const op::Memory& memory = op.memory;
  // While every hypothesis can have a multiprocessor to itself, that is quicker.
  const bool grouped = card.has_mma(op.query.type) && !memory.additive && !op.dropped &&
                       op.query.rows > memory.batch() && op.query.rows > card.multiprocessors &&
                       op.query.cols % beams::kSpan == 0 && op.context.cols % kWarpCols == 0 &&
                       beams::Layout(memory).bytes() <= card.shared_bytes &&
                       aligned(kChunk, {memory.keys, memory.values, memory.score_weights, op.query,
                                        op.addend, op.context});
  return grouped ? Kernel::kBeamAttention : Kernel::kAttention;
}

std::optional<Kernel> choose(const Limits& card, LstmKernels lstm, const fused::Any& any) {
  if (lstm == LstmKernels::kCudnn) return std::nullopt;
  if (!std::visit([&](const auto& work) { return fits(card, work); }, any.work))
    return std::nullopt;
  const bool loop = std::holds_alternative<fused::Loop>(any.work) ||
                    std::holds_alternative<fused::LoopBackward>(any.work);
  return loop ? Kernel::kFusedLoop : Kernel::kFusedSoftmax;
}

std::vector<Kernel> KernelRecord::take() {
  std::vector<Kernel> kernels;
  unsigned bits = bits_.exchange(0, std::memory_order_relaxed);
  for (int index = 0; bits != 0; ++index, bits >>= 1) {
    if ((bits & 1) != 0) kernels.push_back(static_cast<Kernel>(index));
  }
  return kernels;
}

}  // namespace baton::gpu
