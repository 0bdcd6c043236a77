#include "parallel/comm/launch/channel.h"

#include <cstring>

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
  outbox_.erase(0, socket_.write_some(outbox_));
}

std::optional<Note> Channel::receive() {
  while (!closed_) {
    if (std::optional<Note> note = take_note()) return note;
    const std::size_t had = inbox_.size();
    closed_ = closed_ || !socket_.read_some(inbox_);
    if (inbox_.size() == had) break;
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

}  // namespace baton::parallel
