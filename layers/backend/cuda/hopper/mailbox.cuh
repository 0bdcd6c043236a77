#pragma once

// How the CTAs of a group exchange activations through the L2 cache, with no barrier and no flag.
//
// A message is a 16-bit matrix [kBatchTile, depth], to which many CTAs each write some words. A
// word that has not arrived holds kEmpty, which `pack` cannot produce. So the reader polls the data
// itself, which takes about half the time of a barrier followed by a load.
//
// Each iteration of a kernel's loop uses one of four slots, in rotation. In iteration i:
//
//     slot (mod 4)    i + 2 (= i - 2)        i + 3 (= i - 1)        i                 i + 1
//                  +---------------------+---------------------+----------------+----------------+
//     one word     | old value -> kEmpty | the previous value  | kEmpty -> new  |     kEmpty     |
//                  +---------------------+---------------------+----------------+----------------+
//                    `post` clears it      a slow reader may     `post` writes    a fast reader
//                    for iteration i + 2   still be loading it   it               may poll it now
//
//     writer:   post(i): st.relaxed slot[i] = value         reader:   do ld.relaxed slot[i]
//                        st.relaxed slot[i + 2] = kEmpty              while a word is kEmpty
//               fence_mailbox()
//
// `open_mailbox` clears the slots of iterations 0 and 1. A kernel has two duties:
//   - Nothing is cleared too early: what a thread posts in iteration i must depend on every
//     reader's having finished with iteration i - 2. An LSTM's recurrence gives that.
//   - Nothing stale is read: every thread calls `fence_mailbox` once in each iteration, so that a
//     reader who has seen a later value from it also sees the slot that it cleared.

#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/hopper/tile.cuh"

namespace baton::cuda::hopper {

using namespace gpu::persistent;

inline constexpr unsigned kEmpty = 0xffffffffU;

BATON_DEVICE bool is_empty(unsigned word) {
  return word == kEmpty;
}

BATON_DEVICE bool is_empty(const uint4& words) {
  return max(max(words.x, words.y), max(words.z, words.w)) == kEmpty;
}

/// The word that holds a pair of units in a message [kBatchTile, depth], which is ordered by chunk
/// and then by sentence.
BATON_DEVICE unsigned word_offset(unsigned sentence, unsigned unit) {
  return (unit / kChunk * kBatchTile + sentence) * 4 + unit % kChunk / 2;
}

/// The slots of one batch tile. A slot is kMessages messages, whose columns beyond the model's
/// units hold zeros. The sizes are fixed so that addresses cost few instructions: with two warps to
/// a scheduler, each instruction shows in the time.
template <int kDepth, int kMessages>
class Mailbox {
 public:
  static constexpr int kMessageWords = kBatchTile * kDepth / 2;
  static constexpr int kWords = kMailboxSlots * kMessages * kMessageWords;

  BATON_DEVICE Mailbox(unsigned* all, int tile) : words_(all + tile * kWords) {}

  BATON_DEVICE void post(int iteration, int message, unsigned offset, unsigned word) const {
    store_relaxed(address(iteration, message, offset), word);
    store_relaxed(address(iteration + 2, message, offset), kEmpty);
  }

  BATON_DEVICE void post(int iteration, int message, unsigned offset, const uint4& chunk) const {
    store_relaxed(address(iteration, message, offset), chunk);
    store_relaxed(address(iteration + 2, message, offset), uint4{kEmpty, kEmpty, kEmpty, kEmpty});
  }

  /// Issues the loads of the word at one offset in N consecutive messages.
  template <int N>
  BATON_DEVICE void request(unsigned (&to)[N], int iteration, int message, unsigned offset) const {
#pragma unroll
    for (int i = 0; i < N; ++i) load_relaxed(to[i], address(iteration, message + i, offset));
  }

  /// Polls until they have all arrived, and returns the sum of their pairs.
  template <typename T, int N>
  BATON_DEVICE Floats<2> await_sum(unsigned (&requested)[N], int iteration, int message,
                                   unsigned offset) const {
    for (int polls = 0; any_empty<N>(requested); ++polls) {
      if (polls == kMostPolls) __trap();
      request(requested, iteration, message, offset);
    }
    Floats<2> sum = unpack<T>(requested[0]);
#pragma unroll
    for (int i = 1; i < N; ++i) sum += unpack<T>(requested[i]);
    return sum;
  }

  template <typename T, int N>
  BATON_DEVICE Floats<2> receive_sum(int iteration, int message, unsigned offset) const {
    unsigned requested[N];
    request(requested, iteration, message, offset);
    return await_sum<T>(requested, iteration, message, offset);
  }

  /// Polls for a whole message, and puts it into shared memory as a wgmma operand.
  BATON_DEVICE void receive_message(Tile<kBatchTile, kDepth>& to, int iteration,
                                    int message) const {
    constexpr int kCount = kDepth / kChunk / (kThreads / kWarp);
    constexpr int kGroups = 4;  // Of chunks, each polled separately.
    constexpr int kEach = kCount / kGroups;
    const unsigned* const from = address(iteration, message, 4 * threadIdx.x);
    uint4 chunks[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) load_relaxed(chunks[i], from + i * 4 * kThreads);
    for (int polls = 0;; ++polls) {
      bool missing[kGroups];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        missing[group] = any_empty<kEach>(chunks + group * kEach);
      }
      if (!(missing[0] | missing[1] | missing[2] | missing[3])) break;
      if (polls == kMostPolls) __trap();
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (missing[i / kEach]) load_relaxed(chunks[i], from + i * 4 * kThreads);
      }
    }
    // Each of a thread's chunks has the same place in the next panel.
    uint4* const first = &to.chunk(threadIdx.x % kWarp, threadIdx.x / kWarp);
#pragma unroll
    for (int i = 0; i < kCount; ++i) first[i * kThreads] = chunks[i];
    sync_for_wgmma();
  }

 private:
  /// Several seconds of polling. Only a fault can take this long, and an error is better than a
  /// hang.
  static constexpr int kMostPolls = 1 << 25;

  template <int N, typename Word>
  static BATON_DEVICE bool any_empty(const Word* words) {
    bool empty = false;
#pragma unroll
    for (int i = 0; i < N; ++i) empty |= is_empty(words[i]);
    return empty;
  }

  BATON_DEVICE unsigned* address(unsigned iteration, int message, unsigned offset) const {
    return words_ + (iteration % kMailboxSlots * (kMessages * kMessageWords) + offset) +
           message * kMessageWords;
  }

  unsigned* words_;
};

/// It costs least straight after posting, when the others' words are still on their way.
BATON_DEVICE void fence_mailbox() {
  fence_device();
}

/// Launches a kernel that clears the stream's mailbox for two iterations, and returns its words.
unsigned* open_mailbox(const Queue& queue, const MailboxShape& shape);

}  // namespace baton::cuda::hopper
