#include "parallel/comm/launch/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "parallel/comm/timing.h"
#include "parallel/comm/wire.h"

namespace baton::parallel {
namespace {

constexpr std::size_t kLongestNote = 1 << 20;

}  // namespace

Note to_note(const Heartbeat& heartbeat) {
  Note fields = {note::kHeartbeat, std::to_string(heartbeat.steps)};
  for (const int rank : heartbeat.awaited) fields.push_back(std::to_string(rank));
  return fields;
}

Heartbeat heartbeat_of(const Note& note) {
  Heartbeat heartbeat{.steps = std::stoull(note.at(1))};
  for (std::size_t i = 2; i < note.size(); ++i) heartbeat.awaited.push_back(std::stoi(note[i]));
  return heartbeat;
}

Note to_note(const Fault& fault) {
  return {note::kFault, std::to_string(static_cast<int>(fault.weight)),
          std::to_string(fault.thrower), fault.text.substr(0, kLongestNote / 2)};
}

Fault fault_of(const Note& note) {
  return {static_cast<Fault::Weight>(std::stoi(note.at(1))), std::stoi(note.at(2)), note.at(3)};
}

void Channel::send(const Note& note) {
  const std::lock_guard lock(mutex_);
  outbox_ += pack({pack(note)});
  flush();
}

void Channel::send_if_idle(const Note& note) {
  const std::lock_guard lock(mutex_);
  if (outbox_.empty()) outbox_ = pack({pack(note)});
  flush();
}

void Channel::flush() {
  // A broken connection shows on reading, after whatever the other end has still said.
  const ssize_t sent =
      ::send(socket_.descriptor(), outbox_.data(), outbox_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent > 0) outbox_.erase(0, sent);
}

std::optional<Note> Channel::receive() {
  while (!closed_) {
    if (std::optional<Note> note = take_note()) return note;
    std::array<char, 4096> bytes;
    const ssize_t count = recv(socket_.descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count > 0) {
      inbox_.append(bytes.data(), count);
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      break;
    } else {
      closed_ = true;
    }
  }
  return std::nullopt;
}

std::optional<Note> Channel::take_note() {
  std::uint64_t size = 0;
  if (inbox_.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, inbox_.data(), sizeof size);
  closed_ = size == 0 || size > kLongestNote;
  if (closed_ || inbox_.size() < sizeof size + size) return std::nullopt;
  try {
    Note note = unpack(std::string_view(inbox_).substr(sizeof size, size));
    inbox_.erase(0, sizeof size + size);
    return note;
  } catch (const std::out_of_range&) {
    closed_ = true;
    return std::nullopt;
  }
}

void await_input(const std::vector<const Socket*>& sockets) {
  std::vector<pollfd> watched;
  watched.reserve(sockets.size());
  for (const Socket* socket : sockets) watched.push_back({socket->descriptor(), POLLIN, 0});
  // Callers look at every socket afterwards, so an interrupted wait is only a short one.
  poll(watched.data(), watched.size(), static_cast<int>(kTick.count()));
}

}  // namespace baton::parallel
