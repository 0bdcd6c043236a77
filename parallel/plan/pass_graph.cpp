#include "parallel/plan/pass_graph.h"

#include <algorithm>
#include <span>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

bool has(const std::vector<ValueId>& values, ValueId id) {
  return std::ranges::find(values, id) != values.end();
}

/// Where one block's passes lie among the nodes.
struct Places {
  int first = 0;
  int parts = 1;

  int forward(int slice) const { return first + (parts > 1 ? slice : 0); }
  int backward(int slice) const { return first + parts + (parts > 1 ? parts - 1 - slice : 0); }
};

Places add_nodes(const Block& block, int index, int slices, std::vector<PassGraph::Node>& nodes) {
  const Places places{static_cast<int>(nodes.size()), block.runs_in_slices() ? slices : 1};
  const auto add = [&](Kind kind, int slice, int parts) {
    nodes.push_back({index, kind, parts > 1 ? slice : kNone, parts});
  };
  for (int s = 0; s < places.parts; ++s) add(Kind::kForward, s, places.parts);
  for (int s = places.parts - 1; s >= 0; --s) add(Kind::kBackwardInput, s, places.parts);
  add(Kind::kBackwardWeights, 0, 1);
  return places;
}

/// If either end works in slices, the link can too, and is then busy beside the compute.
bool travels_in_slices(const Model& model, int producer, ValueId id) {
  if (!model.parts().values[id].is_sequence()) return false;
  bool sliced = model.block(producer).runs_in_slices();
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

int find_carrier(const PassGraph& graph, int slice, int block, ValueId id) {
  if (slice == kNone) return kNone;
  const std::vector<ValueSpec>& specs = graph.model.parts().values;
  for (int m = static_cast<int>(graph.messages.size()) - 1; m >= 0; --m) {
    const PassGraph::Message& message = graph.messages[m];
    if (message.slice != slice || !has(graph.model.block(message.producer).reads(), id)) continue;
    const auto reader = std::ranges::find(message.readers, block, &PassGraph::Reader::block);
    // A slice can be empty on one side alone, and a transfer is empty as a whole or not at all.
    if (reader != message.readers.end() && specs[reader->values[0]].extent == specs[id].extent) {
      return m;
    }
  }
  return kNone;
}

/// The message that brings a value of message `m` to a stage. The first reader there decides.
int relaying_message(const PassGraph& graph, const std::vector<int>& stage_of, int m, int stage,
                     ValueId id) {
  const PassGraph::Message& message = graph.messages[m];
  const auto first = std::ranges::find_if(message.readers, [&](const PassGraph::Reader& reader) {
    return stage_of[reader.block] == stage && has(reader.values, id);
  });
  const int carrier = first->carriers[std::ranges::find(first->values, id) - first->values.begin()];
  if (carrier == kNone) return m;
  const int between = stage_of[graph.messages[carrier].producer];
  return between == stage || between == stage_of[message.producer] ? m : carrier;
}

bool share_any(const std::vector<ValueId>& one, const std::vector<ValueId>& other) {
  return std::ranges::find_first_of(one, other) != one.end();
}

/// `routes` are all those of one message.
void mark_sums(const PassGraph::Message& message, const std::vector<int>& stage_of,
               std::span<Route> routes) {
  for (Route& route : routes) {
    for (const Route& other : routes) {
      route.summed |= &other != &route && share_any(other.values, route.values);
    }
    for (const PassGraph::Reader& reader : message.readers) {
      route.summed |= stage_of[reader.block] == stage_of[message.producer] &&
                      share_any(reader.values, route.values);
    }
  }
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
  for (Message& message : messages) {
    for (Reader& reader : message.readers) {
      for (const ValueId id : reader.values) {
        const bool shared = message.readers.size() > 1;
        reader.carriers.push_back(shared ? find_carrier(*this, message.slice, reader.block, id)
                                         : kNone);
      }
    }
  }
}

std::vector<Route> find_routes(const PassGraph& graph, const std::vector<int>& stage_of,
                               bool relay) {
  std::vector<Route> routes;
  routes.reserve(graph.messages.size());
  std::vector<Route> relayed;  // Begun for messages that come later.
  const auto add = [](std::vector<Route>& list, std::size_t r, int m, int stage,
                      const PassGraph::Reader& reader, ValueId id) -> Route& {
    while (r < list.size() && (list[r].message != m || list[r].stage != stage)) ++r;
    Route& route = r < list.size() ? list[r] : list.emplace_back(Route{m, stage});
    if (!has(route.values, id)) route.values.push_back(id);
    if (route.readers.empty() || route.readers.back() != &reader) route.readers.push_back(&reader);
    return route;
  };
  for (int m = 0; m < std::ssize(graph.messages); ++m) {
    const PassGraph::Message& message = graph.messages[m];
    const std::size_t first = routes.size();
    for (const Route& route : relayed) {
      if (route.message == m) routes.push_back(route);
    }
    for (const PassGraph::Reader& reader : message.readers) {
      const int stage = stage_of[reader.block];
      if (stage == stage_of[message.producer]) continue;
      for (const ValueId id : reader.values) {
        const int carrier = relay ? relaying_message(graph, stage_of, m, stage, id) : m;
        if (carrier == m) {
          add(routes, first, m, stage, reader, id);
        } else {
          add(relayed, 0, carrier, stage, reader, id).summed = true;
        }
      }
    }
    mark_sums(message, stage_of, std::span(routes).subspan(first));
  }
  return routes;
}

}  // namespace baton::parallel
