#include "src/report/page/run_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "data/base/input_error.h"
#include "src/report/uses.h"

namespace baton::report {
namespace {

namespace fs = std::filesystem;
using json = nlohmann::ordered_json;
using parallel::Use;

template <typename Read>
auto read_json(std::string_view text, const std::string& name, const char* kind, const Read& read) {
  try {
    return read(parallel::parse_json(text, name));
  } catch (const std::invalid_argument& failure) {
    throw data::InputError(failure.what());
  } catch (const json::exception& failure) {
    const std::string_view what = failure.what();
    throw data::InputError(
        fmt::format("{} is not {}: {:.200}", name, kind, what.substr(what.find(' ') + 1)));
  }
}

Use use_named(const std::string& key) {
  const auto* found =
      std::ranges::find(parallel::kUses, key, [](Use use) { return names_of(use).key; });
  return found != parallel::kUses.end() ? *found : Use::kHost;
}

std::vector<PlanFigures> plans_in(const json& list) {
  std::vector<PlanFigures> plans;
  for (const json& plan : list) {
    plans.push_back({.strategy = plan.at("strategy"),
                     .ranks = plan.at("ranks"),
                     .micro_batches = plan.value("micro_batches", 1),
                     .step_ms = plan.at("predicted_step_ms"),
                     .exchange_ms = plan.value("predicted_exchange_ms", 0.0),
                     .idle_ms = plan.value("predicted_idle_ms", 0.0),
                     .words_per_second = plan.value("predicted_wps", 0.0)});
    if (plan.value("measured_step_ms", json()).is_number()) {
      plans.back().measured_ms = plan.at("measured_step_ms").get<double>();
    }
  }
  return plans;
}

}  // namespace

std::vector<store::Record> read_journal(const fs::path& path) {
  std::vector<store::Record> records;
  if (!fs::exists(path)) return records;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    try {
      records.push_back(store::Record::parse(line, ""));
    } catch (const data::InputError&) {
      // A run that is still going on, or was killed, may leave half a line.
    }
  }
  if (!file.eof()) throw data::InputError(fmt::format("cannot read {}", path.string()));
  return records;
}

Timeline read_timeline(const fs::path& path) {
  return read_json(store::read_json_text(path), path, "a timeline", [](const json& all) {
    Timeline timeline{.first_step = all.at("first_step"), .last_step = all.at("last_step")};
    for (const json& rank : all.at("ranks")) {
      timeline.ranks.push_back({.role = rank.at("role")});
      for (const json& span : rank.at("spans")) {
        timeline.ranks.back().spans.push_back({.begin = span.at(0),
                                               .end = span.at(1),
                                               .use = use_named(span.at(2)),
                                               .name = span.at(3)});
      }
    }
    return timeline;
  });
}

Planning parse_planning(std::string_view text, const std::string& name) {
  return read_json(text, name, "the JSON of `baton plan` or `baton compare`", [](const json& all) {
    return Planning{.hardware = all.value("hardware", ""),
                    .block_times = all.value("block_times", ""),
                    .reason = all.value("reason", ""),
                    .batch_size = all.value("batch_size", 0),
                    .emulated = all.value("emulated", false),
                    .candidates = plans_in(all.at("candidates")),
                    .scaling = plans_in(all.value("scaling", json::array())),
                    .compared = plans_in(all.value("compared", json::array()))};
  });
}

}  // namespace baton::report
