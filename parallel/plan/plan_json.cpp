#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "parallel/plan/plan.h"

namespace baton::parallel {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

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
  if (!value->is_number_unsigned() ||
      value->get<std::uint64_t>() > static_cast<std::uint64_t>(std::numeric_limits<T>::max())) {
    refuse(fmt::format("the plan's \"{}\" must be a count, not {}", key, excerpt(*value)));
  }
  return value->get<T>();
}

bool read_switch(const Json& object, const char* key) {
  const Json value = object.value(key, Json(false));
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

Stage read_stage(const Json& object, std::size_t index, int first_block, const Model& model) {
  const std::string what = fmt::format("stage {} of the plan", index);
  require_object(object, what, {"blocks", "replicas"});
  Stage stage{{first_block, first_block}, read_count(object, "replicas", 1)};
  for (const Json& name : require_list(object, what, "blocks")) {
    if (stage.blocks.end == model.block_count()) {
      refuse(fmt::format("{} has the block {} after the model's last", what, excerpt(name)));
    }
    const std::string& expected = model.block(stage.blocks.end++).name();
    if (name != expected) {
      refuse(fmt::format("{} has the block {} where the model has \"{}\"", what, excerpt(name),
                         expected));
    }
  }
  return stage;
}

/// "strategy" and "ranks" follow from the stages. They may be left out, but must not mislead.
void require_derived(const Json& object, const char* key, const Json& actual) {
  const Json stated = object.value(key, actual);
  if (stated != actual) {
    refuse(fmt::format("the plan's \"{}\" is {}, but its stages make it {}", key, excerpt(stated),
                       actual.dump()));
  }
}

Json parse(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.kind] the cause"
    refuse(fmt::format("the plan is not JSON: {:.200}", message.substr(message.find(' ') + 1)));
  }
}

}  // namespace

std::string to_json(const Plan& plan, const Model& model) {
  Json stages = Json::array();
  for (const Stage& stage : plan.stages) {
    Json names = Json::array();
    for (int b = stage.blocks.begin; b < stage.blocks.end; ++b) {
      names.push_back(model.block(b).name());
    }
    stages.push_back({{"replicas", stage.replicas}, {"blocks", names}});
  }
  const Json object = {{"format_version", kFormatVersion},
                       {"strategy", name_of(plan.strategy())},
                       {"ranks", plan.ranks()},
                       {"micro_batches", plan.micro_batches},
                       {"schedule", name_of(plan.schedule)},
                       {"half_exchange", plan.half_exchange},
                       {"sharded_update", plan.sharded_update},
                       {"bucket_bytes", plan.bucket_bytes},
                       {"stages", stages}};
  return object.dump(2) + "\n";
}

Plan plan_from_json(std::string_view text, const Model& model) {
  const Json file = parse(text);
  // The planner's ranking stands for the plan that it chose.
  const Json& object =
      file.contains("candidates") && file.contains("chosen") ? file["chosen"] : file;
  if (const int version = read_count(object, "format_version", kFormatVersion);
      version != kFormatVersion) {
    refuse(fmt::format("the plan has format version {}, and this Baton reads version {}", version,
                       kFormatVersion));
  }
  require_object(object, "the plan",
                 {"format_version", "strategy", "ranks", "micro_batches", "schedule",
                  "half_exchange", "sharded_update", "bucket_bytes", "stages"});
  Plan plan;
  for (const Json& stage : require_list(object, "the plan", "stages")) {
    const int first_block = plan.stages.empty() ? 0 : plan.stages.back().blocks.end;
    plan.stages.push_back(read_stage(stage, plan.stages.size(), first_block, model));
  }
  plan.micro_batches = read_count(object, "micro_batches", plan.micro_batches);
  plan.schedule = read_schedule(object, plan.schedule);
  plan.half_exchange = read_switch(object, "half_exchange");
  plan.sharded_update = read_switch(object, "sharded_update");
  plan.bucket_bytes = read_count(object, "bucket_bytes", plan.bucket_bytes);
  validate(plan, model);
  require_derived(object, "strategy", name_of(plan.strategy()));
  require_derived(object, "ranks", plan.ranks());
  return plan;
}

}  // namespace baton::parallel
