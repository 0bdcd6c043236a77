#include "src/plan/output.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "data/text/text.h"
#include "parallel/planner/profiling/stage_benchmark.h"
#include "src/plan/reason.h"

namespace baton::plan {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

constexpr int kFormatVersion = 1;
/// In the order of Source.
constexpr const char* kSourceNames[] = {"none", "measured", "saved profile", "model of the card",
                                        "cluster description"};
constexpr const char* kSourceWords[] = {"", "were measured here", "come from a saved profile",
                                        "come from a model of the card, not from a measurement",
                                        "come from the cluster's description"};
constexpr std::size_t kTextColumns = 4;

std::optional<double> predicted_speed_up(const Planning& planning, const Finalist& one) {
  if (!planning.one_device) return std::nullopt;
  return planning.one_device->prediction.step_seconds / one.prediction.step_seconds;
}

std::optional<double> measured_speed_up(const Planning& planning, const std::vector<Compared>& all,
                                        const Compared& one) {
  std::optional<double> alone;
  for (const Compared& other : all) {
    if (planning.finalists[other.finalist].plan.ranks() > 1) continue;
    alone = std::min(alone.value_or(HUGE_VAL), other.measurement.median());
  }
  return alone ? std::optional(*alone / one.measurement.median()) : std::nullopt;
}

double error_of(const Planning& planning, const Compared& one) {
  return planning.finalists[one.finalist].prediction.step_seconds / one.measurement.median() - 1;
}

double median_error(const Planning& planning, const std::vector<Compared>& compared) {
  std::vector<double> errors;
  errors.reserve(compared.size());
  for (const Compared& one : compared) errors.push_back(std::abs(error_of(planning, one)));
  return parallel::median(errors);
}

Json or_null(std::optional<double> value) {
  return value ? Json(*value) : Json();
}

Json json_of(const Planning& planning, const Finalist& one, const Model& model) {
  const parallel::Prediction& prediction = one.prediction;
  Json plan = Json::parse(parallel::to_json(one.plan, model));
  plan.update({{"predicted_step_ms", prediction.step_seconds * 1e3},
               {"predicted_wps", planning.words / prediction.step_seconds},
               {"predicted_speed_up", or_null(predicted_speed_up(planning, one))},
               {"predicted_memory_bytes", prediction.memory.total()},
               {"predicted_compute_ms", one.breakdown.compute * 1e3},
               {"predicted_exchange_ms", one.breakdown.exchange * 1e3},
               {"predicted_idle_ms", one.breakdown.idle * 1e3},
               {"predicted_margin_ms", prediction.margin_seconds * 1e3},
               {"predicted_idle_share", prediction.idle_share}});
  if (one.trial_seconds) plan["measured_trial_ms"] = *one.trial_seconds * 1e3;
  return plan;
}

Json json_of(const Planning& planning, const std::vector<Compared>& all, const Compared& one,
             const Model& model) {
  const parallel::Measurement& run = one.measurement;
  Json plan = json_of(planning, planning.finalists[one.finalist], model);
  plan.update({{"measured_step_ms", run.median() * 1e3},
               {"measured_fastest_step_ms", run.step_seconds.front() * 1e3},
               {"measured_slowest_step_ms", run.step_seconds.back() * 1e3},
               {"measured_wps", planning.words / run.median()},
               {"measured_speed_up", or_null(measured_speed_up(planning, all, one))},
               {"measured_memory_bytes", run.memory_bytes},
               {"measured_loss", run.loss}});
  return plan;
}

std::string wrap(std::string_view text) {
  constexpr std::size_t kWidth = 100;
  std::string lines;
  std::size_t used = 0;
  for (const std::string_view word : data::split_tokens(text)) {
    if (used > 0) lines += used + 1 + word.size() > kWidth ? (used = 0, '\n') : (++used, ' ');
    lines += word;
    used += word.size();
  }
  return lines + '\n';
}

std::string table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], row[c].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t c = 0; c < row.size(); ++c) {
      line += c < kTextColumns ? fmt::format("{:<{}}  ", row[c], widths[c])
                               : fmt::format("{:>{}}  ", row[c], widths[c]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

Row heading(const Row& figures) {
  Row row{"", "Strategy", "Ranks", "Options", "Micro-batches"};
  row.insert(row.end(), figures.begin(), figures.end());
  return row;
}

Row row_of(const Planning& planning, std::size_t place, const Row& figures) {
  const parallel::Plan& plan = planning.finalists[place].plan;
  std::string ranks = std::to_string(plan.ranks());
  if (plan.strategy() == parallel::Strategy::kHybrid) {
    for (const parallel::Stage& stage : plan.stages) {
      ranks += fmt::format("{}{}", &stage == plan.stages.data() ? "=" : "+", stage.replicas);
    }
  }
  Row options;
  if (plan.stages.size() > 1) options.emplace_back(name_of(plan.schedule));
  if (plan.sharded_update) options.emplace_back("sharded");
  if (plan.half_exchange) options.emplace_back("half");
  if (plan.bucket_bytes != parallel::Plan{}.bucket_bytes) {
    options.push_back(fmt::format("{:g}M", static_cast<double>(plan.bucket_bytes) / 0x1p20));
  }
  Row row{place == planning.chosen ? "*" : "", name_of(plan.strategy()), ranks,
          fmt::format("{}", fmt::join(options, ",")), std::to_string(plan.micro_batches)};
  row.insert(row.end(), figures.begin(), figures.end());
  return row;
}

std::string ratio(std::optional<double> value) {
  return value ? fmt::format("{:.2f}x", *value) : "-";
}

std::string mebibytes(double bytes) {
  return fmt::format("{:.{}f}", bytes / 0x1p20, bytes < 100 * 0x1p20 ? 1 : 0);
}

std::string preamble(const char* verb, const Planning& planning) {
  std::string sources =
      fmt::format("Block times {}", kSourceWords[static_cast<int>(planning.block_times)]);
  if (planning.link_times == planning.block_times) {
    sources.replace(0, 5, "Block and link");
  } else if (planning.link_times != Source::kNone) {
    sources += fmt::format("; link times {}", kSourceWords[static_cast<int>(planning.link_times)]);
  }
  return wrap(fmt::format("{} {}{}: {:.0f} sentences a step, in {}.", verb, planning.hardware,
                          planning.emulated ? " (emulated)" : "", planning.sentences,
                          name_of(planning.precision))) +
         wrap(fmt::format("{}{}. Planning took {:.2f} s.", sources,
                          planning.cached ? " (from the cache)" : "", planning.seconds)) +
         '\n';
}

std::string verdict(const Planning& planning, const Model& model) {
  return '\n' + wrap("* Chosen: " + describe(planning.choice().plan, model)) + '\n' +
         wrap(reason_for(planning));
}

}  // namespace

std::string to_json(const Planning& planning, const Model& model,
                    const std::vector<Compared>& compared) {
  Json object = {{"format_version", kFormatVersion},
                 {"hardware", planning.hardware},
                 {"devices", planning.devices},
                 {"precision", name_of(planning.precision)},
                 {"batch_size", std::lround(planning.sentences)},
                 {"words_per_step", planning.words},
                 {"block_times", kSourceNames[static_cast<int>(planning.block_times)]},
                 {"link_times", kSourceNames[static_cast<int>(planning.link_times)]},
                 {"emulated", planning.emulated},
                 {"cached", planning.cached},
                 {"planning_seconds", planning.seconds},
                 {"reason", reason_for(planning)},
                 {"chosen", json_of(planning, planning.choice(), model)}};
  std::map<int, Json> by_ranks;
  for (const Finalist& one : planning.finalists) {
    object["candidates"].push_back(json_of(planning, one, model));
    by_ranks.try_emplace(one.plan.ranks(), object["candidates"].back());
  }
  if (planning.one_device) by_ranks.try_emplace(1, json_of(planning, *planning.one_device, model));
  for (const auto& best : by_ranks) object["scaling"].push_back(best.second);
  for (const Compared& one : compared) {
    object["compared"].push_back(json_of(planning, compared, one, model));
  }
  if (!compared.empty()) object["median_error"] = median_error(planning, compared);
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string describe(const Planning& planning, const Model& model) {
  std::vector<Row> rows{heading({"Step ms", "Words/s", "Speed-up", "MiB", "Idle", ""})};
  for (std::size_t place = 0; place < planning.finalists.size(); ++place) {
    const Finalist& one = planning.finalists[place];
    const parallel::Prediction& prediction = one.prediction;
    if (one.trial_seconds) rows.front().back() = "Trial ms";
    rows.push_back(
        row_of(planning, place,
               {milliseconds(prediction.step_seconds),
                fmt::format("{:.0f}", planning.words / prediction.step_seconds),
                ratio(predicted_speed_up(planning, one)), mebibytes(prediction.memory.total()),
                fmt::format("{:.0f}%", 100 * prediction.idle_share),
                one.trial_seconds ? milliseconds(*one.trial_seconds) : ""}));
  }
  return preamble("Predicted for", planning) + table(rows) + verdict(planning, model);
}

std::string describe(const Planning& planning, const Model& model,
                     const std::vector<Compared>& compared) {
  std::vector<Row> rows{heading(
      {"Measured ms", "Predicted", "Error", "Words/s", "Speed-up", "MiB", "Predicted", "Loss"})};
  for (const Compared& one : compared) {
    const parallel::Prediction& prediction = planning.finalists[one.finalist].prediction;
    const parallel::Measurement& run = one.measurement;
    rows.push_back(
        row_of(planning, one.finalist,
               {milliseconds(run.median()), milliseconds(prediction.step_seconds),
                fmt::format("{:+.1f}%", 100 * error_of(planning, one)),
                fmt::format("{:.0f}", planning.words / run.median()),
                ratio(measured_speed_up(planning, compared, one)), mebibytes(run.memory_bytes),
                mebibytes(prediction.memory.total()), fmt::format("{:.3f}", run.loss)}));
  }
  return preamble("Measured on", planning) + table(rows) +
         fmt::format("\nThe median error of the predictions is {:.1f}%.\n",
                     100 * median_error(planning, compared)) +
         verdict(planning, model);
}

}  // namespace baton::plan
