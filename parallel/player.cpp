#include "parallel/player.h"

#include <algorithm>

namespace baton::parallel {

Player::Player(std::span<const Action> actions, Interpreter& interpreter, Stream& stream,
               std::size_t capacity)
    : actions_(actions), interpreter_(interpreter), stream_(stream), capacity_(capacity) {}

void Player::play(const BatchShape& shape, Exchange& exchange) {
  if (capacity_ == 0 || entries_.try_emplace(shape).second) {
    run_directly(shape, exchange);
    return;
  }
  Entry& entry = entries_[shape];
  entry.last_used = ++plays_;
  if (entry.recording.empty()) {
    make_room();
    entry.recording = record(shape);
    ++recordings_;
  }
  for (const Piece& piece : entry.recording) {
    if (piece.graph) {
      stream_.launch(*piece.graph);
    } else {
      exchange.perform(piece.action, piece.tensors);
    }
  }
}

std::vector<Tensor> Player::tensors_of(const Action& action) {
  if (action.kind == Action::Kind::kWait) return {};
  return interpreter_.tensors_of(action);
}

void Player::run_directly(const BatchShape& shape, Exchange& exchange) {
  interpreter_.begin(shape);
  for (const Action& action : actions_) {
    if (action.computes()) {
      interpreter_.compute(action);
    } else {
      exchange.perform(action, tensors_of(action));
    }
  }
}

/// Nothing runs, and no transfer is open, while an update is recorded.
std::vector<Player::Piece> Player::record(const BatchShape& shape) {
  std::vector<Piece> recording;
  interpreter_.begin(shape);
  for (auto next = actions_.begin(); next != actions_.end();) {
    if (next->computes()) {
      recording.push_back({stream_.capture([&] {
        for (; next != actions_.end() && next->computes(); ++next) interpreter_.compute(*next);
      })});
    } else {
      recording.push_back({nullptr, *next, tensors_of(*next)});
      ++next;
    }
  }
  return recording;
}

/// The shape that goes is forgotten altogether, so it has to come twice to be recorded again.
void Player::make_room() {
  if (recordings_ < capacity_) return;
  const auto age = [](const auto& item) {
    return std::pair(item.second.recording.empty(), item.second.last_used);
  };
  entries_.erase(std::min_element(entries_.begin(), entries_.end(),
                                  [&](const auto& a, const auto& b) { return age(a) < age(b); }));
  --recordings_;
}

}  // namespace baton::parallel
