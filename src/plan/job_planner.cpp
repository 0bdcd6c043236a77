#include "src/plan/job_planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "parallel/comm/adder.h"
#include "parallel/comm/encoding.h"
#include "parallel/comm/job.h"
#include "parallel/comm/machines.h"
#include "parallel/planner/profiling/profiler.h"
#include "src/base/background.h"
#include "src/base/console.h"
#include "src/base/file.h"
#include "src/plan/cache.h"
#include "src/plan/job_memory.h"
#include "src/settings/machine.h"
#include "src/settings/options.h"

namespace baton::plan {
namespace {

using parallel::Candidate;
using parallel::Rank;
using parallel::Workload;
using settings::Settings;

/// For each plan. A CPU's times scatter more.
constexpr double kGpuTrialSeconds = 0.06;
constexpr double kCpuTrialSeconds = 0.4;
/// All trials together take no more than this share of the run's steps, nor longer than this.
constexpr double kTrialShare = 0.1;
constexpr double kMostTrialSeconds = 60;

/// Rank 0 decides, and tells the others whenever it needs them.
class JobPlanner {
 public:
  JobPlanner(Rank& rank, const Settings& settings, const Workload& workload, const Purpose& purpose)
      : rank_(rank),
        settings_(settings),
        workload_(workload),
        purpose_(purpose),
        machines_(parallel::find_machines(rank.control)),
        constraints_(constraints_of(settings, rank.count, find_memory(rank, machines_))) {
    // The local communicator adds in a GPU's memory, within the rank's limit.
    std::size_t& limit = constraints_.memory.limit;
    if (rank.count > 1 && rank.device.info().kind != DeviceKind::kCpu &&
        rank.communicator.name() == "local") {
      limit -= std::min(limit / 2, parallel::Adder::kMostGpuBytes);
    }
  }

  std::optional<Planning> run() {
    const std::string circumstances = describe_circumstances(rank_, settings_, workload_);
    if (rank_.index == 0) {
      study_.emplace(settings_, workload_, rank_.device, constraints_, purpose_.thorough);
      recall(circumstances);
      time_blocks();
    }
    time_links();
    if (rank_.index == 0) {
      study_->search(timings_.profile,
                     timings_.profile.topology ? *timings_.profile.topology : alone_,
                     [&] { rank_.control.progress(); });
    }
    run_trials();
    if (rank_.index > 0) return std::nullopt;
    train::with_heartbeat(rank_.control, [&] { keep(); });
    return conclude();
  }

 private:
  void recall(const std::string& circumstances) {
    if (!settings_.profile.empty()) {
      timings_.profile = read_profile(settings_.profile);
      require_same_subject(timings_.profile, settings_.profile, workload_);
      std::optional<parallel::Topology>& links = timings_.profile.topology;
      if (links && links->machines != machines_) links.reset();
      planning_.block_times = Source::kSavedProfile;
      if (links) planning_.link_times = Source::kSavedProfile;
    } else if (settings_.profile_cache != "off") {
      cache_.emplace(circumstances);
      if (settings_.profile_cache == "use") timings_ = cache_->read();
    }
    if (rank_.count > 1 && planning_.link_times == Source::kNone) {
      planning_.link_times = Source::kMeasured;
    }
  }

  void time_blocks() {
    if (!settings_.profile.empty()) return;
    if (timings_.profile.sizes.empty()) {
      report::say(
          fmt::format("Planning: timing the model{}", rank_.count > 1 ? " and the links" : ""));
    }
    timed_ = parallel::profile_blocks(timings_.profile, workload_, rank_.device,
                                      study_->counts_to_profile(),
                                      {.memory = constraints_.memory.for_each_of(1),
                                       .progress = [&] { rank_.control.progress(); },
                                       .slices = study_->needs_slice_times()});
  }

  void time_links() {
    const parallel::Profile& profile = timings_.profile;
    int micro_batches = 0;
    if (rank_.count > 1 && !profile.sizes.empty() && !profile.topology) {
      // The size that data parallelism would give, unless that was too large to time.
      micro_batches = std::max<int>(
          rank_.count, std::lround(workload_.sentences() / profile.sizes.rbegin()->first));
    }
    micro_batches = parallel::from_rank_0(rank_.control, micro_batches);
    if (micro_batches == 0) return;
    timings_.profile.topology = parallel::profile_topology(
        rank_, workload_,
        parallel::from_rank_0(rank_.control, constraints_.memory.for_each_of(rank_.count)),
        micro_batches);
    timed_ = true;
  }

  std::string key_of(const Candidate& candidate) const {
    return digest(parallel::to_json(candidate.plan, workload_.model));
  }

  void run_trials() {
    std::vector<Candidate*> close;
    if (rank_.index == 0 && settings_.trial_runs && !study_->follows_a_file()) {
      for (const std::size_t place : parallel::close_candidates(study_->candidates())) {
        close.push_back(&study_->candidates()[place]);
      }
    }
    // Times compare only within one sitting, so if one is missing all are taken again.
    const auto known = [&](const Candidate* one) { return timings_.trials.contains(key_of(*one)); };
    std::vector<parallel::Plan> plans;
    parallel::TrialLength trial_length;
    if (!std::ranges::all_of(close, known)) {
      if (const std::optional<parallel::TrialLength> affordable = trial_length_for(close)) {
        trial_length = *affordable;
        for (const Candidate* candidate : close) plans.push_back(candidate->plan);
        timed_ = true;
      } else {
        close.clear();
      }
    }
    const std::vector<parallel::Measurement> results =
        run_plans(rank_, workload_, plans, trial_length);
    for (std::size_t p = 0; p < plans.size(); ++p) {
      if (results[p].step_seconds.empty()) {
        close[p]->trial_seconds = HUGE_VAL;  // It ran out of memory.
      } else {
        timings_.trials[key_of(*close[p])] = results[p].median();
      }
    }
    if (close.empty()) return;
    for (Candidate* one : close) {
      if (!one->trial_seconds) one->trial_seconds = timings_.trials.at(key_of(*one));
    }
    std::erase_if(study_->candidates(),
                  [](const Candidate& one) { return one.trial_seconds == HUGE_VAL; });
    if (study_->candidates().empty())
      throw OutOfMemory("every plan ran out of memory in its trial");
  }

  std::optional<parallel::TrialLength> trial_length_for(
      const std::vector<Candidate*>& close) const {
    const DeviceInfo& device = rank_.device.info();
    const double step = close.front()->prediction.step_seconds;
    const double steps_each =
        std::min(kTrialShare * static_cast<double>(purpose_.steps), kMostTrialSeconds / step) /
        static_cast<double>(close.size());
    const double wanted = device.asynchronous ? kGpuTrialSeconds : kCpuTrialSeconds;
    const parallel::TrialLength trial_length = parallel::trial_length_for(
        workload_, device, step, std::min(wanted, steps_each * step / 2));
    return trial_length.length() <= steps_each ? std::optional(trial_length) : std::nullopt;
  }

  void keep() const {
    if (cache_ && timed_) cache_->write(timings_);
    if (!settings_.save_profile.empty()) {
      store::replace_file(settings_.save_profile, to_json(timings_.profile));
    }
  }

  Planning conclude() {
    study_->conclude(planning_, purpose_.more_finalists);
    const DeviceInfo& device = rank_.device.info();
    planning_.device_noun = device_noun(settings_, device);
    planning_.hardware = fmt::format("{} x {}", rank_.count, device.name);
    if (device.kind == DeviceKind::kCpu) {
      planning_.hardware +=
          fmt::format(" ({} thread{})", device.cores, device.cores == 1 ? "" : "s");
    }
    if (rank_.count > 1) planning_.hardware += ", over " + rank_.communicator.name();
    if (settings_.link_gb_per_s > 0) {
      planning_.hardware += fmt::format(", {:g} GB/s", settings_.link_gb_per_s);
    }
    if (settings_.link_latency_us > 0) {
      planning_.hardware += fmt::format(", {:g} us", settings_.link_latency_us);
    }
    planning_.emulated = settings_.gpu_partitions > 0 || settings_.link_gb_per_s > 0 ||
                         settings_.link_latency_us > 0;
    planning_.cached = cache_ && !timed_;
    planning_.seconds = stopwatch_.seconds();
    return std::move(planning_);
  }

  report::Stopwatch stopwatch_;
  Rank& rank_;
  const Settings& settings_;
  const Workload& workload_;
  const Purpose& purpose_;
  std::vector<int> machines_;
  parallel::Constraints constraints_;
  parallel::Topology alone_;
  std::optional<Cache> cache_;
  Timings timings_;
  bool timed_ = false;
  std::optional<PlanSearch> study_;
  Planning planning_;
};

}  // namespace

void require_same_request(Rank& rank, const Settings& settings, const Workload& workload,
                          settings::Facts facts) {
  facts.emplace_back("--precision", workload.options.precision_name());
  for (const char* name : {"cuda_graphs", "strategy", "micro_batches", "time_slices",
                           "softmax_shards", "schedule", "gradient_exchange", "sharded_update"}) {
    facts.emplace_back(fmt::format("--{}", name), settings::flag_text(settings, name));
  }
  const std::optional<parallel::Plan> given =
      settings::check_plan_flags(settings, workload.model, workload.options.limits, rank.count);
  if (given) facts.emplace_back("the plan", parallel::to_json(*given, workload.model));
  parallel::require_agreement(rank, facts);
  const int micro_batches = given ? given->micro_batches : settings.micro_batches;
  if (rank.index == 0 && micro_batches > workload.options.limits.sentences) {
    report::notice(fmt::format(
        "a batch has at most {} sentences, so {} of the {} micro-batches are always empty, and "
        "only "
        "take time; lower {}",
        workload.options.limits.sentences, micro_batches - workload.options.limits.sentences,
        micro_batches, given ? "the plan's micro_batches" : "--micro_batches"));
  }
}

std::optional<Planning> plan_job(Rank& rank, const Settings& settings, const Workload& workload,
                                 const Purpose& purpose) {
  return JobPlanner(rank, settings, workload, purpose).run();
}

parallel::Plan share_plan(Rank& rank, const Model& model, const parallel::Plan& plan) {
  return parallel::plan_from_json(
      rank.control.broadcast(rank.index == 0 ? parallel::to_json(plan, model) : ""), model);
}

std::vector<parallel::Measurement> run_plans(Rank& rank, const Workload& workload,
                                             const std::vector<parallel::Plan>& plans,
                                             parallel::TrialLength trial_length) {
  trial_length = parallel::from_rank_0(rank.control, trial_length);
  parallel::TrainingOptions options = workload.options;
  options.traced_updates = 0;
  std::vector<parallel::Measurement> results(parallel::from_rank_0(rank.control, plans.size()));
  for (int sitting = 0; sitting < trial_length.sittings; ++sitting) {
    for (std::size_t p = 0; p < results.size(); ++p) {
      const parallel::Plan plan =
          share_plan(rank, workload.model, rank.index == 0 ? plans[p] : parallel::Plan{});
      if (sitting > 0 && results[p].step_seconds.empty()) continue;
      const auto executor = try_executor(rank, workload.model, plan, options, "a plan");
      if (!executor) continue;
      const std::vector<double> earlier = std::move(results[p].step_seconds);
      results[p] = parallel::time_updates(rank, *executor, workload, trial_length);
      std::ranges::copy(earlier, std::back_inserter(results[p].step_seconds));
      std::ranges::sort(results[p].step_seconds);
    }
  }
  return results;
}

std::string device_noun(const Settings& settings, const DeviceInfo& device) {
  if (device.kind == DeviceKind::kCpu) return "CPU rank";
  return settings.gpu_partitions > 0 ? "GPU partition" : "GPU";
}

}  // namespace baton::plan
