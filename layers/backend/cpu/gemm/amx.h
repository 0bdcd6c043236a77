#pragma once

#ifdef __x86_64__

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

namespace baton::cpu {

/// Intel's matrix unit. While one of these lives, the calling thread has eight tiles of 16 rows of
/// 64 bytes. GCC's intrinsics take no template arguments and hide what memory they read.
class Amx {
 public:
  /// Whether the processor has the unit, and Linux lets this process use it from now on.
  static bool enable() {
    constexpr unsigned kTilesBf16AndInt8 = 1U << 24 | 1U << 22 | 1U << 25;
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    unsigned unused = 0;
    unsigned features = 0;
    return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
           (features & kTilesBf16AndInt8) == kTilesBf16AndInt8 &&
           syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  }

  Amx() {
    struct Shapes {
      std::array<std::uint8_t, 16> palette{1};
      std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
      std::array<std::uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Shapes kShapes;
    __asm__ volatile("ldtilecfg %0" : : "m"(kShapes) : "memory");
  }
  ~Amx() { __asm__ volatile("tilerelease" : : : "memory"); }
  Amx(const Amx&) = delete;
  Amx& operator=(const Amx&) = delete;

  template <int kTile>
  static void zero() {
    __asm__ volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }

  /// Reads 16 rows that follow one another.
  template <int kTile>
  static void load(const void* from) {
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm%c2"
                     :
                     : "r"(from), "r"(64L), "i"(kTile)
                     : "memory");
  }

  /// The same for rows that should not push others out of the first-level cache.
  template <int kTile>
  static void load_once(const void* from) {
    __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
                     :
                     : "r"(from), "r"(64L), "i"(kTile)
                     : "memory");
  }

  /// `stride` counts sums, which are 32 bits wide.
  template <int kTile>
  static void store(void* to, std::int64_t stride) {
    __asm__ volatile("tilestored %%tmm%c2, (%0,%1,1)"
                     :
                     : "r"(to), "r"(4 * stride), "i"(kTile)
                     : "memory");
  }

  /// sums[i][j] += left[i][k] right[k][j] over k. Each element of the operands is a pair of bf16
  /// numbers, and a product of two elements is their dot product.
  template <int kSums, int kLeft, int kRight>
  static void multiply() {
    __asm__ volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                     :
                     : "i"(kSums), "i"(kLeft), "i"(kRight));
  }

  /// The same where an element is four signed bytes, and the sums are integers.
  template <int kSums, int kLeft, int kRight>
  static void multiply_int8() {
    __asm__ volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                     :
                     : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

}  // namespace baton::cpu

#endif
