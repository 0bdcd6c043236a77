#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "parallel/metering/meter.h"
#include "parallel/runtime/exchange.h"
#include "parallel/runtime/interpreter.h"

namespace baton::parallel {

/// Queues a rank's actions for one update after another, from recordings where it can.
///
/// A recording holds for one shape of batch. It is a graph for each stretch of compute, with the
/// starts and waits between them, which are never captured. A shape runs directly the first time,
/// which warms the libraries up and spares rare shapes the cost, and is recorded the second time.
class GraphCache {
 public:
  /// Keeps the graphs of the `capacity` shapes last used. With zero it records nothing.
  /// With `graph_for_each`, no graph holds more than one action, so that a meter can time each.
  GraphCache(std::span<const Action> actions, Interpreter& interpreter, Stream& stream,
             std::size_t capacity, bool graph_for_each);

  /// Comes before each run, and records the shape if that is due. Returns whether it is recorded.
  bool prepare(const BatchShape& shape);
  void run(const BatchShape& shape, Exchange& exchange, Meter& meter);

 private:
  /// A graph, or else a start or a wait.
  struct Piece {
    std::unique_ptr<Graph> graph;
    int action = 0;  // The last one of a graph.
    std::vector<Tensor> tensors;
  };
  struct Entry {
    std::vector<Piece> recording;  // Empty after the first sight.
    std::uint64_t last_used = 0;
  };

  std::vector<Tensor> tensors_of(const Action& action);
  void run_directly(const BatchShape& shape, Exchange& exchange, Meter& meter);
  std::vector<Piece> record(const BatchShape& shape);
  void make_room();

  std::span<const Action> actions_;
  Interpreter& interpreter_;
  Stream& stream_;
  std::size_t capacity_;
  bool graph_for_each_;
  std::map<BatchShape, Entry> entries_;
  std::size_t recordings_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace baton::parallel
