#include "src/plan/output.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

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
/// How far off a step may be, as a share. docs/planner.md and docs/clusters.md have the evidence.
constexpr double kMeasuredError = 0.1;
constexpr double kModelledError = 0.25;

double likely_error(const Planning& planning) {
  const bool modelled =
      planning.block_times == Source::kCardModel || planning.link_times == Source::kCluster;
  return modelled ? kModelledError : kMeasuredError;
}

double run_seconds(const Planning& planning) {
  const Finalist& choice = planning.choice();
  return choice.trial_seconds.value_or(choice.prediction.step_seconds) * planning.steps;
}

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
  if (plan.time_slices > 1) options.push_back(fmt::format("slices={}", plan.time_slices));
  if (plan.softmax_shards > 1) options.push_back(fmt::format("shards={}", plan.softmax_shards));
  if (plan.relay) options.emplace_back("relay");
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
                          planning.precision)) +
         wrap(fmt::format("{}{}. Planning took {:.2f} s.", sources,
                          planning.cached ? " (from the cache)" : "", planning.seconds)) +
         '\n';
}

/// A line for each stage.
std::string holdings(const parallel::Plan& plan, const Model& whole) {
  const Model& model = whole.with_softmax_shards(plan.softmax_shards);
  std::string text;
  for (int s = 0; s < std::ssize(plan.stages); ++s) {
    const parallel::Stage& stage = plan.stages[s];
    std::set<ParameterId> held;
    std::vector<std::string> names;
    for (const int b : stage.blocks.list()) {
      names.push_back(model.block(b).name());
      held.insert(model.block(b).parameters().begin(), model.block(b).parameters().end());
    }
    double weights = 0;
    for (const ParameterId id : held) weights += static_cast<double>(model.parameters()[id].size());
    const int first = plan.rank_of(s, 0);
    const std::string holder = stage.replicas == 1 ? fmt::format("Rank {} holds", first)
                                                   : fmt::format("Ranks {} to {} each hold", first,
                                                                 first + stage.replicas - 1);
    if (plan.stages.size() == 1) names = {"the whole model"};
    text += wrap(fmt::format("{} {:.3g} million weights: {}", holder, weights / 1e6,
                             fmt::join(names, ", ")));
  }
  return text;
}

std::string duration(double seconds) {
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} minutes", seconds / 60);
  return fmt::format("{:.1f} hours", seconds / 3600);
}

std::string outlook(const Planning& planning) {
  std::string text = fmt::format(
      "The run's {} steps would take {}, without evaluation and saving. That may be off by {:.0f}%",
      planning.steps, duration(run_seconds(planning)), 100 * likely_error(planning));
  if (planning.block_times == Source::kCardModel) {
    return text +
           ", and by more on any card but the H100, against which the model was checked. "
           "No described link has been checked.";
  }
  if (planning.link_times == Source::kCluster)
    return text + ". No described link has been checked.";
  return text + ", and by more if a step takes only a millisecond or two.";
}

std::string verdict(const Planning& planning, const Model& model) {
  const parallel::Plan& plan = planning.choice().plan;
  const std::string line = describe(plan, model);
  const std::string& advice = planning.kernel_advice;
  return '\n' + wrap("* Chosen: " + line.substr(0, line.find(':'))) + holdings(plan, model) + '\n' +
         wrap(reason_for(planning)) + '\n' +
         (advice.empty() ? "" : wrap("Kernels: " + advice) + '\n') + wrap(outlook(planning));
}

}  // namespace

std::string to_json(const Planning& planning, const Model& model,
                    const std::vector<Compared>& compared) {
  Json object = {{"format_version", kFormatVersion},
                 {"hardware", planning.hardware},
                 {"devices", planning.devices},
                 {"precision", planning.precision},
                 {"batch_size", std::lround(planning.sentences)},
                 {"words_per_step", planning.words},
                 {"block_times", kSourceNames[static_cast<int>(planning.block_times)]},
                 {"link_times", kSourceNames[static_cast<int>(planning.link_times)]},
                 {"emulated", planning.emulated},
                 {"cached", planning.cached},
                 {"planning_seconds", planning.seconds},
                 {"steps", planning.steps},
                 {"predicted_run_seconds", run_seconds(planning)},
                 {"likely_error", likely_error(planning)},
                 {"break_even_batch_size", planning.break_even && planning.break_even->found
                                               ? Json(planning.break_even->sentences)
                                               : Json()},
                 {"reason", reason_for(planning)},
                 {"chosen", json_of(planning, planning.choice(), model)}};
  if (!planning.kernel_advice.empty()) object["kernel_advice"] = planning.kernel_advice;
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
