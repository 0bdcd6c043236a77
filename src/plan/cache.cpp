#include "src/plan/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "parallel/comm/machines.h"
#include "src/base/console.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/settings/options.h"

namespace baton::plan {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 256;
constexpr std::string_view kPrefix = "profile-";

/// By the XDG Base Directory Specification, which has relative paths ignored.
fs::path cache_folder() {
  for (const auto& [variable, rest] :
       {std::pair("XDG_CACHE_HOME", "baton"), std::pair("HOME", ".cache/baton")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && folder[0] == '/') return fs::path(folder) / rest;
  }
  return {};
}

/// Another build may have other kernels.
std::string program_digest() {
  store::File program("/proc/self/exe", O_RDONLY);
  std::string bytes(program.size(), '\0');
  program.read(bytes.data(), bytes.size());
  return digest(bytes);
}

void remove_oldest(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  std::error_code gone;  // Another job may be tidying too.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with(kPrefix)) continue;
    files.emplace_back(entry.last_write_time(gone), entry.path());
  }
  std::ranges::sort(files, std::greater<>());
  for (std::size_t old = kMostFiles; old < files.size(); ++old) fs::remove(files[old].second, gone);
}

/// Options that leave the timings as they are.
constexpr std::string_view kUntimed[] = {
    // These only supply other options' values, or the key has what comes of them.
    "preset", "hparams_path", "num_layers", "device", "precision", "num_gpus", "ranks",
    "communicator",
    // These choose among plans, and each trial is kept under its own plan.
    "strategy", "micro_batches", "schedule", "gradient_exchange", "sharded_update", "plan",
    "time_slices", "softmax_shards", "profile", "profile_cache", "trial_runs",
    // These change no work.
    "random_seed", "rendezvous", "stall_timeout", "close_unused_links"};

/// All about one rank that its timings depend on.
std::string describe_rank(const DeviceInfo& device) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  std::set<std::string_view> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    for (const char* start : {"NCCL_", "BATON_CPU_KERNELS="}) {
      if (text.starts_with(start)) variables.insert(text);
    }
  }
  return fmt::format("{}|{}|{}|{}|{}|{}", parallel::host_name(), device.name, device.uuid,
                     device.cores, CPU_COUNT(&cores), fmt::join(variables, "|"));
}

}  // namespace

std::string describe_timed_settings(const settings::Settings& settings) {
  std::string text;
  for (const settings::Option& option : settings::all_options()) {
    const bool describes_update =
        (option.commands & settings::kUpdateCommands) == settings::kUpdateCommands ||
        option.role == settings::Role::kFact;
    if (!describes_update || std::ranges::count(kUntimed, option.name) > 0) continue;
    text += fmt::format("{}={}\n", option.name, settings::to_text(option.value(settings)));
  }
  return text;
}

std::string describe_circumstances(parallel::Rank& rank, const settings::Settings& settings,
                                   const parallel::Workload& workload) {
  const std::vector<std::string> ranks = rank.control.gather(describe_rank(rank.device.info()));
  std::string text = fmt::format("{}\n{}\n{}\n{}", fmt::join(ranks, "\n"), rank.communicator.name(),
                                 workload.subject(), describe_timed_settings(settings));
  for (const parallel::SampleBatch& batch : workload.batches) {
    text += fmt::format("{} {} {}\n", batch.pairs().size(), batch.positions(), batch.words());
  }
  return text;
}

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

Cache::Cache(const std::string& circumstances) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return;
  try {
    path_ = folder / fmt::format("{}{}.json", kPrefix, digest(program_digest() + circumstances));
  } catch (const std::system_error&) {
    // Without knowing the program, no timings can be trusted.
  }
}

Timings Cache::read() const {
  try {
    if (!fs::is_regular_file(path_)) return {};
    const auto file = nlohmann::json::parse(store::read_json_text(path_));
    // The digest shows damage that leaves the file readable.
    const nlohmann::json& timings = file.at("timings");
    if (file.at("digest") != digest(timings.dump())) return {};
    if (!timings.contains("profile")) return {.trials = timings.at("trials")};
    return {parallel::profile_from_json(timings.at("profile").dump()), timings.at("trials")};
  } catch (const std::exception&) {
    return {};
  }
}

void Cache::write(const Timings& timings) const {
  if (path_.empty()) return;
  nlohmann::json content = {{"trials", timings.trials}};
  if (!timings.profile.sizes.empty()) {
    content["profile"] = nlohmann::json::parse(to_json(timings.profile));
  }
  const nlohmann::json file = {{"digest", digest(content.dump())}, {"timings", content}};
  // Jobs that start together must not share an unfinished file.
  const fs::path own = fmt::format("{}.{}", path_.string(), getpid());
  try {
    store::make_folder(path_.parent_path());
    store::File(own, O_WRONLY | O_CREAT | O_TRUNC).write(file.dump());
    fs::rename(own, path_);
    remove_oldest(path_.parent_path());
  } catch (const std::exception& failure) {
    std::error_code absent;
    fs::remove(own, absent);
    report::notice(
        fmt::format("the planner's timings cannot be kept for next time: {}", failure.what()));
  }
}

}  // namespace baton::plan
