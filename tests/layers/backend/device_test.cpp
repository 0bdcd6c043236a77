#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <limits>
#include <thread>

#include "layers/backend/arena.h"
#include "layers/backend/cpu/kernels/fast_math.h"
#include "tests/layers/harness/backends.h"

namespace baton::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

bool aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % kAlignment == 0;
}

TEST(Tensor, SlicesKeepTheStrideAndCheckTheirBounds) {
  std::array<float, 24> values{};
  const Tensor whole = Tensor::dense(values.data(), DType::kF32, 6, 4);
  const Tensor slice = whole.at_time(1, 2).slice_cols(1, 3);
  EXPECT_EQ(slice.data, &values[9]);
  EXPECT_EQ(slice.describe(), "fp32[2, 3]");
  EXPECT_EQ(slice.stride, 4);
  EXPECT_THROW(slice.flat(), std::invalid_argument);
  EXPECT_THROW(whole.reshape(5, 5), std::invalid_argument);
  EXPECT_THROW(whole.slice_rows(5, 2), std::out_of_range);
  EXPECT_THROW(whole.slice_cols(-1, 2), std::out_of_range);
  EXPECT_FALSE(Tensor{}.slice_rows(3, 4));
}

TEST(Arena, GivesAlignedPiecesAndTheSameOnesAfterARewind) {
  alignas(kAlignment) std::array<std::byte, 4 * kAlignment> memory{};
  Arena arena(memory.data(), memory.size());
  const Tensor first = arena.take(DType::kBF16, 3, 43);
  const std::size_t mark = arena.used();
  const Tensor second = arena.take(DType::kF32, 1, 1);
  EXPECT_TRUE(aligned(second.data));
  EXPECT_GE(second.as<std::byte>(), first.as<std::byte>() + first.bytes());
  arena.rewind(mark);
  EXPECT_EQ(arena.take_bytes(2 * kAlignment), second.data);
  EXPECT_THROW(arena.take_bytes(1), std::logic_error);
  arena.rewind();
  EXPECT_EQ(arena.take_bytes(memory.size()), first.data);
}

TEST(Arena, MeasuresWithoutMemory) {
  Arena arena = Arena::measuring();
  EXPECT_TRUE(arena.take(DType::kF32, 1 << 20, 1 << 20));
  arena.take_bytes(1);
  EXPECT_EQ(arena.used(), (std::size_t{4} << 40) + kAlignment);
}

TEST(Memory, ALimitCountsWhatIsHeldAtOnce) {
  const auto device = make_cpu_device(1);
  device->limit_memory(3'000'000);
  Buffer first = device->allocate(2'000'000);
  EXPECT_THAT([&] { device->allocate(1'500'000); },
              ThrowsMessage<OutOfMemory>(AllOf(HasSubstr("1.5 MB more"), HasSubstr("of 3.0 MB"))));
  EXPECT_EQ(device->allocated_bytes(), 2'000'000);
  first.reset();
  const Buffer second = device->allocate(1'500'000);
  EXPECT_EQ(device->allocated_bytes(), 1'500'000);
  EXPECT_EQ(device->peak_bytes(), 2'000'000);
}

class Streams : public BackendTest {
 protected:
  std::vector<float> values_of(const Tensor& tensor) {
    std::vector<float> values(tensor.size());
    download(device(), stream(), tensor, values.data());
    return values;
  }

  void fill(const Tensor& tensor, float value) {
    upload(device(), stream(), std::vector<float>(tensor.size(), value).data(), tensor);
  }

  Arena arena() { return {station().memory.get(), Station::kMemoryBytes}; }
};
BATON_TEST_ON(Streams, backends());

TEST_P(Streams, WorkGoesOnAfterAnImpossibleAllocation) {
  EXPECT_THROW(device().allocate(std::size_t{1} << 50), OutOfMemory);
  const Buffer buffer = device().allocate(100);
  EXPECT_TRUE(aligned(buffer.get()));
  const Tensor tensor = Tensor::dense(buffer.get(), work(), 5, 5);
  fill(tensor, 3);
  stream().run(op::Copy{.from = tensor, .to = tensor, .addend = tensor});
  EXPECT_THAT(values_of(tensor), Each(6));
}

TEST_P(Streams, UploadAndDownloadCarryMoreThanOnePiece) {
  const Tensor tensor = arena().take(work(), 1100, 1001);
  std::vector<float> values(tensor.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 251);
  upload(device(), stream(), values.data(), tensor);
  EXPECT_TRUE(values_of(tensor) == values);
}

TEST_P(Streams, AnEventHoldsAnotherStreamBackAndTimesADelay) {
  Arena memory = arena();
  const Tensor first = memory.take(work(), 1, 8);
  const Tensor second = memory.take(work(), 1, 8);
  fill(first, 1);
  fill(second, 2);
  const auto other = device().make_stream(Priority::kLow);
  const auto start = device().make_event(true);
  const auto end = device().make_event(true);
  EXPECT_TRUE(end->reached());
  other->record(*start);
  other->run(op::Delay{0.01});
  other->run(op::Zero{first});
  other->record(*end);
  stream().wait(*end);
  stream().run(op::Copy{first, second});
  EXPECT_THAT(values_of(second), Each(0));
  end->synchronize();
  EXPECT_TRUE(end->reached());
  EXPECT_GE(end->seconds_since(*start), 0.0099);
}

class Graphs : public Streams {};
BATON_TEST_ON(Graphs, std::vector<Backend>{backends().at(1)});

TEST_P(Graphs, ReplayWithNewDataAcrossForkedStreams) {
  Arena memory = arena();
  const Tensor a = memory.take(work(), 8, 8);
  const Tensor product = memory.take(work(), 8, 8);
  const Tensor sum = memory.take(work(), 8, 8);
  const auto side = device().make_stream(Priority::kLow);
  const auto fork = device().make_event(false);
  const auto join = device().make_event(false);
  fill(sum, 1);
  const auto graph = stream().capture([&] {
    stream().record(*fork);
    side->wait(*fork);
    side->run(op::Gemm{a, a, product});
    side->record(*join);
    stream().wait(*join);
    stream().run(op::Copy{.from = product, .to = sum, .addend = sum});
  });
  EXPECT_THAT(values_of(sum), Each(1));
  fill(a, 1);
  stream().launch(*graph);
  EXPECT_THAT(values_of(sum), Each(1 + 8));
  fill(a, 2);
  stream().launch(*graph);
  EXPECT_THAT(values_of(sum), Each(1 + 8 + 32));
}

TEST(CpuDevice, FlushesDenormalsInOperationsOnly) {
  const auto device = make_cpu_device(2);
  const float tiny = std::numeric_limits<float>::min() / 8;
  std::vector<float> values(1 << 17, tiny);
  const Tensor tensor = Tensor::dense(values.data(), DType::kF32, 1, std::ssize(values));
  device->make_stream(Priority::kHigh)
      ->run(op::Copy{.from = tensor, .to = tensor, .addend = tensor});
  EXPECT_EQ(std::count(values.begin(), values.end(), 0), tensor.cols);
  const volatile float outside = tiny;
  EXPECT_GT(outside + outside, 0);
}

TEST(CpuDevice, ReportsItsThreads) {
  EXPECT_EQ(make_cpu_device(3)->info().cores, 3);
  const int all = make_cpu_device(0)->info().cores;
  EXPECT_GE(all, 1);
  EXPECT_LE(all, std::thread::hardware_concurrency());
}

/// The largest relative error at magnitudes from 1e-30 to 87, in units of fp32's epsilon.
template <typename Fast, typename Exact>
double worst_error(const Fast& fast, const Exact& exact) {
  double worst = 0;
  for (int i = 0; i <= 200'000; ++i) {
    const auto size = static_cast<float>(87 * std::pow(i / 2e5 + 1e-9, 3.5));
    for (const float x : {size, -size}) {
      worst = std::max(worst, std::abs(fast(x) / exact(double{x}) - 1));
    }
  }
  return worst / std::numeric_limits<float>::epsilon();
}

TEST(CpuMath, IsAccurateToRounding) {
  EXPECT_LT(worst_error(cpu::fast_exp, [](double x) { return std::exp(x); }), 2);
  EXPECT_LT(worst_error(cpu::fast_tanh, [](double x) { return std::tanh(x); }), 3);
  EXPECT_LT(worst_error(cpu::fast_sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }), 3);
}

TEST(CpuMath, HandlesInfinityAndNaN) {
  EXPECT_EQ(cpu::fast_exp(-HUGE_VALF), 0);
  EXPECT_EQ(cpu::fast_exp(HUGE_VALF), HUGE_VALF);
  EXPECT_EQ(cpu::fast_tanh(-HUGE_VALF), -1);
  EXPECT_EQ(cpu::fast_tanh(HUGE_VALF), 1);
  EXPECT_EQ(cpu::fast_sigmoid(-HUGE_VALF), 0);
  EXPECT_EQ(cpu::fast_sigmoid(HUGE_VALF), 1);
  for (const auto function : {cpu::fast_exp, cpu::fast_tanh, cpu::fast_sigmoid}) {
    EXPECT_TRUE(std::isnan(function(NAN)));
  }
}

}  // namespace
}  // namespace baton::testing
