#include "parallel/runtime/rank_memory.h"

#include <fmt/format.h>

#include "layers/backend/host_stream.h"
#include "layers/model/length_classes.h"
#include "parallel/runtime/interpreter.h"

namespace baton::parallel {
namespace {

/// cuDNN does not promise that a smaller shape needs a smaller reserve, so slots get 1/32 more.
constexpr std::size_t kSlackDivisor = 32;

double megabytes(std::size_t bytes) {
  return static_cast<double>(bytes) / 1e6;
}

const char* remedy(const MemoryNeed& need) {
  if (need.slot * need.slots > need.parameters) {
    return "Raise --micro_batches, which keeps the result, or lower --batch_size (or "
           "--batch_tokens), --src_max_len or --tgt_max_len";
  }
  return "Spread the model over more --ranks with --strategy=pipeline, which keeps the result, or "
         "lower --num_units or the size of the vocabularies";
}

}  // namespace

MemoryNeed measure_memory(const Assignment& assignment, Device& device) {
  const BatchShape shape = assignment.largest_shape();
  Arena memory = Arena::measuring();
  ParameterStore store(assignment, memory);
  MemoryNeed need{.parameters = memory.used(),
                  .batch = round_up(assignment.packer.bytes(shape), kAlignment),
                  .slots = assignment.own().slots};

  DryStream stream;
  Interpreter interpreter(assignment, device, stream, false, store, memory.take_bytes(need.batch),
                          std::vector(need.slots, Arena::measuring()));
  for (const BatchLimits& fullest : fullest_batches(assignment.options.limits)) {
    interpreter.begin(assignment.packer.largest_shape(fullest));
    for (const Action& action : assignment.own().actions) {
      if (action.computes()) interpreter.compute(action);
      if (action.kind == Action::Kind::kStart) interpreter.tensors_of(action);
      need.slot = std::max(need.slot, interpreter.slot_bytes());
    }
  }
  need.slot = round_up(need.slot + need.slot / kSlackDivisor, kAlignment);
  return need;
}

Buffer allocate_memory(const MemoryNeed& need, Device& device) {
  try {
    return device.allocate(need.total());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(fmt::format(
        "{}. Training needs {:.1f} MB on this device: {:.1f} MB for weights, gradients and "
        "optimiser state, and {:.1f} MB for activations of the longest batch. {}",
        error.what(), megabytes(need.total()), megabytes(need.parameters),
        megabytes(need.total() - need.parameters), remedy(need)));
  }
}

}  // namespace baton::parallel
