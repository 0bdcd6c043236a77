// The fused softmax on logits that whole models with random weights do not give.

#include <array>
#include <cmath>
#include <numeric>

#include "layers/backend/fused.h"
#include "layers/backend/gpu/geometry.h"
#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

constexpr std::int64_t kTokens = 203;
constexpr std::int64_t kWords = 2509;
constexpr std::int64_t kPaddedWords = 2560;

/// On the host. Its values are whole numbers of 1/32, which every type holds exactly.
struct Table {
  std::int64_t rows;
  std::int64_t cols;
  std::vector<double> values = std::vector<double>(rows * cols);

  double* row(std::int64_t index) { return &values[index * cols]; }
};

Table random_table(std::uint64_t key, std::int64_t rows, std::int64_t cols) {
  Table table{rows, cols};
  for (std::int64_t i = 0; i < rows * cols; ++i) {
    table.values[i] = std::round(16 * noise_at(key, i / cols, i % cols)) / 32;
  }
  return table;
}

struct Problem {
  Table input;
  Table weights;
  std::vector<std::int32_t> labels;
  Table losses{1, kTokens};
  Table d_input{kTokens, input.cols};
  Table d_weights{kPaddedWords, input.cols};

  /// Along the vocabulary, some tokens' logits fall, some creep up, and some leap.
  explicit Problem(std::int64_t units)
      : input(random_table(1, kTokens, units)), weights(random_table(2, kPaddedWords, units)) {
    for (std::int64_t word = 0; word < kPaddedWords; ++word) {
      weights.row(word)[0] = std::floor(static_cast<double>(word) / 16) / 32;
    }
    for (std::int64_t token = 0; token < kTokens; ++token) {
      input.row(token)[0] = std::array{-4.0, 0.5, 2.0, 24.0}.at(token / 24 % 4);
      labels.push_back(token % 7 == 3 ? -1 : below(kWords, noise_at(3, 0, token)));
      if (labels.back() >= 0) solve(token);
    }
  }

  void solve(std::int64_t token) {
    const double* const x = input.row(token);
    std::vector<double> logits(kWords);
    for (std::int64_t word = 0; word < kWords; ++word) {
      logits[word] = std::inner_product(x, x + input.cols, weights.row(word), 0.0);
    }
    double odds = 0;
    for (const double logit : logits) odds += std::exp(logit);
    losses.values[token] = std::log(odds) - logits[labels[token]];
    for (std::int64_t word = 0; word < kWords; ++word) {
      const double error = std::exp(logits[word]) / odds - (word == labels[token] ? 1 : 0);
      for (std::int64_t unit = 0; unit < input.cols; ++unit) {
        d_input.row(token)[unit] += error * weights.row(word)[unit];
        d_weights.row(word)[unit] += error * x[unit];
      }
    }
  }
};

class FusedSoftmaxOps : public BackendTest {
 protected:
  Tensor place(Arena& arena, const Table& table) const {
    const Tensor tensor = arena.take(work(), table.rows, table.cols);
    const std::vector<float> values(table.values.begin(), table.values.end());
    upload(device(), stream(), values.data(), tensor);
    return tensor;
  }

  template <typename T>
  T* place(Arena& arena, const T* values, std::size_t count) const {
    void* const memory = arena.take_bytes(count * sizeof(T));
    stream().copy_bytes(values, memory, count * sizeof(T));
    stream().synchronize();
    return static_cast<T*>(memory);
  }

  std::string error_of(const Tensor& tensor, Table& expected, DType rounded_to) const {
    std::vector<float> actual(tensor.size());
    download(device(), stream(), tensor, actual.data());
    return difference(Tensor::dense(expected.row(0), DType::kF64, tensor.rows, tensor.cols),
                      Tensor::dense(actual.data(), DType::kF32, tensor.rows, tensor.cols),
                      tolerance_of(rounded_to), 0);
  }
};
BATON_TEST_ON(FusedSoftmaxOps, half_gpu_backends());

TEST_P(FusedSoftmaxOps, FollowALargestLogitThatKeepsGrowing) {
  for (const std::int64_t units : {40, 128}) {
    SCOPED_TRACE(units);
    Problem problem(units);
    Arena arena(station().memory.get(), Station::kMemoryBytes);
    const StepInputs step;
    const TrainState state;
    // There is room for two splits, so each has many tiles.
    constexpr std::int64_t kScratchCols = 3 * gpu::softmax::kSplitBytes / 2 - gpu::kChunk;
    const fused::Softmax softmax{
        .input = place(arena, problem.input),
        .weights = place(arena, problem.weights),
        .vocabulary = kWords,
        .labels =
            Tensor::dense(place(arena, problem.labels.data(), kTokens), DType::kI32, 1, kTokens),
        .step = place(arena, &step, 1),
        .state = place(arena, &state, 1),
        .losses = arena.take(DType::kF32, 1, kTokens),
        .d_input = arena.take(work(), kTokens, units),
        .scratch = arena.take(work(), kTokens, kScratchCols)};
    const Tensor d_weights = arena.take(DType::kF32, kPaddedWords, units);
    if (!stream().run_fused({softmax})) GTEST_SKIP() << "this card has no fused softmax";
    ASSERT_TRUE(stream().run_fused({fused::SoftmaxWeights{softmax, d_weights}}));
    EXPECT_EQ(error_of(softmax.losses, problem.losses, DType::kF32), "");
    EXPECT_EQ(error_of(softmax.d_input, problem.d_input, work()), "");
    EXPECT_EQ(error_of(d_weights, problem.d_weights, work()), "");
  }
}

}  // namespace
}  // namespace baton::testing
