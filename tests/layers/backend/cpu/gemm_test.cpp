#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <vector>

#include "layers/backend/cpu/gemm/multipliers.h"
#include "tests/layers/harness/op_case.h"
#include "tests/layers/harness/soft_tiles.h"
#include "tests/layers/reference/matrix.h"

namespace baton::testing {
namespace {

/// A matrix whose rows start at odd places, with NaN all around them.
class Floats {
 public:
  Floats(std::int64_t rows, std::int64_t cols, const Fill& fill)
      : values_((rows + 1) * (cols + 3), NAN), rows_(rows), cols_(cols) {
    for (std::int64_t r = 0; r < rows; ++r) {
      for (std::int64_t c = 0; c < cols; ++c) {
        (*this)(r, c) = static_cast<float>(fill(r, c, noise_at(rows * 1000 + cols, r, c)));
      }
    }
  }

  float& operator()(std::int64_t row, std::int64_t col) {
    return values_[1 + row * (cols_ + 3) + col];
  }
  Tensor view() { return {&values_[1], DType::kF32, rows_, cols_, cols_ + 3}; }
  /// With the surroundings.
  Tensor whole() { return Tensor::dense(values_.data(), DType::kF32, 1, std::ssize(values_)); }
  bool same_bits(const Floats& other) const {
    return std::memcmp(values_.data(), other.values_.data(), values_.size() * sizeof(float)) == 0;
  }

 private:
  std::vector<float> values_;
  std::int64_t rows_;
  std::int64_t cols_;
};

double plain(std::int64_t /*row*/, std::int64_t /*col*/, double noise) {
  return noise;
}

double unset(std::int64_t /*row*/, std::int64_t /*col*/, double /*noise*/) {
  return NAN;
}

/// Baton's own methods, on any shape. The operations' tests see only those that are chosen.
class CpuGemm : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::map<std::string, cpu::Method> methods{{"soft_tiles", soft_tiles()}};
    for (const cpu::Multiplier& known : cpu::multipliers()) {
      methods[fmt::format("{}_dots", known.name)] = known.dots;
      methods[fmt::format("{}_vectors", known.name)] = known.vectors;
      methods[fmt::format("{}_tiles", known.name)] = known.tiles;
    }
    method_ = methods[GetParam()];
    if (!method_) GTEST_SKIP() << "this processor cannot run " << GetParam();
  }

  void multiply(const op::Gemm& product, int threads = 1) const {
    cpu_station(threads).device->bind();
    cpu::multiply(method_, product);
  }

  void check(std::int64_t m, std::int64_t n, std::int64_t k, bool ta, bool tb) const {
    Floats a(ta ? k : m, ta ? m : k, plain);
    Floats b(tb ? n : k, tb ? k : n, plain);
    const reference::Matrix exact = reference::times_transposed(reference::Matrix(a.view(), ta),
                                                                reference::Matrix(b.view(), !tb));
    for (const bool accumulate : {false, true}) {
      SCOPED_TRACE(fmt::format("{}x{}x{} {}{} {}", m, n, k, "NT"[ta], "NT"[tb], accumulate));
      Floats expected(m, n, accumulate ? plain : unset);
      Floats alone = expected;
      Floats shared = expected;
      exact.store(expected.view(), accumulate);
      multiply({a.view(), b.view(), alone.view(), ta, tb, accumulate});
      multiply({a.view(), b.view(), shared.view(), ta, tb, accumulate}, 3);
      // Operands of 16 bits, or of two pieces of 8, would be 10 times further out.
      EXPECT_EQ(difference(expected.whole(), alone.whole(), 5e-7, 0.25), "");
      EXPECT_TRUE(shared.same_bits(alone));
    }
  }

 private:
  cpu::Method method_;
};

INSTANTIATE_TEST_SUITE_P(On, CpuGemm,
                         ::testing::Values("avx2_dots", "avx2_vectors", "avx512_dots",
                                           "avx512_vectors", "amx_tiles", "soft_tiles"),
                         [](const auto& test) { return test.param; });

TEST_P(CpuGemm, IsAccurateAtEveryEdgeOnAnyNumberOfThreads) {
  for (int form = 0; form < 4; ++form) {
    const bool ta = form / 2 == 1;
    const bool tb = form % 2 == 1;
    if (GetParam().ends_with("dots") && (ta || !tb)) continue;
    for (std::int64_t rows = 1; rows <= 13; ++rows) check(rows, 29 + rows, 3 * rows, ta, tb);
    check(7, 301, 530, ta, tb);
    check(64, 64, 64, ta, tb);
    check(67, 139, 531, ta, tb);
    check(cpu::kMostBlockRows + 19, 65, 71, ta, tb);
  }
}

TEST_P(CpuGemm, KeepsEveryBitOfAnOperandAtAnyScale) {
  constexpr std::int64_t kSide = 80;
  Floats values(kSide, kSide, [](std::int64_t row, auto, double noise) {
    return noise / 3 * std::pow(10.0, row * 0.7 - 22);
  });
  Floats identity(kSide, kSide, [](auto row, auto col, auto) { return row == col ? 1 : 0; });
  Floats result(kSide, kSide, unset);
  multiply({values.view(), identity.view(), result.view(), false, true});
  EXPECT_TRUE(result.same_bits(values));
  multiply({identity.view(), values.view(), result.view(), false, true});
  EXPECT_TRUE(result.same_bits(
      Floats(kSide, kSide, [&](auto row, auto col, auto) { return values(col, row); })));
}

TEST_P(CpuGemm, CarriesAnOverflowToItsRowAndColumnOnly) {
  constexpr std::int64_t kSide = 70;
  for (const float bad : {HUGE_VALF, NAN, std::bit_cast<float>(0xffffffff)}) {
    Floats a(kSide, kSide, plain);
    Floats b = a;
    Floats c = a;
    a(5, 69) = bad;
    b(66, 3) = bad;
    multiply({a.view(), b.view(), c.view(), false, true});
    for (std::int64_t row = 0; row < kSide; ++row) {
      for (std::int64_t col = 0; col < kSide; ++col) {
        ASSERT_EQ(std::isfinite(c(row, col)), row != 5 && col != 66) << row << ", " << col;
      }
    }
  }
}

TEST(CpuKernels, AreChosenByName) {
  EXPECT_EQ(&cpu::multiplier_named(nullptr), &cpu::multipliers().front());
  EXPECT_EQ(&cpu::multiplier_named(""), &cpu::multipliers().front());
  const cpu::Multiplier& library = cpu::multiplier_named("onednn");
  EXPECT_FALSE(library.dots || library.vectors || library.tiles);
  EXPECT_THAT([] { cpu::multiplier_named("sse9"); },
              ::testing::ThrowsMessage<std::runtime_error>(
                  ::testing::ContainsRegex("BATON_CPU_KERNELS is 'sse9'.*onednn")));
}

}  // namespace
}  // namespace baton::testing
