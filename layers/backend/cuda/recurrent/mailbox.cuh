#pragma once

// How the CTAs of a group exchange activations through the L2 cache, with no barrier and no flag.
//
// A message is a 16-bit matrix [kBatchTile, units], to which many CTAs each write some words. A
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

#include "layers/backend/cuda/recurrent/mma.cuh"

namespace baton::cuda::recurrent {

inline constexpr unsigned kEmpty = 0xffffffffU;
/// Several seconds of polling. Only a fault can take this long, and an error is better than a hang.
inline constexpr int kMostPolls = 1 << 25;

/// Whole warps poll together. The compiler then knows that they never diverge, and keeps addresses
/// and descriptors in uniform registers.
BATON_DEVICE bool keeps_polling(bool missing, int polls) {
  if (!__any_sync(kAllLanes, missing)) return false;
  if (polls == kMostPolls) __trap();
  return true;
}

BATON_DEVICE bool is_empty(const uint4& words) {
  return max(max(words.x, words.y), max(words.z, words.w)) == kEmpty;
}

/// The word that holds a pair of units in a message, which is ordered by chunk and then by
/// sentence.
BATON_DEVICE unsigned word_offset(unsigned sentence, unsigned unit) {
  return (unit / kChunk * kBatchTile + sentence) * 4 + unit % kChunk / 2;
}

inline constexpr unsigned kBlockWords = kOperandBytes / sizeof(unsigned);

/// The words at one offset in N consecutive messages, or in the first few, on their way to a
/// thread.
template <int N>
class Shares {
 public:
  Shares() = default;
  BATON_DEVICE Shares(const unsigned* first, unsigned stride, int count)
      : first_(first), stride_(stride), count_(count) {
    request();
  }

  /// Polls until they have all arrived. The whole warp calls it.
  BATON_DEVICE const Words<N>& await() {
    for (int polls = 0; keeps_polling(any_empty(), polls); ++polls) request();
    return words_;
  }

  template <typename T>
  BATON_DEVICE Pair await_sum() {
    await();
    Pair sum = unpack<T>(words_[0]);
#pragma unroll
    for (int i = 1; i < N; ++i) sum += unpack<T>(words_[i]);
    return sum;
  }

 private:
  BATON_DEVICE void request() {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count_) load_relaxed(words_[i], first_ + i * stride_);
    }
  }

  BATON_DEVICE bool any_empty() const {
    unsigned largest = words_[0];
#pragma unroll
    for (int i = 1; i < N; ++i) largest = max(largest, words_[i]);
    return largest == kEmpty;
  }

  const unsigned* first_ = nullptr;
  unsigned stride_ = 0;
  int count_ = 0;
  Words<N> words_;
};

/// The messages of one batch tile, each with its slots side by side. Their columns beyond the
/// model's units hold zeros.
struct Mailbox {
  unsigned* words;  // Of all tiles.
  unsigned first_word;
  unsigned slot_words;

  BATON_DEVICE unsigned* address(unsigned iteration, unsigned message, unsigned offset) const {
    return words + (first_word + iteration % kMailboxSlots * slot_words + offset) +
           message * kMailboxSlots * slot_words;
  }

  BATON_DEVICE void post(int iteration, int message, unsigned offset, unsigned word) const {
    store_relaxed(address(iteration, message, offset), word);
    store_relaxed(address(iteration + 2, message, offset), kEmpty);
  }

  BATON_DEVICE void post(int iteration, int message, unsigned offset, const uint4& chunk) const {
    store_relaxed(address(iteration, message, offset), chunk);
    store_relaxed(address(iteration + 2, message, offset), uint4{kEmpty, kEmpty, kEmpty, kEmpty});
  }

  template <int N>
  BATON_DEVICE Shares<N> request(int iteration, int message, unsigned offset, int count = N) const {
    return {address(iteration, message, offset), kMailboxSlots * slot_words, count};
  }
};

/// One k-block of a message, on its way through a whole CTA's registers to become the operand of a
/// GEMM. A thread has a chunk at the same place in each panel.
template <typename Form>
class MessageBlock {
 public:
  /// Starts the loads, so that other work can hide them. Lanes without a sentence read the last
  /// one.
  BATON_DEVICE void request(const Mailbox& mailbox, int iteration, int message, int k_block,
                            int sentences) {
    const unsigned sentence = min(threadIdx.x % kWarp, sentences - 1U);
    from_ =
        mailbox.address(iteration, message, word_offset(sentence, threadIdx.x / kWarp * kChunk)) +
        k_block * kBlockWords;
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) load(panel);
  }

  /// Polls for what has not arrived, and stores it all. The operand must have been read by then.
  BATON_DEVICE void deliver(Operand& operand) {
    for (int polls = 0;; ++polls) {
      bool missing[kPanels / 2];  // Two panels are polled together.
      bool any = false;
#pragma unroll
      for (int i = 0; i < kPanels / 2; ++i) {
        missing[i] = is_empty(chunks_[2 * i]) | is_empty(chunks_[2 * i + 1]);
        any |= missing[i];
      }
      if (!keeps_polling(any, polls)) break;
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        if (missing[panel / 2]) load(panel);
      }
    }
    uint4* const to = &operand.chunk(threadIdx.x % kWarp, threadIdx.x / kWarp);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) to[panel * kThreads] = chunks_[panel];
    Form::Mma::publish();
  }

 private:
  static constexpr int kPanels = Form::kHalves * kHalfDepth / 64;

  BATON_DEVICE void load(int panel) {
    load_relaxed(chunks_[panel], from_ + panel * 4 * kThreads);
  }

  const unsigned* from_;
  uint4 chunks_[kPanels];
};

/// It costs least straight after posting, when the others' words are still on their way.
BATON_DEVICE void fence_mailbox() {
  fence_device();
}

/// Launches a kernel that clears the stream's mailbox for two iterations.
void open_mailbox(const Queue& queue, const Layout& layout, int units);

}  // namespace baton::cuda::recurrent
