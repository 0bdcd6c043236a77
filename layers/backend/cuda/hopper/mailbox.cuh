#pragma once

// How the blocks of a team hand numbers to each other, with no barrier and no flag. A word is its
// own signal: the reader asks the L2 cache for it until it is no longer kEmpty, which `pack` cannot
// produce. That takes about half the time of a barrier and a load.
//
// Each turn of a loop has a slot of a ring. Posting a word also empties that word two turns ahead,
// in the slot of two turns ago. A kernel must therefore see to it that
//   - what a thread posts in a turn depends on every reader's having read the turn before last;
//   - every thread calls `settle_mail` once in each turn, so that an emptied word is seen first.

#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/hopper/tile.cuh"

namespace baton::cuda::hopper {

/// The sentences that a team takes through the positions together.
inline constexpr int kSlab = 32;
inline constexpr unsigned kEmpty = 0xffffffffU;

BATON_DEVICE bool is_empty(unsigned word) {
  return word == kEmpty;
}

BATON_DEVICE bool is_empty(const uint4& words) {
  return max(max(words.x, words.y), max(words.z, words.w)) == kEmpty;
}

inline constexpr int kSlots = 4;

/// Where a pair of units lies in a sheet [kSlab, depth], which is ordered by chunk and then by
/// sentence.
BATON_DEVICE unsigned place_of(unsigned sentence, unsigned unit) {
  return (unit / kChunk * kSlab + sentence) * 4 + unit % kChunk / 2;
}

/// One slab's ring. A slot is kSheets sheets, whose columns beyond the model's units hold zeros.
/// The sizes are fixed so that addresses cost few instructions: with two warps to a scheduler, each
/// instruction shows in the time.
template <int kDepth, int kSheets>
class Mailbox {
 public:
  static constexpr int kSheetWords = kSlab * kDepth / 2;
  static constexpr int kWords = kSlots * kSheets * kSheetWords;

  BATON_DEVICE Mailbox(unsigned* all, int slab) : words_(all + slab * kWords) {}

  BATON_DEVICE void post(int turn, int sheet, unsigned place, unsigned word) const {
    store_relaxed(address(turn, sheet, place), word);
    store_relaxed(address(turn + 2, sheet, place), kEmpty);
  }

  BATON_DEVICE void post(int turn, int sheet, unsigned place, const uint4& chunk) const {
    store_relaxed(address(turn, sheet, place), chunk);
    store_relaxed(address(turn + 2, sheet, place), uint4{kEmpty, kEmpty, kEmpty, kEmpty});
  }

  /// Asks for the words at one place in N sheets that follow each other.
  template <int N>
  BATON_DEVICE void ask(unsigned (&to)[N], int turn, int sheet, unsigned place) const {
#pragma unroll
    for (int i = 0; i < N; ++i) load_relaxed(to[i], address(turn, sheet + i, place));
  }

  /// Asks again until they have all come, and returns the sum of their pairs.
  template <typename T, int N>
  BATON_DEVICE Floats<2> await_sum(unsigned (&asked)[N], int turn, int sheet,
                                   unsigned place) const {
    for (int polls = 0; any_empty<N>(asked); ++polls) {
      if (polls == kMostPolls) __trap();
      ask(asked, turn, sheet, place);
    }
    Floats<2> sum = unpack<T>(asked[0]);
#pragma unroll
    for (int i = 1; i < N; ++i) sum += unpack<T>(asked[i]);
    return sum;
  }

  template <typename T, int N>
  BATON_DEVICE Floats<2> collect_sum(int turn, int sheet, unsigned place) const {
    unsigned asked[N];
    ask(asked, turn, sheet, place);
    return await_sum<T>(asked, turn, sheet, place);
  }

  /// Brings a whole sheet into shared memory, for products.
  BATON_DEVICE void collect_sheet(Tile<kSlab, kDepth>& to, int turn, int sheet) const {
    constexpr int kCount = kDepth / kChunk / (kThreads / kWarp);
    constexpr int kGroups = 4;  // Which are asked for again separately.
    constexpr int kEach = kCount / kGroups;
    const unsigned* const from = address(turn, sheet, 4 * threadIdx.x);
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
    publish_tiles();
  }

 private:
  /// Seconds' worth. Only a fault can take this long, and an error is better than a hang.
  static constexpr int kMostPolls = 1 << 25;

  template <int N, typename Word>
  static BATON_DEVICE bool any_empty(const Word* words) {
    bool empty = false;
#pragma unroll
    for (int i = 0; i < N; ++i) empty |= is_empty(words[i]);
    return empty;
  }

  BATON_DEVICE unsigned* address(unsigned turn, int sheet, unsigned place) const {
    return words_ + (turn % kSlots * (kSheets * kSheetWords) + place) + sheet * kSheetWords;
  }

  unsigned* words_;
};

/// It costs least straight after posting, when the others' words are still on their way.
BATON_DEVICE void settle_mail() {
  fence_device();
}

struct MailShape {
  std::int64_t slabs;
  int sheets;
  int depth;
  std::int64_t units;

  bool fits() const {
    return static_cast<std::size_t>(slabs) * kSlots * sheets * kSlab * depth * 2 <= kMailboxBytes;
  }
};

/// Queues the emptying of the stream's mailbox for its first two turns, and returns it.
unsigned* open_mailbox(const Queue& queue, const MailShape& shape);

}  // namespace baton::cuda::hopper
