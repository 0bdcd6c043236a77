#include "parallel/comm/launch/socket.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <system_error>
#include <vector>

#include "parallel/comm/network/interfaces.h"

namespace baton::parallel {
namespace {

/// A machine that acknowledges nothing for this long has died, though it closed no connection.
constexpr int kDeadMachineMilliseconds = 8000;
constexpr timeval kConnectTimeout{.tv_sec = 3};

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  int family() const { return storage.ss_family; }
};

void check(int status, const char* call) {
  if (status < 0) throw std::system_error(errno, std::generic_category(), call);
}

template <typename Value>
void set_option(const Socket& socket, int level, int name, const Value& value) {
  check(setsockopt(socket.descriptor(), level, name, &value, sizeof value), "setsockopt");
}

Address own_address(const Socket& socket) {
  Address address;
  check(getsockname(socket.descriptor(), address.get(), &address.size), "getsockname");
  return address;
}

Address abstract_address(const Launch& launch) {
  // Names are public, so this one must not give the token away.
  const std::string name =
      fmt::format("baton-{}-{:x}", getuid(), std::hash<std::string>()(launch.token));
  Address address;
  auto* local = reinterpret_cast<sockaddr_un*>(&address.storage);
  local->sun_family = AF_UNIX;
  name.copy(local->sun_path + 1, name.size());
  address.size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  return address;
}

/// IPv4 first, so that both ends choose alike.
std::vector<Address> resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (status != 0) {
    throw std::runtime_error(fmt::format("cannot resolve {}: {}", host, gai_strerror(status)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    Address address{.size = entry->ai_addrlen};
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
    addresses.insert(address.family() == AF_INET ? addresses.begin() : addresses.end(), address);
  }
  return addresses;
}

std::vector<Address> meeting_addresses(const Launch& launch) {
  return launch.one_machine ? std::vector{abstract_address(launch)}
                            : resolve(launch.host, launch.port);
}

/// Readies a new connection. False if its other end belongs to another user of this machine.
bool admit(const Socket& socket) {
  if (own_address(socket).family() != AF_UNIX) {
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, kDeadMachineMilliseconds);
    return true;
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  check(getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "getsockopt");
  return peer.uid == geteuid();
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string Socket::own_ip() const {
  const std::string ip = ip_of(own_address(*this).get());
  return ip.empty() || is_loopback(ip) ? kLoopback : ip;
}

Socket listen_for_ranks(const Launch& launch) {
  std::vector<Address> addresses = meeting_addresses(launch);
  // Debian and Ubuntu give a machine's own name this address, while others know its real one.
  if (ip_of(addresses.front().get()) == "127.0.1.1" && launch.host != "127.0.1.1") {
    addresses = resolve("0.0.0.0", launch.port);
  }
  int error = 0;
  for (const Address& address : addresses) {
    Socket socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (socket) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (socket && bind(socket.descriptor(), address.get(), address.size) == 0 &&
        listen(socket.descriptor(), SOMAXCONN) == 0) {
      return socket;
    }
    error = errno;
    if (error == EADDRINUSE) break;  // The other ranks would try this address first.
  }
  throw std::runtime_error(
      fmt::format("rank 0 cannot listen at {}: {}. Give --rendezvous a free port on its machine",
                  describe_meeting_place(launch), std::strerror(error)));
}

Socket accept_rank(const Socket& listener) {
  Socket socket(accept4(listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
  return socket && admit(socket) ? std::move(socket) : Socket();
}

Socket connect_to_rank_0(const Launch& launch) {
  int error = 0;
  for (const Address& address : meeting_addresses(launch)) {
    Socket socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket) set_option(socket, SOL_SOCKET, SO_SNDTIMEO, kConnectTimeout);
    if (!socket || connect(socket.descriptor(), address.get(), address.size) != 0) {
      error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    } else if (admit(socket)) {
      return socket;
    } else {
      error = EACCES;
    }
  }
  throw std::runtime_error(std::strerror(error));
}

std::string describe_meeting_place(const Launch& launch) {
  return launch.one_machine ? "the job's local socket"
                            : fmt::format("{}:{}", launch.host, launch.port);
}

}  // namespace baton::parallel
