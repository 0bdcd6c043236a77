#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "parallel/comm/launch/environment.h"

namespace baton::parallel {

inline constexpr const char* kLoopback = "127.0.0.1";

/// A connection or a listener that never blocks, and that child programs do not inherit. One thread
/// may write while another reads.
class Socket {
 public:
  struct Impl;  // Keeps Boost.Asio's headers in socket.cpp.

  Socket() = default;
  explicit Socket(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  explicit operator bool() const { return impl_ != nullptr; }
  Impl& impl() const { return *impl_; }

  int descriptor() const;
  /// The numeric address of this end, which is the one that the route to the other end uses.
  std::string own_ip() const;

  /// How many bytes were taken. A broken connection takes none, and shows on reading.
  std::size_t write_some(std::string_view bytes) const;
  /// Appends what has come, if anything. False once the connection has ended.
  bool read_some(std::string& bytes) const;

 private:
  std::shared_ptr<Impl> impl_;
};

/// Sleeps for a tick, or until one of the sockets has something to read.
void await_input(const std::vector<const Socket*>& sockets);

// The ranks of one machine meet at an abstract Unix socket named after the job's token. It is no
// file, goes with its process, cannot be reached from outside, and admits only the same user.
// Other jobs meet over TCP.

/// Rank 0's socket. Throws, naming the address, if it cannot listen.
Socket listen_for_ranks(const Launch& launch);
/// The next waiting connection, if there is one.
Socket accept_rank(const Socket& listener);
/// One attempt. Throws std::runtime_error with the reason.
Socket connect_to_rank_0(const Launch& launch);
/// Such as "node7:29501", for messages.
std::string describe_meeting_place(const Launch& launch);

}  // namespace baton::parallel
