#include "src/plan/commands.h"

#include <algorithm>
#include <numeric>

#include "src/base/console.h"
#include "src/base/file.h"
#include "src/plan/forecast.h"
#include "src/plan/job_planner.h"
#include "src/plan/output.h"
#include "src/settings/machine.h"
#include "src/store/model_folder.h"

namespace baton::plan {
namespace {

using parallel::Rank;
using settings::Settings;

/// For each plan that is compared, unless --steps_per_round says otherwise.
constexpr double kGpuSeconds = 0.15;
constexpr double kCpuSeconds = 0.6;

/// On top of the settings of the model in --out_dir, if there is one.
Settings resolve(const settings::Request& request) {
  Settings plain = request.resolve();
  const store::ModelFolder folder(plain.out_dir);
  if (plain.out_dir.empty()) return plain;
  if (std::filesystem::exists(folder.settings_path())) {
    return request.resolve(folder.read_settings(), folder.settings_path());
  }
  if (plain.train_prefix.empty()) {
    report::notice("there is no model in " + plain.out_dir +
                   ", so the flags alone describe one, and its batches are random");
  }
  return plain;
}

/// Plans in a job of all the devices on offer, and then has every rank go on with `next`.
void in_job(const Task& task, const std::vector<std::string>& command, const Purpose& purpose,
            const std::function<void(Rank&, const parallel::Workload&,
                                     const std::optional<Planning>&)>& next) {
  const Settings& settings = task.settings();
  parallel::JobOptions job = settings::job_options(settings, command);
  if (!parallel::placement() && !settings.plan.empty()) {
    const int offered = job.ranks;
    settings::fit_job_to_plan(job, settings, task.model(), task.limits());
    job.ranks = std::max(job.ranks, offered);
  }
  parallel::run_job(job, [&](Rank& rank) {
    const parallel::Workload workload{
        task.model(), settings::training_options(settings, rank.device.info(), task.limits()),
        task.batches()};
    require_same_request(rank, settings, workload, task.facts());
    next(rank, workload, plan_job(rank, settings, workload, purpose));
  });
}

/// One device and each strategy on as many as it can use, the best wavefront, the choice, and then
/// `more` others.
std::vector<std::size_t> worth_comparing(const Planning& planning, int more) {
  using enum parallel::Strategy;
  std::vector<std::size_t> places;
  const auto add = [&](std::size_t place) {
    if (std::ranges::count(places, place) > 0) return false;
    places.push_back(place);
    return true;
  };
  const auto plain = std::ranges::min_element(planning.finalists, {}, [](const Finalist& one) {
    return std::pair(one.plan.ranks(), one.plan.micro_batches);
  });
  if (plain->plan.ranks() == 1) add(plain - planning.finalists.begin());
  for (const parallel::Strategy strategy : {kData, kPipeline, kHybrid}) {
    const auto widest = std::ranges::max_element(planning.finalists, {}, [&](const Finalist& one) {
      return one.plan.strategy() == strategy ? one.plan.ranks() : 0;
    });
    if (widest->plan.strategy() == strategy) add(widest - planning.finalists.begin());
  }
  const auto wavefront = std::ranges::find_if(
      planning.finalists, [](const Finalist& one) { return one.plan.is_wavefront(); });
  if (wavefront != planning.finalists.end()) add(wavefront - planning.finalists.begin());
  add(planning.chosen);
  for (std::size_t place = 0; place < planning.finalists.size() && more > 0; ++place) {
    if (add(place)) --more;
  }
  return places;
}

parallel::TrialLength trial_length_of(const Settings& settings, const parallel::Workload& workload,
                                      const DeviceInfo& device, const Planning& planning) {
  parallel::TrialLength trial_length =
      parallel::trial_length_for(workload, device, planning.choice().prediction.step_seconds,
                                 device.asynchronous ? kGpuSeconds : kCpuSeconds);
  if (settings.origins.contains("rounds")) {
    trial_length.sittings = std::gcd(trial_length.sittings, settings.rounds);
    trial_length.rounds = settings.rounds / trial_length.sittings;
  }
  trial_length.steps = round_up<int>(settings.steps_per_round.value_or(trial_length.steps),
                                     std::ssize(workload.batches));
  return trial_length;
}

}  // namespace

void show_plans(const settings::Request& request, const std::vector<std::string>& command) {
  const Task task(resolve(request));
  const Settings& settings = task.settings();
  const auto show = [&](const Planning& planning) {
    report::print(settings.json ? to_json(planning, task.model())
                                : describe(planning, task.model()));
  };
  if (!settings.cluster.empty() || !settings.profile.empty()) {
    const auto place = parallel::placement();
    if (!place || place->rank == 0) show(forecast(task));
    return;
  }
  in_job(task, command, {.thorough = true},
         [&](Rank&, const parallel::Workload&, const std::optional<Planning>& planning) {
           if (planning) show(*planning);
         });
}

void compare_plans(const settings::Request& request, const std::vector<std::string>& command) {
  Settings settings = resolve(request);
  if (settings.strategy != "auto") {
    report::notice("--strategy has no effect here: every strategy is run");
    settings.strategy = "auto";
  }
  const Task task(settings);
  const auto compare = [&](Rank& rank, const parallel::Workload& workload,
                           const std::optional<Planning>& planning) {
    std::vector<std::size_t> places;
    std::vector<parallel::Plan> plans;
    parallel::TrialLength trial_length;
    if (planning) {
      places = worth_comparing(*planning, settings.more_plans);
      for (const std::size_t place : places) plans.push_back(planning->finalists[place].plan);
      trial_length = trial_length_of(settings, workload, rank.device.info(), *planning);
    }
    const std::vector<parallel::Measurement> results =
        run_plans(rank, workload, plans, trial_length);
    if (!planning) return;
    std::vector<Compared> compared;
    for (std::size_t p = 0; p < places.size(); ++p) {
      if (!results[p].step_seconds.empty()) compared.push_back({places[p], results[p]});
    }
    if (compared.empty()) throw OutOfMemory("every plan ran out of memory");
    const std::string json = to_json(*planning, task.model(), compared);
    report::print(settings.json ? json : describe(*planning, task.model(), compared));
    if (std::filesystem::is_directory(settings.out_dir)) {
      store::replace_file(std::filesystem::path(settings.out_dir) / "comparison.json", json);
    }
  };
  in_job(task, command, {.thorough = true, .more_finalists = settings.more_plans}, compare);
}

}  // namespace baton::plan
