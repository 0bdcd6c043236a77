#include "layers/backend/cuda/kernels/launch.cuh"
#include "layers/backend/cuda/recurrent/mailbox.cuh"

namespace baton::cuda::recurrent {
namespace {

/// The grid is a message's panels, by the messages of all batch tiles.
__global__ void __launch_bounds__(kThreads)
    empty_mailbox(uint4* chunks, int slot_panels, int units) {
  const bool padding = blockIdx.x * 64 >= units;
  const unsigned word = padding ? 0 : kEmpty;
  await_inputs();
  for (int slot = 0; slot < (padding ? kMailboxSlots : 2); ++slot) {
    const unsigned panel = (blockIdx.y * kMailboxSlots + slot) * slot_panels + blockIdx.x;
    chunks[panel * kThreads + threadIdx.x] = {word, word, word, word};
  }
}

}  // namespace

void open_mailbox(const Queue& queue, const Layout& layout, int units) {
  const dim3 blocks(layout.depth / 64, layout.groups * layout.tiles * layout.messages);
  start(queue, empty_mailbox, {blocks, kThreads}, static_cast<uint4*>(queue.mailbox),
        layout.k_blocks * kBlockDepth / 64, units);
}

}  // namespace baton::cuda::recurrent
