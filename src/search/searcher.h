#pragma once

#include <array>
#include <functional>
#include <map>
#include <utility>

#include "src/search/search.h"

namespace baton::decode {

/// Takes many sentences through a search. Whenever some have ended, others get their slots, so no
/// work is spent on waiting for the longest of a batch. On a CPU, where every row costs time, the
/// last ones then move to ever narrower searches. For each size of search it keeps the layout
/// and the graphs, so that a known size costs the host a few copies and launches.
class Searcher {
 public:
  using Batch = std::vector<SlotRequest>;
  using Results = std::vector<std::vector<Hypothesis>>;

  /// `on_batch` is called once for each batch.
  Searcher(Workspace& workspace, std::function<void()> on_batch);

  /// The best `wanted` hypotheses for each request, in one list. The sentences of a batch are
  /// encoded together. None is empty, or longer than one before it.
  Results run(std::span<const Batch> batches, const SearchOptions& options, int wanted);
  /// Gives up all layouts, and their memory on the device. Another model needs this.
  void forget();

 private:
  class Session;

  struct Known {
    Search search;
    Replay advance;
    int moves = 0;                                     // Of the memory that `admissions` read.
    std::map<std::pair<int, int>, Replay> admissions;  // By the encoded batch's shape.
  };

  Search::Size size_for(std::span<const Batch> batches, const SearchOptions& options) const;
  /// A search in `memory`, which grows if it must.
  Search lay_out(const Search::Size& size, const SearchOptions& options, GrowingBuffer& memory);
  Known& find(const Search::Size& size, const SearchOptions& options);

  Workspace& workspace_;
  std::function<void()> on_batch_;
  bool asynchronous_;
  Encoders encoders_;
  GrowingBuffer memory_;
  std::array<GrowingBuffer, 2> narrow_memory_;  // Narrower searches take turns in these.
  DoubleBuffer orders_;
  DoubleBuffer reports_;
  // All lie in `memory_`. That is safe because a session sets every slot afresh.
  std::map<std::pair<SearchOptions, Search::Size>, Known> known_;
};

}  // namespace baton::decode
