#include "src/doctor/diagnosis.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace baton::doctor {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

bool is_gpu(const DeviceReport& device) {
  return device.info.kind != DeviceKind::kCpu;
}

std::string capability_of(const DeviceInfo& info) {
  return fmt::format("{}.{}", info.compute_capability / 10, info.compute_capability % 10);
}

std::vector<std::pair<const char*, std::string>> versions_of(const Diagnosis& diagnosis) {
  const GpuLibraries& libraries = diagnosis.libraries;
  return {{"driver_cuda", libraries.driver},
          {"cuda_runtime", libraries.runtime},
          {"cublas", libraries.cublas},
          {"cudnn", libraries.cudnn},
          {"nccl", diagnosis.nccl}};
}

std::string describe_software(const Diagnosis& diagnosis) {
  const GpuLibraries& libraries = diagnosis.libraries;
  std::string text = "Baton " BATON_VERSION;
  if (!libraries.runtime.empty()) {
    text += fmt::format(", with CUDA {}, cuBLAS {}, cuDNN {} and NCCL {}", libraries.runtime,
                        libraries.cublas, libraries.cudnn, diagnosis.nccl);
  }
  text += '\n';
  if (!libraries.driver.empty())
    text += fmt::format("The driver supports CUDA {}\n", libraries.driver);
  if (!diagnosis.why_no_gpu.empty())
    text += fmt::format("No GPU is used: {}\n", diagnosis.why_no_gpu);
  return text;
}

std::string describe(const DeviceReport& device, bool has_company) {
  const DeviceInfo& info = device.info;
  if (!is_gpu(device)) {
    return fmt::format("{}, {} thread{}", info.name, info.cores, info.cores == 1 ? "" : "s");
  }
  std::string text = fmt::format(
      "{}, compute capability {}, {} multiprocessors, {:.1f} of {:.1f} GiB free", info.name,
      capability_of(info), info.cores, static_cast<double>(device.free_bytes) / 0x1p30,
      static_cast<double>(info.memory_bytes) / 0x1p30);
  if (!has_company) return text;
  return text + (device.peers.empty()
                     ? ", no peer access"
                     : fmt::format(", peer access to {}", fmt::join(device.peers, ", ")));
}

std::string verdict_of(const Diagnosis& diagnosis) {
  if (diagnosis.healthy()) return "Everything that is present works.";
  return fmt::format("{} of {} checks failed.",
                     std::ranges::count(diagnosis.checks, false, &Check::passed),
                     diagnosis.checks.size());
}

/// Each remedy once, and then the advice.
std::vector<std::string> remedies_of(const Diagnosis& diagnosis) {
  std::vector<std::string> remedies;
  for (const Check& check : diagnosis.checks) {
    std::string line = check.subject + ": " + check.remedy;
    if (!check.passed && std::ranges::count(remedies, line) == 0)
      remedies.push_back(std::move(line));
  }
  for (std::string& line : advice_for(diagnosis)) remedies.push_back(std::move(line));
  return remedies;
}

Json json_of(const std::vector<Check>& checks) {
  Json list = Json::array();
  for (const Check& check : checks) {
    list.push_back({{"subject", check.subject},
                    {"name", check.name},
                    {"passed", check.passed},
                    {"detail", check.detail},
                    {"remedy", check.remedy}});
  }
  return list;
}

/// A library's error message need not be UTF-8.
std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

bool Diagnosis::healthy() const {
  return std::ranges::all_of(checks, &Check::passed);
}

std::vector<std::string> advice_for(const Diagnosis& diagnosis) {
  std::vector<std::string> advice;
  for (const DeviceReport& device : diagnosis.devices) {
    if (!is_gpu(device)) continue;
    if (!device.info.native_code) {
      advice.push_back(fmt::format(
          "{}: this build has no native code for it, so the driver compiles the kernels at start. "
          "Build again with -DCMAKE_CUDA_ARCHITECTURES={}.",
          device.subject, device.info.compute_capability));
    }
    if (device.free_bytes < device.info.memory_bytes / 2) {
      advice.push_back(device.subject +
                       ": other processes hold most of its memory. nvidia-smi lists them.");
    }
  }
  const auto isolated = [](const DeviceReport& device) {
    return is_gpu(device) && device.peers.empty();
  };
  if (diagnosis.devices.size() > 1 && std::ranges::any_of(diagnosis.devices, isolated)) {
    advice.emplace_back(
        "Without peer access, transfers go through the host's memory, and a second card gains "
        "less. `baton plan --num_gpus=N` says how much.");
  }
  return advice;
}

std::string describe(const Diagnosis& diagnosis) {
  std::string text = describe_software(diagnosis) + "\nDevices\n";
  for (const DeviceReport& device : diagnosis.devices) {
    text +=
        fmt::format("  {}: {}\n", device.subject, describe(device, diagnosis.devices.size() > 1));
  }
  if (!diagnosis.links.empty()) text += fmt::format("\nLinks, over {}\n", diagnosis.communicator);
  for (const LinkSpeed& link : diagnosis.links) {
    text += fmt::format("  {}: {:.0f} us, {:.3g} GB/s\n", link.name, link.latency_seconds * 1e6,
                        link.bytes_per_second / 1e9);
  }
  text += "\nChecks\n";
  for (const Check& check : diagnosis.checks) {
    text += fmt::format("  {:<7}{}, {}: {}\n", check.passed ? "ok" : "FAILED", check.subject,
                        check.name, check.detail);
  }
  text += fmt::format("\n{}\n", verdict_of(diagnosis));
  for (const std::string& remedy : remedies_of(diagnosis)) text += fmt::format("- {}\n", remedy);
  return text;
}

std::string to_json(const Diagnosis& diagnosis) {
  Json versions = {{"baton", BATON_VERSION}};
  for (const auto& [key, version] : versions_of(diagnosis)) {
    if (!version.empty()) versions[key] = version;
  }
  Json devices = Json::array();
  for (const DeviceReport& device : diagnosis.devices) {
    const DeviceInfo& info = device.info;
    Json entry = {{"subject", device.subject},
                  {"name", info.name},
                  {"cores", info.cores},
                  {"memory_bytes", info.memory_bytes}};
    if (is_gpu(device)) {
      entry.update({{"free_bytes", device.free_bytes},
                    {"compute_capability", capability_of(info)},
                    {"native_code", info.native_code},
                    {"peer_access", device.peers}});
    }
    devices.push_back(std::move(entry));
  }
  Json links = Json::array();
  for (const LinkSpeed& link : diagnosis.links) {
    links.push_back({{"name", link.name},
                     {"latency_us", link.latency_seconds * 1e6},
                     {"gb_per_s", link.bytes_per_second / 1e9}});
  }
  const Json all = {{"format_version", kFormatVersion},
                    {"healthy", diagnosis.healthy()},
                    {"verdict", verdict_of(diagnosis)},
                    {"remedies", remedies_of(diagnosis)},
                    {"versions", versions},
                    {"why_no_gpu", diagnosis.why_no_gpu},
                    {"devices", devices},
                    {"communicator", diagnosis.communicator},
                    {"links", links},
                    {"checks", json_of(diagnosis.checks)}};
  return dump(all, 2) + '\n';
}

std::string serialize(const std::vector<Check>& checks) {
  return dump(json_of(checks), -1);
}

std::vector<Check> deserialize_checks(const std::string& text) {
  std::vector<Check> checks;
  for (const Json& one : Json::parse(text)) {
    checks.push_back(
        {one.at("subject"), one.at("name"), one.at("passed"), one.at("detail"), one.at("remedy")});
  }
  return checks;
}

}  // namespace baton::doctor
