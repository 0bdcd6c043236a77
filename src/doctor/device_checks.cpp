#include "src/doctor/device_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <random>
#include <string_view>
#include <utility>

#include "layers/backend/arena.h"
#include "layers/backend/gpu/kernel_choice.h"

namespace baton::doctor {
namespace {

constexpr int kCpuUnits = 16;

const char* remedy_for(const DeviceInfo& device) {
  if (device.kind == DeviceKind::kCpu) {
    return "try again with BATON_CPU_KERNELS=onednn. If that passes, keep it set, and report this "
           "with the output of --json.";
  }
  return "do not train on this card as it is. If it passes with --gpu_limits=t4, which takes only "
         "the plainest kernels, train with that flag and report this with the output of --json. If "
         "not, look for Xid errors in dmesg, and leave the card out with CUDA_VISIBLE_DEVICES.";
}

/// Its factors are small integers, so every type holds them and fp32 sums them without rounding.
Agreement check_gemm(Device& device, DType type, std::int64_t rows) {
  constexpr std::int64_t kSide = 96;
  std::mt19937 random(1);
  std::vector<float> a(rows * kSide);
  std::vector<float> b(kSide * kSide);
  for (std::vector<float>* factor : {&a, &b}) {
    for (float& value : *factor) value = static_cast<float>(random() % 17) - 8;
  }
  const std::size_t bytes = (2 * a.size() + b.size()) * sizeof(float) + 3 * kAlignment;
  const Buffer memory = device.allocate(bytes);
  Arena arena(memory.get(), bytes);
  const op::Gemm gemm{.a = arena.take(type, rows, kSide),
                      .b = arena.take(type, kSide, kSide),
                      .c = arena.take(DType::kF32, rows, kSide),
                      .transpose_b = true};
  const std::unique_ptr<Stream> stream = device.make_stream(Priority::kHigh);
  upload(device, *stream, a.data(), gemm.a);
  upload(device, *stream, b.data(), gemm.b);
  stream->run(gemm);
  std::vector<float> c(a.size());
  download(device, *stream, gemm.c, c.data());

  for (std::int64_t i = 0; i < rows * kSide; ++i) {
    double sum = 0;
    for (std::int64_t k = 0; k < kSide; ++k)
      sum += a[i / kSide * kSide + k] * b[i % kSide * kSide + k];
    if (c[i] == sum) continue;
    return {false,
            fmt::format("wrong results: with {} rows, element [{}, {}] is {} and should be {}",
                        rows, i / kSide, i % kSide, c[i], sum)};
  }
  return {true, "exact"};
}

/// The CPU has a kernel for each of these numbers of rows.
Agreement check_gemms(Device& device, DType type) {
  Agreement agreement;
  for (const int rows : {1, 8, 48, 128}) {
    agreement = check_gemm(device, type, rows);
    if (!agreement.close) break;
  }
  return agreement;
}

Agreement check_learning(Device& device) {
  ModelConfig config = small_model("iwslt15", kCpuUnits);
  config.dropout = 0;  // Then every step descends the same function.
  const ShortRun run = run_alone(device, Model(config), DType::kF32);
  const bool fell = run.losses.back() < run.losses.front();
  return {fell, fmt::format("{}the loss went from {:.1f} to {:.1f}",
                            fell ? "" : "wrong results: ", run.losses.front(), run.losses.back())};
}

}  // namespace

std::vector<ModelCase> gpu_model_cases() {
  return {{"tutorial", 128}, {"iwslt15", 192}, {"gnmt", 192}};
}

DeviceChecker::DeviceChecker(std::vector<ModelCase> cases, int threads)
    : cases_(std::move(cases)), threads_(threads) {}

std::vector<Check> DeviceChecker::check(Device& device, const std::string& subject) {
  const DeviceInfo& info = device.info();
  std::vector<Check> checks;
  const auto add = [&](std::string name, const std::function<Agreement()>& work) {
    Check check{.subject = subject, .name = std::move(name)};
    try {
      device.bind();
      const Agreement agreement = work();
      check.passed = agreement.close;
      check.detail = agreement.detail;
    } catch (const OutOfMemory& failure) {
      check.detail = failure.what();
      check.remedy = "end the other processes that hold its memory, and try again.";
    } catch (const std::exception& failure) {
      check.detail = failure.what();
    }
    if (!check.passed && check.remedy.empty()) check.remedy = remedy_for(info);
    checks.push_back(std::move(check));
  };
  for (const DType type : info.working_types) {
    add(fmt::format("{} GEMM", name_of(type)), [&] { return check_gemms(device, type); });
    if (info.kind == DeviceKind::kCpu) continue;
    for (std::size_t index = 0; index < cases_.size(); ++index) {
      add(fmt::format("{} {} model", name_of(type), cases_[index].preset),
          [&] { return check_model(device, index, type); });
    }
  }
  if (info.kind == DeviceKind::kCpu) add("training", [&] { return check_learning(device); });
  return checks;
}

const ShortRun& DeviceChecker::on_cpu(std::size_t index) {
  if (!expected_.contains(index)) {
    const Model model(small_model(cases_[index].preset, cases_[index].units));
    expected_.emplace(index, run_alone(*make_cpu_device(threads_), model, DType::kF32));
  }
  return expected_.at(index);
}

Agreement DeviceChecker::check_model(Device& device, std::size_t index, DType precision) {
  const ShortRun& expected = on_cpu(index);
  gpu::KernelRecord* const record = device.kernel_record();
  if (record != nullptr) record->take();
  const Model model(small_model(cases_[index].preset, cases_[index].units));
  Agreement agreement = compare(run_alone(device, model, precision), expected, precision);
  if (record == nullptr) return agreement;
  std::vector<std::string_view> kernels;
  for (const gpu::Kernel kernel : record->take()) kernels.push_back(gpu::name_of(kernel));
  agreement.detail += fmt::format(" ({})", fmt::join(kernels, ", "));
  return agreement;
}

}  // namespace baton::doctor
