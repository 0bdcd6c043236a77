#include "src/plan/decision.h"

#include <fmt/format.h>

#include <algorithm>

#include "parallel/comm/encoding.h"
#include "parallel/planner/hardware/card.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/plan/forecast.h"
#include "src/plan/job_memory.h"
#include "src/plan/kernel_advice.h"
#include "src/plan/output.h"
#include "src/plan/reason.h"
#include "src/settings/machine.h"

namespace baton::plan {
namespace {

using parallel::Plan;
using parallel::Workload;
using settings::Settings;

Decision decision_for(const Plan& plan, const Model& model, double step_ms, std::string source) {
  store::Record record = store::Record::parse(parallel::to_json(plan, model), "the plan");
  record.set("predicted_step_ms", step_ms);
  record.set("predicted_from", std::move(source));
  return {plan, step_ms / 1e3, record.pretty()};
}

/// A prediction that takes milliseconds, from the model of a card like this one.
Decision without_timing(const Plan& plan, const Workload& workload, Device& device) {
  const auto modelled = parallel::make_modelled_device(parallel::card_like(device.info()),
                                                       {.tf32 = workload.options.tf32});
  const parallel::Profile profile = modelled_profile(workload, *modelled, {plan.micro_batches});
  const parallel::Topology free_links{.machines = std::vector<int>(plan.ranks())};
  const double seconds =
      parallel::Predictor(workload, *modelled, profile, free_links).predict(plan).step_seconds;
  return decision_for(plan, workload.model, seconds * 1e3,
                      fmt::format("a model of {}{}", device.info().name,
                                  plan.ranks() > 1 ? ", with links that take no time" : ""));
}

/// A file's own prediction is kept, if it says where that comes from.
Decision from_file(const Plan& plan, const std::string& file, const Workload& workload,
                   Device& device) {
  const store::Record record = store::Record::read(file);
  const auto* step_ms = record.find<double>("predicted_step_ms");
  const auto* source = record.find<std::string>("predicted_from");
  Decision decision = step_ms != nullptr && *step_ms > 0 && source != nullptr
                          ? decision_for(plan, workload.model, *step_ms, *source)
                          : without_timing(plan, workload, device);
  // A ranking is kept with the run. It may even be this folder's own, which would otherwise go.
  if (record.find<store::NestedJson>("chosen") != nullptr) decision.planning_json = record.line();
  return decision;
}

Decision for_one_device(const Settings& settings, const Workload& workload, Device& device) {
  const parallel::Constraints constraints = constraints_of(settings, 1, {available_memory(device)});
  const Plan chain{.stages = {{workload.model.all_blocks()}},
                   .micro_batches = fewest_micro_batches(workload, device, constraints),
                   .schedule = constraints.schedule.value_or(parallel::Schedule::k1F1B),
                   .half_exchange = constraints.half_exchange.value_or(false),
                   .sharded_update = constraints.sharded_update.value_or(false)};
  const Plan plan =
      parallel::with_slices_and_shards(chain, workload.model, std::max(settings.time_slices, 1),
                                       std::max(settings.softmax_shards, 1));
  Decision decision = without_timing(plan, workload, device);
  if (settings.micro_batches == 0 && plan.micro_batches > 1) {
    decision.reason = "The longest batch does not fit in memory whole. Parts give the same result.";
  }
  return decision;
}

}  // namespace

void Decision::save(const std::filesystem::path& folder) const {
  store::replace_file(folder / "plan.json", plan_json);
  if (planning_json.empty()) {
    std::filesystem::remove(folder / "planning.json");
  } else {
    store::replace_file(folder / "planning.json", planning_json);
  }
  save_lstm_trial(lstm_trial, folder);
}

Decision decide(parallel::Rank& rank, const Settings& settings, const Workload& workload,
                settings::Facts facts, std::int64_t steps) {
  require_same_request(rank, settings, workload, std::move(facts));
  const Model& model = workload.model;
  Decision decision;
  std::optional<std::string> advice;
  if (const std::optional<Plan> given =
          settings::check_plan_flags(settings, model, workload.options.limits, rank.count)) {
    if (rank.index == 0) {
      notice_overruled(settings, "--plan",
                       {"strategy", "micro_batches", "time_slices", "softmax_shards", "schedule",
                        "gradient_exchange", "sharded_update"});
      decision = from_file(*given, settings.plan, workload, rank.device);
    }
  } else if (rank.count == 1 || settings.strategy == "single") {
    if (rank.index == 0) decision = for_one_device(settings, workload, rank.device);
  } else if (const auto planning = plan_job(rank, settings, workload, {.steps = steps})) {
    const Finalist& choice = planning->choice();
    const std::string source = planning->block_times == Source::kMeasured
                                   ? "a profile of " + planning->hardware
                                   : "a saved profile";
    decision = decision_for(choice.plan, model, choice.prediction.step_seconds * 1e3, source);
    decision.planning_json = to_json(*planning, model);
    decision.reason = reason_for(*planning);
    advice = planning->kernel_advice;
  }
  decision.plan = share_plan(rank, model, decision.plan);
  if (rank.index == 0) {
    decision.kernel_advice =
        advice ? *advice : advise_on_kernels(settings, workload, rank.device.info(), decision.plan);
  }
  if (parallel::from_rank_0(rank.control, settings.close_unused_links)) {
    rank.communicator.disconnect();
  }
  decision.lstm_trial = choose_lstm_kernels(rank, settings, workload, decision.plan, [&] {
    return time_plan(rank, workload, decision.plan, decision.step_seconds);
  });
  return decision;
}

}  // namespace baton::plan
