#pragma once

#include <string>
#include <utility>

#include "parallel/comm/launch/environment.h"

namespace baton::parallel {

inline constexpr const char* kLoopback = "127.0.0.1";

/// Owns a stream socket, which child programs do not inherit.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  /// The numeric address of this end, which is the one that the route to the other end uses.
  std::string own_ip() const;

 private:
  int descriptor_;
};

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
