#include "layers/backend/int8.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "layers/backend/cpu/gemm/multipliers.h"
#include "layers/backend/cpu/int8/packed_weights.h"
#include "layers/backend/devices.h"

namespace baton::testing {
namespace {

using cpu::int8::PackedWeights;

/// A matrix with a column of NaN after each row.
struct Padded {
  Padded(std::int64_t rows, std::int64_t cols) : values(rows * (cols + 1), NAN) {
    tensor = {values.data(), DType::kF32, rows, cols, cols + 1};
    std::mt19937 random(rows * 1000 + cols);
    fill([&](auto, auto) { return std::uniform_real_distribution<float>(-1, 1)(random); });
  }
  Padded(const Padded&) = delete;
  Padded& operator=(const Padded&) = delete;

  float& at(std::int64_t row, std::int64_t col) { return values[row * tensor.stride + col]; }
  void fill(const auto& value) {
    for (std::int64_t row = 0; row < tensor.rows; ++row) {
      for (std::int64_t col = 0; col < tensor.cols; ++col) at(row, col) = value(row, col);
    }
  }

  /// Fills it with numbers that int8 holds exactly: each `segment` of a row is whole multiples of a
  /// power of two, and the largest of them is 127.
  void make_exact(std::int64_t segment) {
    fill([&](std::int64_t row, std::int64_t col) {
      const float level = col % segment == 0 ? 127 : std::round(127 * at(row, col));
      return std::ldexp(level, -static_cast<int>((row + 2 * (col / segment)) % 5));
    });
  }

  std::vector<float> values;
  Tensor tensor;
};

double dot(Padded& a, std::int64_t row, Padded& b, std::int64_t output, std::int64_t first = 0) {
  double sum = 0;
  for (std::int64_t k = 0; k < a.tensor.cols; ++k)
    sum += 1.0 * a.at(row, k) * b.at(output, first + k);
  return sum;
}

class Int8Products : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const auto found =
        std::ranges::find(cpu::multipliers(), std::string_view(GetParam()), &cpu::Multiplier::name);
    if (found == cpu::multipliers().end()) GTEST_SKIP() << "this processor cannot run it";
    kernel_ = found->int8;
    make_cpu_device(1)->bind();
  }

  /// Multiplies by the segments from `first` on.
  void check(std::int64_t rows, std::int64_t outputs, std::int64_t segment, std::int64_t segments,
             std::int64_t first, bool accumulate) const {
    Padded weights(outputs, segments * segment);
    Padded a(rows, (segments - first) * segment);
    Padded c(rows, outputs);
    Padded before(rows, outputs);
    weights.make_exact(weights.tensor.cols);
    a.make_exact(segment);
    const PackedWeights packed(weights.tensor, segment);
    const op::Gemm product{.a = a.tensor,
                           .b = weights.tensor.slice_cols(first * segment, a.tensor.cols),
                           .c = c.tensor,
                           .transpose_b = true,
                           .accumulate = accumulate};
    ASSERT_TRUE(packed.serves(product));
    packed.multiply(kernel_, product);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t col = 0; col < outputs; ++col) {
        // Sums below 2^20 are rounded to a few sixteenths. A wrong level is off by much more.
        ASSERT_NEAR(
            c.at(row, col),
            dot(a, row, weights, col, first * segment) + (accumulate ? before.at(row, col) : 0),
            0.125)
            << rows << " x " << outputs << " x " << segment << " at " << row << ", " << col;
      }
      ASSERT_TRUE(std::isnan(c.at(row, outputs)));
    }
  }

  cpu::int8::Kernel kernel_;
};

TEST_P(Int8Products, AreRightForEveryNumberOfRows) {
  for (std::int64_t rows = 1; rows <= 35; ++rows) check(rows, 33, 67, 1, 0, false);
  check(401, 17, 5, 2, 0, true);
}

TEST_P(Int8Products, AreRightForAnySegmentsAndOutputs) {
  for (const std::int64_t segment : {1, 24, 64, 130}) {
    check(19, 64, segment, 3, 0, false);
    check(3, 15, segment, 3, 1, true);
  }
  check(5, 300, 8, 3, 2, false);
}

TEST_P(Int8Products, DoNotSaturate) {
  constexpr std::int64_t kDepth = 1024;
  Padded weights(2, kDepth);
  Padded a(4, kDepth);
  Padded c(4, 2);
  const auto extreme = [](std::int64_t row, std::int64_t) { return row % 2 == 0 ? 127.F : -127.F; };
  weights.fill(extreme);
  a.fill(extreme);
  PackedWeights(weights.tensor, kDepth)
      .multiply(kernel_, {a.tensor, weights.tensor, c.tensor, false, true});
  for (const int row : {0, 1, 2, 3}) {
    for (const int col : {0, 1}) EXPECT_EQ(c.at(row, col), dot(a, row, weights, col));
  }
}

TEST_P(Int8Products, KeepZerosAndOverflowsToTheirRows) {
  Padded weights(40, 70);
  Padded a(5, 70);
  Padded c(5, 40);
  for (std::int64_t k = 0; k < 70; ++k) a.at(0, k) = 0;
  a.at(1, 69) = NAN;
  a.at(2, 3) = -INFINITY;
  PackedWeights(weights.tensor, 70)
      .multiply(kernel_, {a.tensor, weights.tensor, c.tensor, false, true});
  for (std::int64_t col = 0; col < 40; ++col) {
    EXPECT_EQ(c.at(0, col), 0);
    EXPECT_FALSE(std::isfinite(c.at(1, col)) || std::isfinite(c.at(2, col)));
    EXPECT_NEAR(c.at(3, col), dot(a, 3, weights, col), 0.1);
  }
}

TEST_P(Int8Products, DependOnNeitherKernelNorThreadsNorOtherRows) {
  Padded weights(1100, 256);
  Padded a(40, 256);
  Padded together(40, 1100);
  Padded alone(40, 1100);
  const PackedWeights packed(weights.tensor, 128);
  for (std::int64_t row = 0; row < 40; row += 13) {
    packed.multiply(cpu::multiplier_named("avx2").int8,
                    {a.tensor.slice_rows(row, 1), weights.tensor, alone.tensor.slice_rows(row, 1),
                     false, true});
  }
  make_cpu_device(2)->bind();
  packed.multiply(kernel_, {a.tensor, weights.tensor, together.tensor, false, true});
  for (std::int64_t row = 0; row < 40; row += 13) {
    EXPECT_TRUE(std::equal(&alone.at(row, 0), &alone.at(row, 1100), &together.at(row, 0))) << row;
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Int8Products,
                         ::testing::Values("amx", "avx512", "avxvnni", "avx2"),
                         [](const auto& test) { return std::string(test.param); });

TEST(Int8, RoundsToTheNearestLevel) {
  std::vector<std::int8_t> levels(5);
  EXPECT_EQ(quantize(std::vector<float>{-254, 0.9F, 1.1F, -3.1F, 253.5F}, levels.data()), 2);
  EXPECT_THAT(levels, ::testing::ElementsAre(-127, 0, 1, -2, 127));
  EXPECT_EQ(quantize(std::vector<float>(5), levels.data()), 0);
  EXPECT_THAT(levels, ::testing::Each(0));
}

TEST(Int8, TakesOverProductsWithWholeSegmentsWhileItsCopyLives) {
  if (!cpu::chosen_multiplier().int8) GTEST_SKIP() << "there is no int8 kernel";
  const auto device = make_cpu_device(1);
  const auto stream = device->make_stream(Priority::kLow);
  Padded weights(8, 12);
  weights.fill([](auto, auto) { return 1.F; });
  auto copy = multiply_in_int8(*device, weights.tensor, 4);
  // From now on, a result shows which of the two was read.
  weights.fill([](auto, auto) { return 2.F; });
  const auto weight_seen = [&](const Tensor& b, bool transposed = true) {
    Padded a(1, transposed ? b.cols : b.rows);
    Padded c(1, transposed ? b.rows : b.cols);
    a.fill([](auto, auto) { return 1.F; });
    stream->run(op::Gemm{a.tensor, b, c.tensor, false, transposed});
    return std::round(c.at(0, 0) / static_cast<float>(a.tensor.cols));
  };
  EXPECT_EQ(weight_seen(weights.tensor), 1);
  EXPECT_EQ(weight_seen(weights.tensor.slice_cols(4, 8)), 1);
  EXPECT_EQ(weight_seen(weights.tensor.slice_cols(2, 4)), 2);
  EXPECT_EQ(weight_seen(weights.tensor.slice_cols(4, 6)), 2);
  EXPECT_EQ(weight_seen(weights.tensor.slice_rows(1, 7)), 2);
  EXPECT_EQ(weight_seen(weights.tensor, false), 2);
  copy.reset();
  EXPECT_EQ(weight_seen(weights.tensor), 2);
}

}  // namespace
}  // namespace baton::testing
