#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "tests/layers/harness/op_case.h"
#include "tests/layers/reference/matrix.h"

namespace baton::testing {
namespace {

class MatrixOps : public OpTest {};
BATON_TEST_ON(MatrixOps, backends());

struct Size {
  std::int64_t rows;
  std::int64_t cols;

  std::string name(const std::string& op) const { return fmt::format("{} {}x{}", op, rows, cols); }
};

constexpr std::array<Size, 7> kSizes{
    {{1, 1}, {3, 37}, {38, 3}, {5, 64}, {100, 512}, {1, 70001}, {1000, 24}}};
constexpr std::array kFloatTypes{DType::kF32, DType::kBF16, DType::kF16, DType::kF64};

/// Rows of a table of `count`, with repeats, and -1 in about one place of five.
Tensor picks(OpCase& c, std::int64_t rows, std::int64_t count) {
  if (!c.option("rows")) return {};
  return c.given("rows", c.ints(1, rows), [=](auto, auto, double noise) {
    return std::max(below(count + count / 4 + 1, noise) - count / 4 - 1, std::int64_t{-1});
  });
}

void copy_case(OpCase& c, Size size, DType from, DType to) {
  op::Copy copy{.rows = picks(c, size.rows, 12)};
  copy.from = c.given("from", {from, copy.rows ? 12 : size.rows, size.cols});
  const Shape shape{to, size.rows, size.cols};
  copy.addend = c.maybe_given("addend", shape);
  copy.to = copy.addend && c.option("in_place") ? copy.addend : c.output("to", shape);
  copy.dropout = c.dropout(size.rows % 2 == 0 ? 2 : 1);
  copy.mask_follows_source = copy.rows && c.option("mask_follows_source");
  c.run(copy);
}

TEST_P(MatrixOps, Zero) {
  for (const DType type : {work(), DType::kF64, DType::kI32}) {
    for (const Size size : kSizes) {
      check(size.name(fmt::format("Zero {}", name_of(type))), 1, [&](OpCase& c) {
        c.run(op::Zero{c.output("to", {type, size.rows, size.cols})});
      });
    }
  }
}

TEST_P(MatrixOps, Copy) {
  for (const Size size : kSizes) {
    check(size.name("Copy"), size.cols > 100 ? 3 : 10,
          [&](OpCase& c) { copy_case(c, size, work(), work()); });
  }
}

TEST_P(MatrixOps, CopyConverts) {
  for (const DType from : kFloatTypes) {
    for (const DType to : kFloatTypes) {
      for (const Size size : {Size{3, 37}, Size{2, 2560}}) {
        check(size.name(fmt::format("Copy {} to {}", name_of(from), name_of(to))), 3,
              [&](OpCase& c) { copy_case(c, size, from, to); });
      }
    }
  }
}

void sparse_copy_case(OpCase& c, Size size, DType from, DType to) {
  const auto some = [](auto, auto, double noise) { return below(24, noise) - 12; };
  c.run(op::Copy{.from = c.given("from", {from, 12, size.cols}, 100),
                 .to = c.given("to", {to, size.rows, size.cols}, 100),
                 .rows = c.given("rows", c.ints(1, size.rows), some),
                 .sparse = true});
}

TEST_P(MatrixOps, ASparseCopyLeavesTheOtherRows) {
  for (const Size size : {Size{38, 1}, Size{9, 37}, Size{100, 512}}) {
    for (const auto& types : {std::pair(work(), work()), std::pair(DType::kF32, DType::kBF16),
                              std::pair(DType::kI32, DType::kI32)}) {
      check(size.name(fmt::format("Sparse copy to {}", name_of(types.second))), 2,
            [&](OpCase& c) { sparse_copy_case(c, size, types.first, types.second); });
    }
  }
}

TEST_P(MatrixOps, CopiesTogether) {
  check("Many copies", 4, [&](OpCase& c) {
    for (const Size size : {Size{1, 8}, Size{3, 37}, Size{5, 64}, Size{100, 512}, Size{1000, 24}}) {
      c.start_part();
      copy_case(c, size, work(), work());
      c.start_part();
      sparse_copy_case(c, size, DType::kF32, DType::kF32);
      c.start_part();
      c.run(op::Zero{c.output("to", c.work(size.rows, size.cols))});
    }
  });
}

TEST_P(MatrixOps, CopyRepeatsARow) {
  for (const Size size : kSizes) {
    check(size.name("Copy a repeated row"), 2, [&](OpCase& c) {
      c.run(op::Copy{.from = c.given("from", c.work(1, size.cols)).repeat_row(size.rows),
                     .to = c.output("to", c.work(size.rows, size.cols)),
                     .addend = c.maybe_given("addend", c.work(size.rows, size.cols))});
    });
  }
}

TEST_P(MatrixOps, CopyKeepsEveryBitOfAnInt) {
  for (const Size size : {Size{1, 1}, Size{38, 3}, Size{32, 64}}) {
    check(size.name("Copy ints"), 2, [&](OpCase& c) {
      const Tensor rows = picks(c, size.rows, size.rows);
      c.run(op::Copy{.from = c.given("from", c.ints(size.rows, size.cols), 2e9),
                     .to = c.output("to", c.ints(size.rows, size.cols)),
                     .rows = rows});
    });
  }
}

TEST_P(MatrixOps, CopyAddsFloat64InFloat64) {
  std::array<double, 4> values{1e-12, 1e300, 1, 1e300};
  Arena arena(station().memory.get(), Station::kMemoryBytes);
  const Tensor both = arena.take(DType::kF64, 2, 2);
  stream().copy_bytes(values.data(), both.data, both.bytes());
  const Tensor sum = both.slice_rows(1, 1);
  stream().run(op::Copy{.from = both.slice_rows(0, 1), .to = sum, .addend = sum});
  stream().copy_bytes(both.data, values.data(), both.bytes());
  stream().synchronize();
  EXPECT_EQ(values[2], 1 + 1e-12);
  EXPECT_EQ(values[3], 2e300);
}

/// Every value of a 16-bit type, the midpoints between them, and the floats beside those.
std::vector<float> rounding_probes(DType type) {
  std::vector<float> probes{HUGE_VALF, -HUGE_VALF, NAN, 1e30F, -3.4e38F, 65519.99F, 65520};
  std::vector<std::uint16_t> codes(0x8000);
  std::iota(codes.begin(), codes.end(), 0);
  const reference::Matrix values(Tensor::dense(codes.data(), type, 1, std::ssize(codes)));
  for (std::int64_t i = 1; std::isfinite(values(0, i + 1)); ++i) {
    const auto value = static_cast<float>(values(0, i));
    const auto middle = static_cast<float>((values(0, i) + values(0, i + 1)) / 2);
    if (!std::isnormal(value)) continue;  // A back end may flush these.
    probes.insert(probes.end(), {-value, middle, -middle, std::nextafter(middle, 0.0F),
                                 std::nextafter(middle, HUGE_VALF)});
  }
  return probes;
}

TEST_P(MatrixOps, CopyRoundsToNearestEvenAndOverflowsToInfinity) {
  for (const DType type : {DType::kBF16, DType::kF16}) {
    std::vector<float> values = rounding_probes(type);
    reference::Matrix expected(1, std::ssize(values));
    for (std::int64_t i = 0; i < expected.cols; ++i) {
      expected(0, i) = reference::rounded(values[i], type);
    }
    const Tensor narrow = Tensor::dense(station().memory.get(), type, 1, expected.cols);
    upload(device(), stream(), values.data(), narrow);
    download(device(), stream(), narrow, values.data());
    const Tensor actual = Tensor::dense(values.data(), DType::kF32, 1, expected.cols);
    EXPECT_EQ(difference(expected.view(), actual, 0, 1), "") << name_of(type);
  }
}

TEST_P(MatrixOps, GemmsOfAnySizeShareKernels) {
  const SharedGemmKernels shared(device());
  for (const auto& [m, n, k] : {std::array{1, 64, 8}, std::array{31, 1000, 136},
                                std::array{1025, 72, 40}, std::array{5, 37, 64}}) {
    check(fmt::format("Gemm m={} n={} k={}", m, n, k), 4, [m = m, n = n, k = k](OpCase& c) {
      const Shape result = c.option("fp32") ? c.fp32(m, n) : c.work(m, n);
      const bool accumulate = c.option("accumulate");
      c.run(op::Gemm{.a = c.given("a", c.work(m, k)),
                     .b = c.given("b", c.work(n, k)),
                     .c = accumulate ? c.given("c", result) : c.output("c", result),
                     .transpose_b = true,
                     .accumulate = accumulate});
    });
  }
}

TEST_P(MatrixOps, Gemm) {
  struct Sides {
    std::int64_t m;
    std::int64_t n;
    std::int64_t k;
  };
  for (const Sides s : std::initializer_list<Sides>{{1, 1, 1},
                                                    {3, 37, 5},
                                                    {1, 37, 64},
                                                    {37, 1, 3},
                                                    {5, 64, 128},
                                                    {128, 256, 512},
                                                    {257, 8, 8},
                                                    {300, 136, 328},
                                                    {5, 515, 513},
                                                    {27, 515, 513}}) {
    for (int form = 0; form < 4; ++form) {
      const bool ta = form / 2 == 1;
      const bool tb = form % 2 == 1;
      const auto body = [&](OpCase& c) {
        const Shape result = c.option("fp32") ? c.fp32(s.m, s.n) : c.work(s.m, s.n);
        const bool accumulate = c.option("accumulate");
        c.run(op::Gemm{c.given("a", ta ? c.work(s.k, s.m) : c.work(s.m, s.k)),
                       c.given("b", tb ? c.work(s.n, s.k) : c.work(s.k, s.n)),
                       accumulate ? c.given("c", result) : c.output("c", result), ta, tb,
                       accumulate});
      };
      check(fmt::format("Gemm m={} n={} k={} {}{}", s.m, s.n, s.k, "NT"[ta], "NT"[tb]),
            s.k > 500 ? 2 : 4, body);
    }
  }
}

/// The result of a sum, which holds an earlier one if the option "accumulate" is on.
Tensor sum_into(OpCase& c, const Shape& shape) {
  return c.option("accumulate") ? c.given("to", shape) : c.output("to", shape);
}

TEST_P(MatrixOps, SumRows) {
  std::vector<Size> sizes(kSizes.begin(), kSizes.end());
  sizes.push_back({3000, 264});
  for (const Size size : sizes) {
    check(size.name("SumRows"), size.rows * size.cols > 10000 ? 2 : 4, [&](OpCase& c) {
      const Shape from{c.option("fp32") ? DType::kF32 : work(), size.rows, size.cols};
      c.run(op::SumRows{c.given("from", from), sum_into(c, c.fp32(1, size.cols)),
                        c.option("accumulate")});
    });
  }
}

TEST_P(MatrixOps, SumGroups) {
  for (const Size size : kSizes) {
    // As with words: one group is long, many are short or empty, and padding belongs to none.
    const std::int64_t groups = size.rows / 2 + 1;
    const std::int64_t used = size.rows - size.rows / 8;
    std::vector<std::int32_t> starts{0};
    for (std::int64_t g = 1; g <= groups; ++g) {
      starts.push_back(below(used / 2 + 1, noise_at(1, 0, g)) + ceil_div<std::int64_t>(used, 2));
    }
    std::sort(starts.begin(), starts.end());
    std::vector<std::int32_t> order(size.rows, -1);
    for (std::int64_t i = 0; i < starts.back(); ++i) order[i] = i * 7 % size.rows;
    check(size.name("SumGroups"), 2, [&](OpCase& c) {
      c.run(op::SumGroups{c.given("from", c.work(size.rows, size.cols)), c.given("order", order),
                          c.given("starts", starts), sum_into(c, c.fp32(groups, size.cols)),
                          c.option("accumulate")});
    });
  }
}

TEST_P(MatrixOps, Total) {
  for (const Size size : {Size{1, 1}, Size{3, 37}, Size{100, 512}, Size{1, 1'000'003}}) {
    check(size.name("Total"), size.cols > 1000 ? 2 : 6, [&](OpCase& c) {
      const auto mostly_positive = [](auto, auto, double noise) { return noise + 0.5; };
      c.run(op::Total{c.given("from", c.fp32(size.rows, size.cols).dense(), mostly_positive),
                      sum_into(c, {DType::kF64, 1, 1}).as<double>(), c.option("squares"),
                      c.option("accumulate")});
    });
  }
}

TEST_P(MatrixOps, TotalsTogether) {
  const auto mostly_positive = [](auto, auto, double noise) { return noise + 0.5; };
  check("Many totals", 6, [&](OpCase& c) {
    for (const char* name : {"first sum", "second sum"}) {
      auto* const sum = c.given(name, {DType::kF64, 1, 1}).as<double>();
      bool accumulate = c.option("accumulate");
      for (const std::int64_t count : {4, 20000, 512, 64, 37, 8}) {
        c.start_part();
        c.run(op::Total{c.given("from", c.fp32(1, count), mostly_positive), sum,
                        c.option("squares"), std::exchange(accumulate, true)});
      }
    }
  });
}

TEST_P(MatrixOps, TotalCarriesAnOverflow) {
  for (const double bad : {HUGE_VAL, double{NAN}}) {
    check(fmt::format("Total with {}", bad), 1, [&](OpCase& c) {
      const auto fill = [=](auto, std::int64_t col, double noise) {
        return col == 4321 ? bad : noise;
      };
      c.run(op::Total{c.given("from", c.fp32(1, 5000), fill),
                      c.given("to", {DType::kF64, 1, 1}).as<double>(), true});
    });
  }
}

}  // namespace
}  // namespace baton::testing
