#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "layers/backend/devices.h"

namespace baton::testing {

/// A device and a working type. The name is the last part of a test's name.
struct Backend {
  std::string name;
  DeviceKind kind = DeviceKind::kCpu;
  DType work = DType::kF32;
  LstmKernels lstm = LstmKernels::kAuto;
};

void PrintTo(const Backend& backend, std::ostream* out);

/// cpu_fp32, cuda_fp32, cuda_bf16 and cuda_fp16.
std::vector<Backend> backends();
/// The same, with each GPU entry once for cuDNN's LSTM kernels and once for Baton's.
std::vector<Backend> lstm_backends();
/// The GPU in its two 16-bit types.
std::vector<Backend> half_gpu_backends();

/// A device, a stream on it, and memory for one case at a time. They last until all tests have
/// run, because a GPU is slow to start.
struct Station {
  static constexpr std::size_t kMemoryBytes = std::size_t{256} << 20;

  explicit Station(std::unique_ptr<Device> made);

  std::unique_ptr<Device> device;
  std::unique_ptr<Stream> stream;
  Buffer memory;
};

Station& reference_station();
Station& cpu_station(int threads);

/// Runs a test on each back end, and skips those that this machine lacks.
class BackendTest : public ::testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;

  static DType work() { return GetParam().work; }
  Station& station() const { return *station_; }
  Device& device() const { return *station_->device; }
  Stream& stream() const { return *station_->stream; }

 private:
  Station* station_ = nullptr;
};

#define BATON_TEST_ON(suite, list)                               \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::ValuesIn(list), \
                           ::testing::PrintToStringParamName())

/// The relative error that rounding to a type explains.
double tolerance_of(DType type);

/// Empty if `actual` agrees with `expected`, and otherwise says how it differs. The norm of the
/// error may be `tolerance` times that of `expected`, which counts as at least `floor` since a few
/// numbers can cancel by chance. No one element may be far out, and those that are not finite must
/// match.
std::string difference(const Tensor& expected, const Tensor& actual, double tolerance,
                       double floor);

}  // namespace baton::testing
