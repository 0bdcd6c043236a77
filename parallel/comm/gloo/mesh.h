#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "parallel/comm/liveness.h"
#include "parallel/comm/store.h"

namespace gloo {
class Context;
namespace transport {
class UnboundBuffer;
}
}  // namespace gloo

namespace baton::parallel {

/// The supervisor decides what is a stall. Gloo cannot tell one from a long evaluation.
inline constexpr std::chrono::hours kNever{24 * 365};

/// Keeps apart the messages of users that run side by side.
enum class Topic : std::uint8_t { kControl, kPair, kTerm, kResult };

/// Messages between two ranks are matched in order among those of the same label.
struct Label {
  Topic topic = Topic::kControl;
  /// Sizes and types go in here. Gloo aborts on a message that is too long and takes a short one in
  /// silence, so ranks that disagree had better wait for each other until the job is seen to stall.
  std::uint64_t detail = 0;
};

/// A send or a receive that Gloo's thread carries out. Once it is dropped, its memory is left
/// alone.
class Message {
 public:
  Message(std::unique_ptr<gloo::transport::UnboundBuffer> buffer, int peer, bool sending);
  Message(Message&&) noexcept;
  Message& operator=(Message&&) noexcept;
  ~Message();

  /// Throws LinkError if the connection breaks, on `stop`, or at the time-out.
  void wait(const std::stop_token& stop, std::chrono::milliseconds timeout = kNever);

 private:
  std::unique_ptr<gloo::transport::UnboundBuffer>
      buffer_;  ///< Null if there is nothing to wait for.
  int peer_;
  bool sending_;
};

/// Gloo's TCP connections from this rank to all others. Safe on any thread.
class Mesh {
 public:
  /// Every rank makes one at the same time. It listens only at `ip`.
  Mesh(Store& store, Liveness& liveness, const std::string& ip);

  Message send(int peer, Label label, const void* data, std::size_t bytes);
  Message receive(int peer, Label label, void* data, std::size_t bytes);

 private:
  void greet_all(Liveness& liveness, std::chrono::milliseconds timeout);
  Message post(bool sending, int peer, Label label, void* data, std::size_t bytes);

  std::shared_ptr<gloo::Context> context_;
};

}  // namespace baton::parallel
