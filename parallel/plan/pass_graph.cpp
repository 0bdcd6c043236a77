#include "parallel/plan/pass_graph.h"

#include <algorithm>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

bool has(const std::vector<ValueId>& values, ValueId id) {
  return std::ranges::find(values, id) != values.end();
}

/// Where one block's passes lie among the nodes.
struct Places {
  int first = 0;
  int forward_parts = 1;
  int backward_parts = 1;

  int forward(int slice) const { return first + (forward_parts > 1 ? slice : 0); }
  int backward(int slice) const {
    return first + forward_parts + (backward_parts > 1 ? backward_parts - 1 - slice : 0);
  }
};

Places add_nodes(const Block& block, int index, int slices, std::vector<PassGraph::Node>& nodes) {
  const Places places{static_cast<int>(nodes.size()),
                      block.slicing() == Block::Slicing::kNone ? 1 : slices,
                      block.slicing() == Block::Slicing::kBoth ? slices : 1};
  const auto add = [&](Kind kind, int slice, int parts) {
    nodes.push_back({index, kind, parts > 1 ? slice : kNone, parts});
  };
  for (int s = 0; s < places.forward_parts; ++s) add(Kind::kForward, s, places.forward_parts);
  for (int s = places.backward_parts - 1; s >= 0; --s) {
    add(Kind::kBackwardInput, s, places.backward_parts);
  }
  add(Kind::kBackwardWeights, 0, 1);
  return places;
}

/// If either end works in slices, the link can too, and is then busy beside the compute.
bool travels_in_slices(const Model& model, int producer, ValueId id) {
  if (!model.parts().values[id].is_sequence()) return false;
  bool sliced = model.block(producer).slicing() != Block::Slicing::kNone;
  for (int b = producer + 1; b < model.block_count(); ++b) {
    sliced = sliced || has(model.block(b).sliced_reads(), id);
  }
  return sliced;
}

PassGraph::Message make_message(const Model& model, const std::vector<Places>& places, int producer,
                                const std::vector<ValueId>& values, int slice, int slices) {
  const int last = slice == kNone ? slices - 1 : slice;
  PassGraph::Message message{producer, slice, places[producer].forward(last),
                             places[producer].backward(last)};
  for (int b = producer + 1; b < model.block_count(); ++b) {
    PassGraph::Reader reader{.block = b};
    int first = std::max(slice, 0);
    for (const ValueId id : values) {
      if (!has(model.block(b).reads(), id)) continue;
      reader.values.push_back(id);
      if (!has(model.block(b).sliced_reads(), id)) first = 0;
    }
    reader.needed_by = places[b].forward(first);
    reader.returned_by = places[b].backward(first);
    if (!reader.values.empty()) message.readers.push_back(std::move(reader));
  }
  return message;
}

}  // namespace

PassGraph::PassGraph(const Model& for_model, int time_slices) : model(for_model) {
  std::vector<Places> places(model.block_count());
  for (int b = 0; b < model.block_count(); ++b) {
    places[b] = add_nodes(model.block(b), b, time_slices, nodes);
  }
  for (int b = 0; b < model.block_count(); ++b) {
    std::vector<ValueId> sliced;
    std::vector<ValueId> whole;
    for (const ValueId id : model.block(b).writes()) {
      (time_slices > 1 && travels_in_slices(model, b, id) ? sliced : whole).push_back(id);
    }
    for (int s = kNone; s < time_slices; ++s) {
      Message message = make_message(model, places, b, s == kNone ? whole : sliced, s, time_slices);
      if (!message.readers.empty()) messages.push_back(std::move(message));
    }
  }
}

std::vector<Route> find_routes(const PassGraph& graph, const std::vector<int>& stage_of) {
  std::vector<Route> routes;
  for (int m = 0; m < std::ssize(graph.messages); ++m) {
    const PassGraph::Message& message = graph.messages[m];
    const std::size_t first = routes.size();
    for (const PassGraph::Reader& reader : message.readers) {
      const int stage = stage_of[reader.block];
      if (stage == stage_of[message.producer]) continue;
      std::size_t r = first;
      while (r < routes.size() && routes[r].stage != stage) ++r;
      if (r == routes.size()) {
        routes.push_back({m, stage, reader.values});
        continue;
      }
      for (const ValueId id : reader.values) {
        if (!has(routes[r].values, id)) routes[r].values.push_back(id);
      }
    }
  }
  return routes;
}

}  // namespace baton::parallel
