#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "layers/backend/device.h"

namespace baton::decode {

/// A store of graphs by shape starts afresh once it has about this many.
inline constexpr std::size_t kMaxShapes = 256;

/// Work that is the same every time, which a GPU therefore replays as a graph. The first time runs
/// directly, so that libraries can set up.
class Replay {
 public:
  void run(const Device& device, Stream& stream, const std::function<void()>& work) {
    if (!std::exchange(tried_, true) || !device.info().asynchronous) return work();
    if (!graph_) graph_ = stream.capture(work);
    stream.launch(*graph_);
  }

 private:
  bool tried_ = false;
  std::unique_ptr<Graph> graph_;
};

}  // namespace baton::decode
