#include "parallel/comm/network/nccl_settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "parallel/comm/network/interfaces.h"

namespace baton::parallel {

bool any_card_is_shared(std::vector<std::string> cards) {
  std::sort(cards.begin(), cards.end());
  return std::adjacent_find(cards.begin(), cards.end()) != cards.end();
}

std::vector<Variable> nccl_variables(int rank, const std::string& ip, bool cards_are_shared) {
  // Otherwise each algorithm connects at its first use, in mid-step and unseen by the probe.
  std::vector<Variable> variables = {{"NCCL_RUNTIME_CONNECT", "0"}};
  if (is_loopback(ip)) {
    variables.push_back({"NCCL_SOCKET_IFNAME", "lo", true});
  } else if (const std::string interface = interface_of(ip); !interface.empty()) {
    variables.push_back({"NCCL_SOCKET_IFNAME", "=" + interface});
  }
  if (cards_are_shared) {
    // NCCL refuses two ranks on one card, unless it takes them for two machines.
    variables.push_back({"NCCL_HOSTID", fmt::format("baton-rank-{}", rank), true});
    variables.push_back({"NCCL_IB_DISABLE", "1", true});
  }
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
