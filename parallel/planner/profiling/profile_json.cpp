#include "parallel/planner/hardware/json_reader.h"
#include "parallel/planner/profiling/profile.h"

namespace baton::parallel {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr double kMostSeconds = 1e6;
/// In the order of Queueing.
constexpr const char* kQueueings[] = {"one at a time", "each way in order", "each way"};

Json json_of(const BlockCost& cost) {
  return {cost.forward, cost.backward_input, cost.backward_weights};
}

Json json_of(const Link& link) {
  Json groups = Json::array();
  for (const auto& [members, curve] : link.all_reduce) {
    groups.push_back({{"ranks", members}, {"seconds", curve}});
  }
  return {{"send", link.send}, {"all_reduce", groups}};
}

Json json_of(const Topology& topology) {
  return {{"machines", topology.machines},
          {"inner", json_of(topology.inner)},
          {"network", json_of(topology.network)},
          {"queueing", kQueueings[static_cast<int>(topology.queueing)]},
          {"drag", topology.drag},
          {"crowding", topology.crowding},
          {"host_seconds", topology.host_seconds}};
}

Json json_of(double sentences, const SizeTimes& times) {
  Json size = {{"sentences", sentences}, {"blocks", Json::array()}, {"ranges", Json::array()}};
  for (const BlockCost& block : times.blocks) size["blocks"].push_back(json_of(block));
  for (const RangeTimes& range : times.ranges) {
    size["ranges"].push_back({{"begin", range.blocks.begin},
                              {"end", range.blocks.end},
                              {"passes", json_of(range.passes)},
                              {"backward", range.backward}});
  }
  return size;
}

double seconds_in(const JsonReader& value) {
  return value.number(0, kMostSeconds);
}

BlockCost read_passes(const JsonReader& list) {
  const std::vector<JsonReader> passes = list.items(3);
  return {seconds_in(passes[0]), seconds_in(passes[1]), seconds_in(passes[2])};
}

Curve read_curve(const JsonReader& list) {
  Curve curve;
  for (const JsonReader& point : list.items()) {
    curve[point.items(2)[0].number()] = seconds_in(point.items(2)[1]);
  }
  return curve;
}

Link read_link(const JsonReader& object) {
  Link link{read_curve(object["send"])};
  for (const JsonReader& group : object["all_reduce"].items()) {
    link.all_reduce[group["ranks"].count(2, kMaxRanks)] = read_curve(group["seconds"]);
  }
  return link;
}

Queueing read_queueing(const JsonReader& word) {
  const auto* const found = std::ranges::find(kQueueings, word.text());
  if (found == std::end(kQueueings)) word.refuse("a way of queueing");
  return static_cast<Queueing>(found - kQueueings);
}

Topology read_topology(const JsonReader& object) {
  Topology topology{.machines = {},
                    .inner = read_link(object["inner"]),
                    .network = read_link(object["network"]),
                    .queueing = read_queueing(object["queueing"]),
                    .drag = object["drag"].number(0, 1),
                    .crowding = read_curve(object["crowding"]),
                    .host_seconds = seconds_in(object["host_seconds"])};
  const std::vector<JsonReader> ranks = object["machines"].items(1);
  if (ranks.size() > kMaxRanks) object["machines"].refuse("shorter");
  for (const JsonReader& machine : ranks) {
    topology.machines.push_back(machine.count(0, static_cast<int>(ranks.size()) - 1));
  }
  return topology;
}

SizeTimes read_size(const JsonReader& object) {
  SizeTimes times;
  for (const JsonReader& block : object["blocks"].items(1)) {
    times.blocks.push_back(read_passes(block));
  }
  const int blocks = static_cast<int>(times.blocks.size());
  if (sum(times.blocks, {0, blocks}).total() == 0) object["blocks"].refuse("times above zero");
  for (const JsonReader& range : object["ranges"].items()) {
    const int begin = range["begin"].count(0, blocks - 1);
    times.ranges.push_back({{begin, range["end"].count(begin + 1, blocks)},
                            read_passes(range["passes"]),
                            seconds_in(range["backward"])});
  }
  return times;
}

}  // namespace

std::string to_json(const Profile& profile) {
  Json object = {{"format_version", kFormatVersion},
                 {"device", profile.device},
                 {"cores", profile.cores},
                 {"compute_capability", profile.compute_capability},
                 {"memory_bytes", profile.memory_bytes},
                 {"subject", profile.subject},
                 {"positions", profile.positions},
                 {"launch_seconds", profile.launch},
                 {"feed_seconds", profile.feed},
                 {"norm_seconds_per_element", profile.norm},
                 {"update_seconds_per_element", profile.update},
                 {"sizes", Json::array()}};
  for (const auto& [sentences, times] : profile.sizes) {
    object["sizes"].push_back(json_of(sentences, times));
  }
  for (const BlockCost& block : profile.slice_costs)
    object["slice_seconds"].push_back(json_of(block));
  if (profile.topology) object["topology"] = json_of(*profile.topology);
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Profile profile_from_json(std::string_view text) {
  const nlohmann::json parsed = JsonReader::parse(text);
  const JsonReader object(parsed);
  object.require_version(kFormatVersion);
  Profile profile{.device = object["device"].text(),
                  .cores = object["cores"].count(1, 1 << 20),
                  .compute_capability = object["compute_capability"].count(0, 1000),
                  .memory_bytes = static_cast<std::size_t>(object["memory_bytes"].number(1)),
                  .subject = object["subject"].text(),
                  .positions = object["positions"].number(1),
                  .launch = seconds_in(object["launch_seconds"]),
                  .feed = seconds_in(object["feed_seconds"]),
                  .norm = seconds_in(object["norm_seconds_per_element"]),
                  .update = seconds_in(object["update_seconds_per_element"])};
  for (const JsonReader& size : object["sizes"].items(1)) {
    SizeTimes times = read_size(size);
    if (!profile.sizes.empty() &&
        times.blocks.size() != profile.sizes.begin()->second.blocks.size()) {
      size["blocks"].refuse("as long as in the other sizes");
    }
    profile.sizes[size["sentences"].number(1e-6)] = std::move(times);
  }
  if (object.has("slice_seconds")) {
    for (const JsonReader& block : object["slice_seconds"].items()) {
      profile.slice_costs.push_back(read_passes(block));
    }
    if (profile.slice_costs.size() != profile.sizes.begin()->second.blocks.size()) {
      object["slice_seconds"].refuse("as long as a size's blocks");
    }
  }
  if (object.has("topology")) profile.topology = read_topology(object["topology"]);
  return profile;
}

}  // namespace baton::parallel
