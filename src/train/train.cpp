#include <fmt/format.h>

#include <future>
#include <memory>
#include <optional>

#include "parallel/comm/job.h"
#include "src/base/background.h"
#include "src/base/console.h"
#include "src/plan/task.h"
#include "src/settings/machine.h"
#include "src/train/commands.h"
#include "src/train/engine.h"
#include "src/train/loop.h"
#include "src/train/run_folder.h"
#include "src/train/schedule/divergence.h"
#include "src/train/schedule/stop.h"

namespace baton::train {
namespace {

using settings::Settings;

/// One process of a training job. The first reads out_dir, and its ranks share what it has loaded.
class Process {
 public:
  /// `observer` is null unless the run is a guest in another program's process.
  Process(const settings::Request& request, Observer* observer)
      : request_(request), observer_(observer), place_(parallel::placement()) {
    if (place_) require_own_process();
    if (place_ && place_->rank > 0) return;
    const std::string out_dir = request.resolve().out_dir;
    if (out_dir.empty()) throw std::invalid_argument("--out_dir is required for training");
    folder_.emplace(out_dir);
    inherited_ = folder_->inherited_settings(request);
    start_loading(request.resolve(inherited_, folder_->settings_path()));
  }

  void run(const std::vector<std::string>& command) {
    parallel::JobOptions job = settings::job_options(request_.resolve(), command);
    if (job.ranks > 1) require_own_process();
    // A lone rank loads its files while its device starts. Other ranks are started only once the
    // input has proved good.
    if (!place_ && (job.ranks > 1 || !request_.resolve().plan.empty())) {
      loading_.get();
      settings::fit_job_to_plan(job, inputs_->settings, inputs_->model, inputs_->limits());
    }
    parallel::run_job(job, [this](parallel::Rank& rank) { run_rank(rank); });
    if (folder_ && observer_ == nullptr && reached_ < inputs_->settings.num_train_steps) {
      throw std::runtime_error(fmt::format(
          "stopped by a signal at step {} of {}, which is saved: the same command carries on",
          reached_, inputs_->settings.num_train_steps));
    }
  }

 private:
  /// A job of several ranks starts processes, and ends its own if one of the ranks hangs.
  void require_own_process() const {
    if (observer_ == nullptr) return;
    throw std::invalid_argument(
        "training inside another program uses one device, with no launcher: run `baton train` for "
        "several");
  }

  void start_loading(Settings settings, std::string vocabularies = "") {
    check_training_settings(settings);
    loading_ = std::async(std::launch::async,
                          [this, resolved = std::move(settings), shared = std::move(vocabularies)] {
                            inputs_.emplace(resolved, shared);
                            if (!folder_) return;
                            // With the wrong vocabularies, the dev set would be blamed first.
                            start_ = folder_->read_start(*inputs_);
                            held_out_.emplace(*inputs_);
                          });
  }

  void run_rank(parallel::Rank& rank) {
    // Ranks on other machines may not see out_dir.
    const std::string inherited = rank.control.broadcast(inherited_.line());
    if (folder_) await(rank.control, std::shared_future(loading_));
    const std::string vocabularies =
        rank.control.broadcast(folder_ ? inputs_->shared_vocabularies() : "");
    if (!folder_) {
      const std::string name = "the settings of rank 0";
      start_loading(request_.resolve(store::Record::parse(inherited, name), name), vocabularies);
    }
    await(rank.control, std::shared_future(loading_));

    if (observer_ == nullptr) catch_stop_signals();
    const std::vector<parallel::SampleBatch> batches = plan::typical_batches(*inputs_);
    Engine engine(rank, inputs_->settings, inputs_->model, inputs_->limits(), inputs_->facts(),
                  batches, inputs_->settings.num_train_steps);
    if (rank.index == 0) {
      lead(engine.rank(), engine);
    } else if (!engine.released()) {
      run_loop(rank, engine.executor(), *inputs_, engine.start_from({}), nullptr);
    }
  }

  void lead(parallel::Rank& rank, Engine& engine) {
    const store::Progress progress = engine.start_from(std::move(start_));
    with_heartbeat(rank.control, [&] {
      folder_->claim(*inputs_, progress.step);
      engine.decision().save(folder_->path());
    });
    for (const std::string& line : settings::notices(inputs_->settings)) report::notice(line);
    inputs_->report();
    engine.report();
    if (progress.step >= inputs_->settings.num_train_steps) {
      report::notice("the model has had all its steps; raise --num_train_steps to train further");
    }
    try {
      RunMonitor monitor(*inputs_, *held_out_, *folder_, rank, engine.precision(), progress.step,
                         since_launch_, observer_);
      reached_ = run_loop(rank, engine.executor(), *inputs_, progress, &monitor);
    } catch (const Diverged& symptom) {
      throw Diverged(advice(symptom.what(), engine.precision()));
    }
  }

  std::string advice(std::string_view symptom, DType precision) const {
    const std::vector<std::int64_t> steps = folder_->steps();
    const std::string kept = steps.empty() ? "No checkpoint had been saved yet"
                                           : "The last good checkpoint is " +
                                                 folder_->checkpoint_path(steps.back()).string();
    return fmt::format(
        "training diverged: {}. {}. Try a --learning_rate below {:g}, --warmup_steps, or a lower "
        "--max_gradient_norm{}",
        symptom, kept, inputs_->settings.learning_rate.value(),
        precision == DType::kF16 ? ", or another --precision than fp16" : "");
  }

  const report::Stopwatch since_launch_;
  const settings::Request& request_;
  Observer* observer_;
  std::optional<parallel::Placement> place_;
  std::optional<RunFolder> folder_;  // Only in the first process.
  store::Record inherited_;
  std::int64_t reached_ = 0;

  // `loading_` fills these in, and so must go before them.
  std::optional<Inputs> inputs_;
  std::optional<HeldOut> held_out_;
  store::Checkpoint start_;
  std::shared_future<void> loading_;
};

}  // namespace

void train(const settings::Request& request, const std::vector<std::string>& command) {
  Process(request, nullptr).run(command);
}

void train_observed(const settings::Request& request, Observer& observer) {
  Process(request, &observer).run({});
}

}  // namespace baton::train
