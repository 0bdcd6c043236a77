#include "layers/block.h"

#include <stdexcept>
#include <utility>

namespace baton {

Tensor ValueSpec::take(Arena& arena, const BatchShape& shape, DType work) const {
  std::int64_t rows = shape.sentences;
  if (extent == Extent::kSource) rows *= shape.source_length;
  if (extent == Extent::kTarget) rows *= shape.target_length;
  if (extent == Extent::kTokens) rows = shape.tokens;
  return arena.take(fp32 ? accumulator_of(work) : work, rows, cols);
}

op::Any filling(const Tensor& from, const Tensor& to) {
  if (!from) return op::Zero{to};
  return op::Copy{from, to};
}

Tensor Pass::take(std::int64_t rows, std::int64_t cols) const {
  return frame.arena->take(work, rows, cols);
}

Tensor Pass::take_fp32(std::int64_t rows, std::int64_t cols) const {
  return frame.arena->take(accumulator_of(work), rows, cols);
}

Tensor Pass::value(ValueId id) const {
  return id == kNoId ? Tensor{} : frame.values[id];
}

Tensor Pass::gradient(ValueId id) const {
  return id == kNoId ? Tensor{} : frame.gradients[id];
}

Tensor Pass::weights(ParameterId id) const {
  return id == kNoId ? Tensor{} : parameters.weights[id];
}

void Pass::set_value(ValueId id, const Tensor& tensor) const {
  if (id != kNoId) frame.values[id] = tensor;
}

Tensor Pass::contiguous(const Tensor& tensor) const {
  if (tensor.contiguous()) return tensor;
  const Tensor copy = frame.arena->take(tensor.type, tensor.rows, tensor.cols);
  stream.run(op::Copy{tensor, copy});
  return copy;
}

void Pass::add_gradient(ValueId id, op::Copy copy) const {
  Tensor& sum = frame.gradients[id];
  bool started = static_cast<bool>(sum);
  if (!started) {
    const Tensor& like = frame.values[id];
    sum = frame.arena->take(like.type, like.rows, like.cols);
    // Clearing it all spares the readers from tracking who has reached each slice first.
    if (!slice.whole()) stream.run(op::Zero{sum});
    started = !slice.whole();
  }
  copy.to = slice.whole() ? sum : in_slice(sum);
  copy.addend = started ? copy.to : Tensor{};
  stream.run(copy);
}

void Pass::give_gradient(ValueId id, const Tensor& share) const {
  if (slice.whole() && !frame.gradients[id] && share.contiguous()) {
    frame.gradients[id] = share;
  } else {
    add_gradient(id, {.from = share});
  }
}

Pass::WeightGradient Pass::weight_gradient(ParameterId id) const {
  if (id == kNoId) return {};
  const bool started = parameters.gradient_started[id];
  parameters.gradient_started[id] = true;
  return {parameters.gradients[id], started};
}

void Pass::add_product_gradient(ParameterId id, const Tensor& d_output, const Tensor& input) const {
  const WeightGradient sum = weight_gradient(id);
  stream.run(op::Gemm{.a = d_output,
                      .b = input,
                      .c = sum.tensor,
                      .transpose_a = true,
                      .accumulate = sum.accumulate});
}

void Pass::add_bias_gradient(ParameterId id, const Tensor& d_output) const {
  const WeightGradient sum = weight_gradient(id);
  stream.run(op::SumRows{d_output, sum.tensor, sum.accumulate});
}

Dropout Pass::dropout(float rate, std::uint32_t site) const {
  if (!frame.training) return {};
  return {.rate = rate,
          .step = frame.batch.step,
          .sentences = frame.batch.sentences.as<std::int32_t>(),
          .batch = frame.batch.shape.sentences,
          .site = site};
}

void Pass::drop(const Tensor& tensor, const Dropout& mask) const {
  if (mask.rate != 0) stream.run(op::Copy{.from = tensor, .to = tensor, .dropout = mask});
}

Block::Block(Declaration declaration) : declaration_(std::move(declaration)) {
  std::erase(declaration_.reads, kNoId);
  std::erase(declaration_.writes, kNoId);
  std::erase(declaration_.parameters, kNoId);
}

void Block::continue_forward(const Pass& /*pass*/, Context& /*context*/) const {
  throw std::logic_error(name() + " does not run in slices of time");
}

}  // namespace baton
