#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <stdexcept>
#include <utility>

#include "parallel/json/parse.h"
#include "parallel/plan/plan.h"

namespace baton::parallel {
namespace {

using Json = nlohmann::ordered_json;

/// A chain keeps the first version, and its keys, so that an older Baton still reads it.
constexpr int kChainVersion = 1;
constexpr int kWavefrontVersion = 2;

[[noreturn]] void refuse(const std::string& why) {
  throw std::invalid_argument(why);
}

/// For a message, which a long value must not swamp.
std::string excerpt(const Json& value) {
  return fmt::format("{:.80}", value.dump());
}

/// Figures about a plan, as opposed to settings, have keys with these prefixes.
bool is_figure(std::string_view key) {
  return key.starts_with("predicted_") || key.starts_with("measured_");
}

void require_object(const Json& value, const std::string& what,
                    std::initializer_list<std::string_view> keys) {
  if (!value.is_object()) refuse(what + " must be a JSON object");
  for (const auto& item : value.items()) {
    if (std::find(keys.begin(), keys.end(), item.key()) == keys.end() && !is_figure(item.key())) {
      refuse(fmt::format("{} has the unknown key \"{:.80}\"", what, item.key()));
    }
  }
}

const Json& require_list(const Json& object, const std::string& what, const char* key) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array() || list->empty()) {
    refuse(fmt::format("{} needs \"{}\", a list that is not empty", what, key));
  }
  return *list;
}

template <typename T>
T read_count(const Json& object, const char* key, T otherwise) {
  const auto value = object.find(key);
  if (value == object.end()) return otherwise;
  const std::optional<std::int64_t> count = whole_number(*value);
  if (!count || *count < 0 || !std::in_range<T>(*count)) {
    refuse(fmt::format("the plan's \"{}\" must be a count, not {}", key, excerpt(*value)));
  }
  return static_cast<T>(*count);
}

bool read_switch(const Json& object, const char* key, bool otherwise = false) {
  const Json value = object.value(key, Json(otherwise));
  if (!value.is_boolean()) {
    refuse(fmt::format("the plan's \"{}\" must be true or false, not {}", key, excerpt(value)));
  }
  return value.get<bool>();
}

Schedule read_schedule(const Json& object, Schedule otherwise) {
  const Json value = object.value("schedule", Json(name_of(otherwise)));
  for (const Schedule schedule : {Schedule::kGPipe, Schedule::k1F1B, Schedule::kDeferred}) {
    if (value == name_of(schedule)) return schedule;
  }
  refuse("the plan's \"schedule\" must be gpipe, 1f1b or deferred, not " + excerpt(value));
}

int find_block(const Json& name, const std::string& what, const Model& model) {
  std::string known;
  for (int b = 0; b < model.block_count(); ++b) {
    if (name == model.block(b).name()) return b;
    known += (b > 0 ? ", " : "") + model.block(b).name();
  }
  refuse(fmt::format("{} has the block {}, but the model has {:.600}", what, excerpt(name), known));
}

Stage read_stage(const Json& object, std::size_t index, const Model& model) {
  const std::string what = fmt::format("stage {} of the plan", index);
  require_object(object, what, {"blocks", "replicas"});
  std::set<int> blocks;
  for (const Json& name : require_list(object, what, "blocks")) {
    if (!blocks.insert(find_block(name, what, model)).second) {
      refuse(fmt::format("{} has the block {} twice", what, excerpt(name)));
    }
  }
  return {BlockSet::of({blocks.begin(), blocks.end()}), read_count(object, "replicas", 1)};
}

double read_time(const Json& value) {
  if (!value.is_number()) refuse("the plan's timing has " + excerpt(value) + " for a time");
  return value.get<double>();
}

Timing read_timing(const Json& object, const Model& model) {
  require_object(object, "the plan's timing", {"passes_ms", "latency_ms", "sequence_ms", "duplex"});
  Timing timing{.latency = read_time(object.value("latency_ms", Json(0))),
                .sequence = read_time(object.value("sequence_ms", Json(0))),
                .duplex = read_switch(object, "duplex", true)};
  const Json passes = object.value("passes_ms", Json());
  for (int b = 0; b < model.block_count(); ++b) {
    const auto times = passes.find(model.block(b).name());
    if (times == passes.end() || !times->is_array() || times->size() != 3) {
      refuse(fmt::format("the plan's timing needs three times for \"{}\" in \"passes_ms\"",
                         model.block(b).name()));
    }
    timing.passes.push_back(
        {read_time(times->at(0)), read_time(times->at(1)), read_time(times->at(2))});
  }
  return timing;
}

Json json_of(const Timing& timing, const Model& model) {
  Json passes = Json::object();
  for (int b = 0; b < model.block_count(); ++b) passes[model.block(b).name()] = timing.passes.at(b);
  return {{"passes_ms", passes},
          {"latency_ms", timing.latency},
          {"sequence_ms", timing.sequence},
          {"duplex", timing.duplex}};
}

/// "strategy" and "ranks" follow from the stages. They may be left out, but must not mislead.
void require_derived(const Json& object, const char* key, const Json& actual) {
  const Json stated = object.value(key, actual);
  if (stated != actual) {
    refuse(fmt::format("the plan's \"{}\" is {}, but its stages make it {}", key, excerpt(stated),
                       actual.dump()));
  }
}

}  // namespace

std::string to_json(const Plan& plan, const Model& model) {
  const Model& split = model.with_softmax_shards(plan.softmax_shards);
  Json stages = Json::array();
  for (const Stage& stage : plan.stages) {
    Json names = Json::array();
    for (const int b : stage.blocks.list()) names.push_back(split.block(b).name());
    stages.push_back({{"replicas", stage.replicas}, {"blocks", names}});
  }
  Json object = {{"format_version", plan.is_wavefront() ? kWavefrontVersion : kChainVersion},
                 {"strategy", name_of(plan.strategy())},
                 {"ranks", plan.ranks()},
                 {"micro_batches", plan.micro_batches},
                 {"schedule", name_of(plan.schedule)},
                 {"half_exchange", plan.half_exchange},
                 {"sharded_update", plan.sharded_update},
                 {"bucket_bytes", plan.bucket_bytes}};
  if (plan.is_wavefront()) {
    object["time_slices"] = plan.time_slices;
    object["softmax_shards"] = plan.softmax_shards;
  }
  if (plan.relay) object["relay"] = true;
  object["stages"] = stages;
  if (!plan.timing.passes.empty()) object["timing"] = json_of(plan.timing, split);
  return object.dump(2) + "\n";
}

Plan plan_from_json(std::string_view text, const Model& model) {
  const Json file = parse_json(text, "the plan");
  // The planner's ranking stands for the plan that it chose.
  const Json& object =
      file.contains("candidates") && file.contains("chosen") ? file["chosen"] : file;
  if (const int version = read_count(object, "format_version", kChainVersion);
      version != kChainVersion && version != kWavefrontVersion) {
    refuse(fmt::format("the plan has format version {}, and this Baton reads versions {} and {}",
                       version, kChainVersion, kWavefrontVersion));
  }
  require_object(object, "the plan",
                 {"format_version", "strategy", "ranks", "micro_batches", "schedule",
                  "half_exchange", "sharded_update", "bucket_bytes", "stages", "time_slices",
                  "softmax_shards", "timing", "relay"});
  Plan plan{.time_slices = read_count(object, "time_slices", 1),
            .softmax_shards = read_count(object, "softmax_shards", 1)};
  if (plan.softmax_shards > kMaxSoftmaxShards) {
    refuse(fmt::format("the plan's \"softmax_shards\" must be at most {}", kMaxSoftmaxShards));
  }
  const Model& split = model.with_softmax_shards(plan.softmax_shards);
  for (const Json& stage : require_list(object, "the plan", "stages")) {
    plan.stages.push_back(read_stage(stage, plan.stages.size(), split));
  }
  if (object.contains("timing")) plan.timing = read_timing(object["timing"], split);
  plan.micro_batches = read_count(object, "micro_batches", plan.micro_batches);
  plan.schedule = read_schedule(object, plan.schedule);
  plan.half_exchange = read_switch(object, "half_exchange");
  plan.sharded_update = read_switch(object, "sharded_update");
  plan.relay = read_switch(object, "relay");
  plan.bucket_bytes = read_count(object, "bucket_bytes", plan.bucket_bytes);
  validate(plan, model);
  require_derived(object, "strategy", name_of(plan.strategy()));
  require_derived(object, "ranks", plan.ranks());
  return plan;
}

}  // namespace baton::parallel
