#include "tests/layers/harness/backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <map>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/reference_device.h"

namespace baton::testing {
namespace {

/// Closes the devices before the CUDA runtime shuts down.
class Stations final : public ::testing::Environment {
 public:
  template <typename Make>
  Station& find(const std::string& name, const Make& make) {
    if (!open_.contains(name)) open_.try_emplace(name, make());
    return open_.at(name);
  }

  void TearDown() override { open_.clear(); }

 private:
  std::map<std::string, Station> open_;
};

// GoogleTest owns it.
Stations* const kStations = static_cast<Stations*>(AddGlobalTestEnvironment(new Stations));

/// BATON_TEST_GPU_CAPABILITY=75, say, runs every case within the limits of such a card.
/// BATON_TEST_GPU_MULTIPROCESSORS then gives it fewer of those too.
GpuOptions gpu_options(LstmKernels lstm) {
  GpuOptions options{.lstm = lstm};
  if (const char* capability = std::getenv("BATON_TEST_GPU_CAPABILITY")) {
    const char* const multiprocessors = std::getenv("BATON_TEST_GPU_MULTIPROCESSORS");
    options.limits =
        ImitatedCard{"test card", std::stoi(capability),
                     multiprocessors != nullptr ? std::stoi(multiprocessors) : INT_MAX};
  }
  return options;
}

Backend gpu_backend(DType work, LstmKernels lstm, const char* suffix) {
  return {fmt::format("cuda_{}{}", name_of(work), suffix), DeviceKind::kCuda, work, lstm};
}

}  // namespace

void PrintTo(const Backend& backend, std::ostream* out) {
  *out << backend.name;
}

std::vector<Backend> backends() {
  std::vector<Backend> list{{"cpu_fp32"}};
  for (const DType work : {DType::kF32, DType::kBF16, DType::kF16}) {
    list.push_back(gpu_backend(work, LstmKernels::kBaton, ""));
  }
  return list;
}

std::vector<Backend> half_gpu_backends() {
  return {gpu_backend(DType::kBF16, LstmKernels::kBaton, ""),
          gpu_backend(DType::kF16, LstmKernels::kBaton, "")};
}

std::vector<Backend> lstm_backends() {
  std::vector<Backend> list{{"cpu_fp32"}};
  for (const DType work : {DType::kF32, DType::kBF16, DType::kF16}) {
    list.push_back(gpu_backend(work, LstmKernels::kBaton, "_baton"));
    list.push_back(gpu_backend(work, LstmKernels::kCudnn, "_cudnn"));
  }
  return list;
}

Station::Station(std::unique_ptr<Device> made) : device(std::move(made)) {
  device->bind();
  stream = device->make_stream(Priority::kHigh);
  memory = device->allocate(kMemoryBytes);
}

Station& reference_station() {
  return kStations->find("reference", reference::make_device);
}

Station& cpu_station(int threads) {
  return kStations->find(fmt::format("cpu {}", threads), [=] { return make_cpu_device(threads); });
}

void BackendTest::SetUp() {
  const Backend& backend = GetParam();
  if (backend.kind == DeviceKind::kCpu) {
    station_ = &cpu_station(1);
  } else {
    static const GpuCensus census = find_gpus();
    if (census.count == 0) GTEST_SKIP() << census.why_none;
    station_ = &kStations->find(fmt::format("cuda {}", static_cast<int>(backend.lstm)),
                                [&] { return make_gpu_device(gpu_options(backend.lstm)); });
  }
  const DeviceInfo& info = device().info();
  if (std::count(info.working_types.begin(), info.working_types.end(), work()) == 0) {
    GTEST_SKIP() << info.name << " has no " << name_of(work());
  }
  device().bind();
}

double tolerance_of(DType type) {
  if (type == DType::kBF16) return 2e-2;
  if (type == DType::kF16) return 3e-3;
  return type == DType::kI32 ? 0 : 1e-5;
}

std::string difference(const Tensor& expected, const Tensor& actual, double tolerance,
                       double floor) {
  const auto element = [&](std::int64_t r, std::int64_t c) {
    return fmt::format("[{}, {}] is {:.8g} and should be {:.8g}", r, c,
                       reference::get(actual, r, c), reference::get(expected, r, c));
  };
  double squares = 0;
  double error_squares = 0;
  double largest = floor;
  double worst = 0;
  std::int64_t worst_row = 0;
  std::int64_t worst_col = 0;
  for (std::int64_t r = 0; r < expected.rows; ++r) {
    for (std::int64_t c = 0; c < expected.cols; ++c) {
      const double wanted = reference::get(expected, r, c);
      const double got = reference::get(actual, r, c);
      if (!std::isfinite(wanted) || !std::isfinite(got)) {
        if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
        return element(r, c);
      }
      const double error = std::abs(got - wanted);
      squares += wanted * wanted;
      error_squares += error * error;
      largest = std::max(largest, std::abs(wanted));
      if (error > worst) std::tie(worst, worst_row, worst_col) = std::tuple(error, r, c);
    }
  }
  const double error = std::sqrt(error_squares) / std::max(std::sqrt(squares), floor);
  if (error <= tolerance && worst <= 4 * tolerance * largest) return {};
  return fmt::format("relative error {:.2e}, tolerance {:.0e}; at worst {}", error, tolerance,
                     element(worst_row, worst_col));
}

}  // namespace baton::testing
