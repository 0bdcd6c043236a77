#include "layers/backend/cpu/kernels/convert.h"

#include <bit>

#include "layers/backend/cpu/kernels/vector_math.h"

namespace baton::cpu {
namespace {

constexpr std::uint32_t kMagnitude = 0x7fffffff;
constexpr std::uint32_t kInfiniteBits = 0x7f800000;
/// The difference between the exponent biases of fp32 and fp16, in fp32's exponent field.
constexpr std::uint32_t kRebias = (127 - 15) << 23;

std::uint32_t bits_of(float value) {
  return std::bit_cast<std::uint32_t>(value);
}

float float_of(std::uint32_t bits) {
  return std::bit_cast<float>(bits);
}

/// Drops the low `count` bits, rounding ties to even.
std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

std::uint32_t to_bf16(float value) {
  const std::uint32_t bits = bits_of(value);
  return (bits & kMagnitude) > kInfiniteBits ? 0x7fc0 : round_off(bits, 16);
}

std::uint32_t to_fp16(float value) {
  const std::uint32_t magnitude = bits_of(value) & kMagnitude;
  // Adding a half leaves 2^-24 as the last place, which is the step of fp16's denormals.
  const std::uint32_t denormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
  std::uint32_t half = round_off(magnitude - kRebias, 13);
  half = magnitude < bits_of(0x1p-14F) ? denormal : half;
  half = magnitude >= bits_of(0x1p16F) ? 0x7c00 : half;
  half = magnitude > kInfiniteBits ? 0x7e00 : half;
  return half | (bits_of(value) >> 16 & 0x8000);
}

float from_fp16(std::uint32_t half) {
  const std::uint32_t magnitude = half & 0x7fff;
  const float denormal = static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F;
  std::uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * kRebias : kRebias);
  bits = magnitude < 0x400 ? bits_of(denormal) : bits;
  return float_of(bits | (half & 0x8000) << 16);
}

}  // namespace

BATON_VECTORISED void widen(const std::uint16_t* from, DType type, float* to, std::int64_t count) {
  if (type == DType::kBF16) {
    generate(to, count, [=](std::int64_t i) { return float_of(std::uint32_t{from[i]} << 16); });
  } else {
    generate(to, count, [=](std::int64_t i) { return from_fp16(from[i]); });
  }
}

BATON_VECTORISED void narrow(const float* from, std::uint16_t* to, DType type, std::int64_t count) {
  if (type == DType::kBF16) {
    generate(to, count, [=](std::int64_t i) { return to_bf16(from[i]); });
  } else {
    generate(to, count, [=](std::int64_t i) { return to_fp16(from[i]); });
  }
}

}  // namespace baton::cpu
