#include "layers/backend/cpu/runtime/threads.h"

#include <omp.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace baton::cpu {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // Results, and operands.
std::uint64_t float_mode() {
  return _mm_getcsr();
}
void set_float_mode(std::uint64_t mode) {
  _mm_setcsr(static_cast<unsigned>(mode));
}
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1U << 24;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_mode() {
  return 0;
}
void set_float_mode(std::uint64_t /*mode*/) {}
#endif

/// Waking the other threads takes about as long as adding this many numbers.
constexpr std::int64_t kSmallestSharedCost = 1 << 15;
/// Neighbouring sentences have like lengths, so each thread takes several runs of indices.
constexpr std::int64_t kRunsPerThread = 4;
/// Calls this long go to whichever thread is free, so that a slow core holds nobody up.
constexpr std::int64_t kSmallestClaimedCost = 1 << 17;

}  // namespace

FlushDenormals::FlushDenormals() : saved_(float_mode()) {
  set_float_mode(saved_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  set_float_mode(saved_);
}

void share_out(std::int64_t count, std::int64_t cost, const void* body,
               void (*call)(const void* body, std::int64_t index)) {
  const int threads = omp_get_max_threads();
  if (threads == 1 || count < 2 || count * cost < kSmallestSharedCost) {
    for (std::int64_t index = 0; index < count; ++index) call(body, index);
    return;
  }
#pragma omp parallel
  {
    const FlushDenormals flush;
    // NOLINTNEXTLINE(bugprone-branch-clone): the schedules differ.
    if (cost >= kSmallestClaimedCost && count > threads) {
#pragma omp for schedule(dynamic) nowait
      for (std::int64_t index = 0; index < count; ++index) call(body, index);
    } else {
#pragma omp for schedule(static, ceil_div(count, kRunsPerThread* threads)) nowait
      for (std::int64_t index = 0; index < count; ++index) call(body, index);
    }
  }
}

}  // namespace baton::cpu
