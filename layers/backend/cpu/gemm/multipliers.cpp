#include "layers/backend/cpu/gemm/multipliers.h"

#include <fmt/format.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "layers/backend/cpu/gemm/amx.h"
#include "layers/backend/cpu/gemm/blocks.h"
#include "layers/backend/cpu/gemm/dot_kernel.h"
#include "layers/backend/cpu/gemm/tile_kernel.h"
#include "layers/backend/cpu/gemm/vector_kernel.h"

namespace baton::cpu {
namespace {

#ifdef __x86_64__
// Each of these compiles a way to multiply, with all that it calls, for one instruction set.

struct Avx2 {
  template <typename Way>
  __attribute__((flatten, target("avx2,fma"))) static void run(const View& a, const View& b,
                                                               Patch c, float* scratch) {
    Way::multiply(a, b, c, scratch);
  }
};

struct Avx512 {
  template <typename Way>
  __attribute__((flatten, target("avx512f,fma"))) static void run(const View& a, const View& b,
                                                                  Patch c, float* scratch) {
    Way::multiply(a, b, c, scratch);
  }
};

struct Avx512AndAmx {
  template <typename Way>
  static void run(const View& a, const View& b, Patch c, float* scratch) {
    const Amx tiles;
    Avx512::run<Way>(a, b, c, scratch);
  }
};

template <typename Target, typename Way>
Method method() {
  return {Target::template run<Way>, Way::kRows, Way::kCols};
}

/// VNNI on 256-bit vectors, which Clang 14 cannot ask for by name.
bool has_avx_vnni() {
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & 1U << 4) != 0;
}

#endif

std::vector<Multiplier> find_multipliers() {
  std::vector<Multiplier> found;
#ifdef __x86_64__
  // The heights are as many rows of sums as leave registers for the operands.
  if (__builtin_cpu_supports("avx512f")) {
    const Method dots = method<Avx512, DotKernel<16, 6>>();
    const Method vectors = method<Avx512, PackedBlocks<VectorKernel<16, 12>>>();
    const Method tiles = method<Avx512AndAmx, PackedBlocks<TileKernel<Amx>>>();
    const bool vnni = __builtin_cpu_supports("avx512vnni");
    if (vnni && Amx::enable()) {
      found.push_back({"amx", dots, vectors, tiles, {int8::sum_by_amx, true}});
    }
    found.push_back(
        {"avx512", dots, vectors, {}, {vnni ? int8::sum_by_avx512_vnni : int8::sum_by_avx2}});
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const Method dots = method<Avx2, DotKernel<8, 3>>();
    const Method vectors = method<Avx2, PackedBlocks<VectorKernel<8, 6>>>();
    if (has_avx_vnni()) found.push_back({"avxvnni", dots, vectors, {}, {int8::sum_by_avx_vnni}});
    found.push_back({"avx2", dots, vectors, {}, {int8::sum_by_avx2}});
  }
#endif
  found.push_back({"onednn"});
  return found;
}

}  // namespace

const std::vector<Multiplier>& multipliers() {
  static const std::vector<Multiplier> found = find_multipliers();
  return found;
}

const Multiplier& multiplier_named(const char* wanted) {
  if (wanted == nullptr || *wanted == '\0') return multipliers().front();
  std::string names;
  for (const Multiplier& multiplier : multipliers()) {
    if (multiplier.name == wanted) return multiplier;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", multiplier.name);
  }
  throw std::runtime_error(
      fmt::format("BATON_CPU_KERNELS is '{}', but this processor can run only: {}", wanted, names));
}

const Multiplier& chosen_multiplier() {
  static const Multiplier& chosen = multiplier_named(std::getenv("BATON_CPU_KERNELS"));
  return chosen;
}

}  // namespace baton::cpu
