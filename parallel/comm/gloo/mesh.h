#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "parallel/comm/store.h"
#include "parallel/comm/liveness.h"

namespace gloo {
class Context;
namespace transport {
class UnboundBuffer;
}
}  // namespace gloo

namespace baton::parallel {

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

  /// Throws LinkError if the connection breaks, or on `stop`.
  void wait(const std::stop_token& stop);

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
  Message post(bool sending, int peer, Label label, void* data, std::size_t bytes);

  std::shared_ptr<gloo::Context> context_;
};

}  // namespace baton::parallel
