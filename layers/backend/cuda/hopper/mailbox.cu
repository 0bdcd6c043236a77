#include "layers/backend/cuda/hopper/mailbox.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda::hopper {
namespace {

/// The grid is the chunks of a sheet, by sheets, by slabs.
__global__ void empty_mailbox(uint4* chunks, unsigned units) {
  const unsigned chunk = blockIdx.x * kThreads + threadIdx.x;
  const bool padding = chunk / kSlab * kChunk >= units;
  const unsigned word = padding ? 0 : kEmpty;
  await_inputs();
  for (int slot = 0; slot < (padding ? kSlots : 2); ++slot) {
    const unsigned sheet = (blockIdx.z * kSlots + slot) * gridDim.y + blockIdx.y;
    chunks[sheet * gridDim.x * kThreads + chunk] = {word, word, word, word};
  }
}

}  // namespace

unsigned* open_mailbox(const Queue& queue, const MailShape& shape) {
  const dim3 blocks(kSlab * shape.depth / kChunk / kThreads, shape.sheets, shape.slabs);
  start(queue, empty_mailbox, {blocks, kThreads}, static_cast<uint4*>(queue.mailbox), shape.units);
  return static_cast<unsigned*>(queue.mailbox);
}

}  // namespace baton::cuda::hopper
