#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "parallel/comm/launch/socket.h"
#include "parallel/comm/liveness.h"

namespace baton::parallel {

/// A kind, and then its fields.
using Note = std::vector<std::string>;

/// The kinds of note that pass between rank 0's supervisor and another rank's.
namespace note {
inline constexpr const char* kHello = "baton 1";  ///< Token, rank, count. It names the protocol.
inline constexpr const char* kAnswer = "answer";  ///< To that: why it is refused, or empty.
inline constexpr const char* kHeartbeat = "heartbeat";
inline constexpr const char* kEntry = "entry";  ///< Key and value, for the store.
inline constexpr const char* kFault = "fault";
inline constexpr const char* kFailed = "failed";  ///< The job has, and someone has told the user.
}  // namespace note

Note to_note(const Heartbeat& heartbeat);
Note to_note(const Fault& fault);
/// These throw std::logic_error on a malformed note.
Heartbeat heartbeat_of(const Note& note);
Fault fault_of(const Note& note);

/// Carries notes over a socket, and never blocks. Any thread may send; one thread receives.
class Channel {
 public:
  explicit Channel(Socket socket) : socket_(std::move(socket)) {}

  const Socket& socket() const { return socket_; }

  /// What the socket does not take at once goes with a later call.
  void send(const Note& note);
  /// Sends nothing while earlier notes are held up, so that they do not pile up for a stopped rank.
  void send_if_idle(const Note& note);

  /// The next note that has come whole.
  std::optional<Note> receive();
  /// Whether the other end has gone, or has sent something that is not a note.
  bool closed() const { return closed_; }

 private:
  void flush();
  std::optional<Note> take_note();

  Socket socket_;
  std::mutex mutex_;
  std::string outbox_;
  std::string inbox_;
  bool closed_ = false;
};

}  // namespace baton::parallel
