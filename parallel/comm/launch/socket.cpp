#include "parallel/comm/launch/socket.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <stdexcept>

#include "parallel/comm/network/interfaces.h"
#include "parallel/comm/timing.h"

namespace baton::parallel {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Protocol = asio::generic::stream_protocol;
using Endpoint = Protocol::endpoint;

/// A machine that acknowledges nothing for this long has died, though it closed no connection.
constexpr int kDeadMachineMilliseconds = 8000;
constexpr std::chrono::seconds kConnectTimeout(3);

/// It runs only while a rank connects. Everything else is done at once or not at all.
asio::io_context& context() {
  static asio::io_context instance;
  return instance;
}

/// IPv4 first, so that both ends choose alike.
std::vector<Endpoint> resolve(const std::string& host, int port) {
  error_code failure;
  const auto found = tcp::resolver(context()).resolve(host, std::to_string(port), failure);
  if (failure)
    throw std::runtime_error(fmt::format("cannot resolve {}: {}", host, failure.message()));
  std::vector<Endpoint> endpoints;
  for (const auto& entry : found) {
    const tcp::endpoint one = entry.endpoint();
    endpoints.insert(one.address().is_v4() ? endpoints.begin() : endpoints.end(), one);
  }
  return endpoints;
}

std::vector<Endpoint> meeting_endpoints(const Launch& launch) {
  if (!launch.one_machine) return resolve(launch.host, launch.port);
  // Names are public, so this one must not give the token away.
  return {asio::local::stream_protocol::endpoint(
      '\0' + fmt::format("baton-{}-{:x}", getuid(), std::hash<std::string>()(launch.token)))};
}

/// Readies a new connection. False if it has broken already, or belongs to another user.
bool admit(Protocol::socket& socket) {
  const int descriptor = socket.native_handle();
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  socket.non_blocking(true);
  if (socket.local_endpoint().protocol().family() != AF_UNIX) {
    socket.set_option(tcp::no_delay(true));
    return setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &kDeadMachineMilliseconds,
                      sizeof kDeadMachineMilliseconds) == 0;
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

/// One of the two is open.
struct Socket::Impl {
  Protocol::socket stream{context()};
  asio::basic_socket_acceptor<Protocol> acceptor{context()};

  Endpoint own_end() const {
    return stream.is_open() ? stream.local_endpoint() : acceptor.local_endpoint();
  }
  int descriptor() { return stream.is_open() ? stream.native_handle() : acceptor.native_handle(); }
};

int Socket::descriptor() const {
  return impl_->descriptor();
}

std::string Socket::own_ip() const {
  const std::string ip = ip_of(impl_->own_end().data());
  return ip.empty() || is_loopback(ip) ? kLoopback : ip;
}

std::size_t Socket::write_some(std::string_view bytes) const {
  error_code ignored;
  return impl_->stream.write_some(asio::buffer(bytes.data(), bytes.size()), ignored);
}

bool Socket::read_some(std::string& bytes) const {
  std::array<char, 4096> piece;
  error_code failure;
  bytes.append(piece.data(), impl_->stream.read_some(asio::buffer(piece), failure));
  return !failure || failure == asio::error::would_block || failure == asio::error::interrupted;
}

void await_input(const std::vector<const Socket*>& sockets) {
  std::vector<pollfd> watched;
  for (const Socket* socket : sockets) {
    if (*socket) watched.push_back({socket->descriptor(), POLLIN, 0});
  }
  // Callers look at every socket afterwards, so an interrupted wait is only a short one.
  poll(watched.data(), watched.size(), static_cast<int>(kTick.count()));
}

Socket listen_for_ranks(const Launch& launch) {
  std::vector<Endpoint> endpoints = meeting_endpoints(launch);
  // Debian and Ubuntu give a machine's own name this address, while others know its real one.
  if (ip_of(endpoints.front().data()) == "127.0.1.1" && launch.host != "127.0.1.1") {
    endpoints = resolve("0.0.0.0", launch.port);
  }
  const auto listener = std::make_shared<Socket::Impl>();
  error_code failure;
  for (const Endpoint& endpoint : endpoints) {
    try {
      listener->acceptor = {context(), endpoint};
      listener->acceptor.non_blocking(true);
      fcntl(listener->descriptor(), F_SETFD, FD_CLOEXEC);
      return Socket(listener);
    } catch (const boost::system::system_error& error) {
      failure = error.code();
    }
    if (failure == asio::error::address_in_use) break;  // The other ranks would try it first.
  }
  throw std::runtime_error(
      fmt::format("rank 0 cannot listen at {}: {}. Give --rendezvous a free port on its machine",
                  describe_meeting_place(launch), failure.message()));
}

Socket accept_rank(const Socket& listener) {
  const auto socket = std::make_shared<Socket::Impl>();
  error_code failure;
  socket->stream = listener.impl().acceptor.accept(failure);
  return !failure && admit(socket->stream) ? Socket(socket) : Socket();
}

Socket connect_to_rank_0(const Launch& launch) {
  error_code failure;
  for (const Endpoint& endpoint : meeting_endpoints(launch)) {
    const auto socket = std::make_shared<Socket::Impl>();
    socket->stream.async_connect(endpoint, [&](const error_code& result) { failure = result; });
    context().restart();
    context().run_for(kConnectTimeout);
    if (!context().stopped()) {
      socket->stream.close();
      context().run();
      failure = asio::error::timed_out;
    }
    if (!failure && admit(socket->stream)) return Socket(socket);
    if (!failure) failure = asio::error::access_denied;
  }
  throw std::runtime_error(failure.message());
}

std::string describe_meeting_place(const Launch& launch) {
  return launch.one_machine ? "the job's local socket"
                            : fmt::format("{}:{}", launch.host, launch.port);
}

}  // namespace baton::parallel
