#pragma once

#include <array>
#include <map>
#include <memory>
#include <utility>

#include "src/decode/workspace.h"

namespace baton::decode {

/// Runs the search of one batch after another. For each shape it keeps the layout and the graphs,
/// so that a batch of a known shape costs the host a few copies and launches.
class Searcher {
 public:
  explicit Searcher(Workspace& workspace);

  /// The best `wanted` hypotheses for each request.
  std::vector<std::vector<Hypothesis>> run(std::span<const Request> requests,
                                           const SearchOptions& options, int wanted);
  /// Call it when the workspace gets another model.
  void forget() { known_.clear(); }

 private:
  struct Known {
    Search search;
    bool started = false;  ///< The first time runs directly, so that libraries can set up.
    bool stepped = false;
    std::unique_ptr<Graph> start;
    std::unique_ptr<Graph> steps;
  };

  Known& find(const BatchShape& shape, const SearchOptions& options);
  void queue(const std::function<void()>& work, bool& tried, std::unique_ptr<Graph>& graph);

  Workspace& workspace_;
  bool asynchronous_;
  Room mirror_;
  std::array<std::unique_ptr<Event>, 2> polled_;
  SearchOptions options_;  // What `known_` holds for, with `moves_` of the workspace's memory.
  int moves_ = 0;
  std::map<std::pair<int, int>, Known> known_;  // By sentences and source length.
};

}  // namespace baton::decode
