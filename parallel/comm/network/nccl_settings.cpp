#include "parallel/comm/network/nccl_settings.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "parallel/comm/network/interfaces.h"

namespace baton::parallel {
namespace {

/// As NCCL reads it: a line sets the name in front of its first equals sign, with nothing trimmed.
bool sets(const std::filesystem::path& file, const std::string& name) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(name + '=')) return true;
  }
  return false;
}

}  // namespace

std::vector<std::filesystem::path> nccl_configuration_files() {
  std::vector<std::filesystem::path> files{"/etc/nccl.conf"};
  const char* const named = std::getenv("NCCL_CONF_FILE");
  if (named != nullptr && *named != 0) {
    files.emplace_back(named);
  } else if (const passwd* const user = getpwuid(getuid())) {
    files.push_back(std::filesystem::path(user->pw_dir) / ".nccl.conf");
  }
  return files;
}

bool any_card_is_shared(std::vector<std::string> cards) {
  std::sort(cards.begin(), cards.end());
  return std::adjacent_find(cards.begin(), cards.end()) != cards.end();
}

std::vector<Variable> nccl_variables(int rank, const std::string& ip, bool cards_are_shared) {
  return nccl_variables_for(rank, is_loopback(ip) ? "lo" : interface_of(ip), cards_are_shared,
                            nccl_configuration_files());
}

std::vector<Variable> nccl_variables_for(int rank, const std::string& interface,
                                         bool cards_are_shared,
                                         const std::vector<std::filesystem::path>& files) {
  // Otherwise each algorithm connects at its first use, in mid-step and unseen by the probe.
  std::vector<Variable> variables = {{"NCCL_RUNTIME_CONNECT", "0"}};
  if (interface == "lo") {
    variables.push_back({"NCCL_SOCKET_IFNAME", "lo", true});
  } else if (!interface.empty()) {
    variables.push_back({"NCCL_SOCKET_IFNAME", "=" + interface});
  }
  if (cards_are_shared) {
    // NCCL refuses two ranks on one card, unless it takes them for two machines.
    variables.push_back({"NCCL_HOSTID", fmt::format("baton-rank-{}", rank), true});
    variables.push_back({"NCCL_IB_DISABLE", "1", true});
  }
  std::erase_if(variables, [&](const Variable& variable) {
    return !variable.overrides_user &&
           std::ranges::any_of(files, [&](const auto& file) { return sets(file, variable.name); });
  });
  return variables;
}

bool blames_shared_memory(const std::string& detail) {
  return detail.find("/dev/shm") != std::string::npos ||
         detail.find("shared memory") != std::string::npos;
}

std::string shared_memory_remedy(const std::string& detail, std::uintmax_t free_bytes) {
  constexpr std::uintmax_t kPlenty = 256 << 20;
  if (!blames_shared_memory(detail) && free_bytes >= kPlenty) return "";
  return fmt::format(
      " NCCL needs shared memory, and /dev/shm has {} MB free: give the container more (docker run "
      "--shm-size=1g), or set NCCL_SHM_DISABLE=1.",
      free_bytes >> 20);
}

}  // namespace baton::parallel
