#include "src/plan/cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "src/base/console.h"
#include "src/base/file.h"
#include "src/base/json.h"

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

}  // namespace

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
    return {parallel::profile_from_json(timings.at("profile").dump()), timings.at("trials")};
  } catch (const std::exception&) {
    return {};
  }
}

void Cache::write(const Timings& timings) const {
  if (path_.empty()) return;
  const nlohmann::json content = {{"profile", nlohmann::json::parse(to_json(timings.profile))},
                                  {"trials", timings.trials}};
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
