#include "parallel/runtime/graph_cache.h"

#include <algorithm>

namespace baton::parallel {

GraphCache::GraphCache(std::span<const Action> actions, Interpreter& interpreter, Stream& stream,
                       std::size_t capacity, bool graph_for_each)
    : actions_(actions),
      interpreter_(interpreter),
      stream_(stream),
      capacity_(capacity),
      graph_for_each_(graph_for_each) {}

bool GraphCache::prepare(const BatchShape& shape) {
  if (capacity_ == 0 || entries_.try_emplace(shape).second) return false;
  Entry& entry = entries_[shape];
  entry.last_used = ++uses_;
  if (entry.recording.empty()) {
    make_room();
    entry.recording = record(shape);
    ++recordings_;
  }
  return true;
}

void GraphCache::run(const BatchShape& shape, Exchange& exchange, Meter& meter) {
  const auto entry = entries_.find(shape);
  if (entry == entries_.end() || entry->second.recording.empty()) {
    run_directly(shape, exchange, meter);
    return;
  }
  for (const Piece& piece : entry->second.recording) {
    if (piece.graph) {
      stream_.launch(*piece.graph);
    } else {
      exchange.perform(actions_[piece.action], piece.tensors);
    }
    meter.passed(piece.action);
  }
}

std::vector<Tensor> GraphCache::tensors_of(const Action& action) {
  if (action.kind == Action::Kind::kWait) return {};
  return interpreter_.tensors_of(action);
}

void GraphCache::run_directly(const BatchShape& shape, Exchange& exchange, Meter& meter) {
  interpreter_.begin(shape);
  for (int i = 0; i < std::ssize(actions_); ++i) {
    if (actions_[i].computes()) {
      interpreter_.compute(actions_[i]);
    } else {
      exchange.perform(actions_[i], tensors_of(actions_[i]));
    }
    meter.passed(i);
  }
}

/// Nothing runs, and no transfer is open, while an update is recorded.
std::vector<GraphCache::Piece> GraphCache::record(const BatchShape& shape) {
  std::vector<Piece> recording;
  interpreter_.begin(shape);
  for (int next = 0; next < std::ssize(actions_);) {
    if (!actions_[next].computes()) {
      recording.push_back({nullptr, next, tensors_of(actions_[next])});
      ++next;
      continue;
    }
    std::unique_ptr<Graph> graph = stream_.capture([&] {
      do {
        interpreter_.compute(actions_[next++]);
      } while (!graph_for_each_ && next < std::ssize(actions_) && actions_[next].computes());
    });
    recording.push_back({std::move(graph), next - 1});
  }
  return recording;
}

/// The shape that goes is forgotten altogether, so it has to come twice to be recorded again.
void GraphCache::make_room() {
  if (recordings_ < capacity_) return;
  const auto age = [](const auto& item) {
    return std::pair(item.second.recording.empty(), item.second.last_used);
  };
  entries_.erase(std::min_element(entries_.begin(), entries_.end(),
                                  [&](const auto& a, const auto& b) { return age(a) < age(b); }));
  --recordings_;
}

}  // namespace baton::parallel
