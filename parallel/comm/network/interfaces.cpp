#include "parallel/comm/network/interfaces.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

namespace baton::parallel {

std::string ip_of(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
    return "";
  }
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> ip{};
  return getnameinfo(address, size, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST) == 0
             ? ip.data()
             : "";
}

bool is_loopback(const std::string& ip) {
  return ip.starts_with("127.") || ip == "::1";
}

std::string interface_of(const std::string& ip) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) < 0) throw std::system_error(errno, std::generic_category(), "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (ip_of(entry->ifa_addr) == ip) return entry->ifa_name;
  }
  return "";
}

}  // namespace baton::parallel
