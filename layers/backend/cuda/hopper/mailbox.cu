#include "layers/backend/cuda/hopper/mailbox.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda::hopper {
namespace {

/// The grid is a message's chunks, by messages, by batch tiles. Padding is zero in every slot.
__global__ void empty_mailbox(uint4* chunks, unsigned units) {
  const unsigned chunk = blockIdx.x * kThreads + threadIdx.x;
  const bool padding = chunk / kBatchTile * kChunk >= units;
  const unsigned word = padding ? 0 : kEmpty;
  await_inputs();
  for (int slot = 0; slot < (padding ? kMailboxSlots : 2); ++slot) {
    const unsigned message = (blockIdx.z * kMailboxSlots + slot) * gridDim.y + blockIdx.y;
    chunks[message * gridDim.x * kThreads + chunk] = {word, word, word, word};
  }
}

}  // namespace

unsigned* open_mailbox(const Queue& queue, const MailboxShape& shape) {
  const dim3 blocks(kBatchTile * shape.depth / kChunk / kThreads, shape.messages,
                    shape.batch_tiles);
  start(queue, empty_mailbox, {blocks, kThreads}, static_cast<uint4*>(queue.mailbox), shape.units);
  return static_cast<unsigned*>(queue.mailbox);
}

}  // namespace baton::cuda::hopper
