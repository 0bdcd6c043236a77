#include "layers/backend/gpu/kernel_choice.h"

#include <algorithm>
#include <climits>
#include <stdexcept>
#include <variant>

#include "layers/backend/arena.h"
#include "layers/backend/gpu/cta_layout.h"
#include "layers/backend/gpu/geometry.h"
#include "layers/backend/stepwise_lstm.h"

namespace baton::gpu {
namespace {

constexpr int kGates = 4;

/// The recurrent kernels compute offsets in 32 bits.
bool fits_int32(std::initializer_list<Tensor> tensors) {
  return std::ranges::all_of(
      tensors, [](const Tensor& tensor) { return tensor.rows * tensor.stride <= INT_MAX; });
}

bool has_wgmma(const Limits& card, DType type, std::size_t shared_bytes) {
  return card.hopper && size_of(type) == 2 && shared_bytes <= card.shared_bytes;
}

// What the recurrent kernels ask of their operands.

bool is_addressable(const fused::Layer& layer) {
  const auto& matrices = layer.cell.matrices;
  const auto& vectors = layer.cell.vectors;
  const std::int64_t units = layer.hidden.cols;
  return aligned(kChunk, {matrices[0].last_cols(units), matrices[1].last_cols(units)}) &&
         aligned(2, {vectors[0], vectors[1], layer.gates, layer.hidden, layer.first_cell,
                     layer.cells, layer.outputs, layer.inputs}) &&
         fits_int32({matrices[0], layer.gates, layer.hidden, layer.cells, layer.inputs});
}

bool is_addressable(const fused::StateGradient& state) {
  return aligned(2, {state.d_last_hidden, state.d_last_cell, state.d_first_hidden,
                     state.d_first_cell, state.d_vectors});
}

/// A warp must have units of one head alone.
bool has_whole_panels(const fused::Loop& loop) {
  const std::int64_t units = loop.memory.keys.cols;
  return loop.heads() <= 1 ||
         (units <= persistent::kBlockDepth && units / loop.heads() % persistent::kPanelUnits == 0);
}

bool is_addressable(const fused::Loop& loop) {
  const op::Memory& memory = loop.memory;
  return memory.values.cols == memory.keys.cols && has_whole_panels(loop) &&
         memory.length() <= persistent::kLongestSource &&
         std::ranges::all_of(loop.layers,
                             [](const auto& layer) { return is_addressable(layer); }) &&
         aligned(kChunk, {memory.keys, memory.values, memory.score_weights, loop.state_weights,
                          loop.query_weights, loop.queries, loop.contexts}) &&
         fits_int32({memory.keys, memory.values, loop.alignments});
}

/// With more to do at each position, cuBLAS's GEMMs are faster than a CTA group's.
bool pays(const Limits& card, const persistent::Problem& problem) {
  const persistent::Layout layout(card, problem);
  // Other cells take many more launches at each position.
  const int most_rounds = problem.cell == UnitType::kLstm ? 2 : 8;
  constexpr int kMostStreamedTiles = 2;
  return layout.fits() && layout.launches * layout.tiles <= most_rounds &&
         layout.streamed_tiles <= kMostStreamedTiles;
}

/// Both passes go by the backward one, which needs more.
template <typename Work>
bool fits_persistent(const Limits& card, DType type, const Work& work) {
  persistent::Problem problem = persistent::problem_of(work);
  problem.backward = true;
  // For one position, loading the weights would be all the work.
  return card.has_mma(type) && problem.time > 1 && problem.time <= INT16_MAX && pays(card, problem);
}

std::optional<Kernel> if_fits(bool fits, Kernel kernel) {
  return fits ? std::optional(kernel) : std::nullopt;
}

std::optional<Kernel> kernel_for(const Limits& card, const fused::Sequence& sequence) {
  const Tensor& hidden = sequence.layer.hidden;
  if (!is_addressable(sequence.layer) || !aligned(2, {sequence.last_cell})) return std::nullopt;
  if (card.has_mma(hidden.type) && is_resident(persistent::problem_of(sequence))) {
    return if_fits(hidden.rows > 2 * sequence.batch, Kernel::kResidentLstm);
  }
  return if_fits(fits_persistent(card, hidden.type, sequence), Kernel::kPersistentLstm);
}

std::optional<Kernel> kernel_for(const Limits& card, const fused::SequenceBackward& backward) {
  if (!is_addressable(backward.state) || !aligned(2, {backward.d_outputs})) return std::nullopt;
  return kernel_for(card, backward.sequence);
}

std::optional<Kernel> kernel_for(const Limits& card, const fused::Loop& loop) {
  return if_fits(is_addressable(loop) && fits_persistent(card, loop.contexts.type, loop),
                 Kernel::kFusedLoop);
}

std::optional<Kernel> kernel_for(const Limits& card, const fused::LoopBackward& backward) {
  const bool addressable =
      std::ranges::all_of(backward.states,
                          [](const auto& state) { return is_addressable(state); }) &&
      aligned(2, {backward.d_outputs, backward.d_contexts, backward.d_queries,
                  backward.d_last_input, backward.d_first_input, backward.scratch});
  return addressable ? kernel_for(card, backward.loop) : std::nullopt;
}

std::optional<Kernel> kernel_for(const Limits& card, const fused::Softmax& work) {
  return if_fits(has_wgmma(card, work.input.type, softmax::kSharedBytes) &&
                     work.input.cols <= softmax::kDepth && work.input.rows > 0 &&
                     softmax::vocabulary_splits(card, work) > 0 &&
                     aligned(kChunk, {work.input, work.weights, work.d_input, work.scratch}),
                 Kernel::kFusedSoftmax);
}

std::optional<Kernel> kernel_for(const Limits& card, const fused::SoftmaxWeights& gradient) {
  return aligned(2, {gradient.d_weights}) ? kernel_for(card, gradient.softmax) : std::nullopt;
}

/// A reserve is sized before the tensors are known, so this goes by those that an arena would give.
bool has_fused_kernel(const Limits& card, const LstmShape& shape) {
  Arena arena = Arena::measuring();
  const op::LstmSequence layer{
      .batch = shape.batch,
      .input = arena.take(shape.type, shape.time * shape.batch, shape.inputs),
      .weights = arena.take(shape.type, kGates * shape.units, shape.inputs + shape.units),
      .hidden = arena.take(shape.type, (shape.time + 1) * shape.batch, shape.units),
      .reserve = arena.take_bytes(stepwise::reserve_bytes(shape))};
  return kernel_for(card, stepwise::as_fused(op::LstmForward{layer})).has_value();
}

template <typename Op>
Kernel kernel_for_layer(const Limits& card, LstmKernels lstm, const Op& op) {
  if (uses_cudnn(card, lstm, stepwise::shape_of(op.layer))) return Kernel::kCudnnLstm;
  return choose(card, lstm, {stepwise::as_fused(op)}).value_or(Kernel::kStepwiseLstm);
}

constexpr int kMostNarrowUnits = 128;
constexpr int kMostNarrowInputs = 2 * kMostNarrowUnits;
/// With fewer rows there is too little work for cuBLAS to be held up.
constexpr int kFewestNarrowRows = 256;

bool fits_narrow(const Limits& card, DType type) {
  return card.has_mma(type) && narrow::kSharedBytes <= card.shared_bytes;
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
  return kernel_for_layer(card, lstm, op);
}

Kernel choose(const Limits& card, LstmKernels lstm, const op::LstmBackward& op) {
  return kernel_for_layer(card, lstm, op);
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
  return std::visit([&](const auto& work) { return kernel_for(card, work); }, any.work);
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
