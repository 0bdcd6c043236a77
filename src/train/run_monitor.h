#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/background.h"
#include "src/base/console.h"
#include "src/report/run_times.h"
#include "src/report/tensorboard.h"
#include "src/train/evaluation/evaluator.h"
#include "src/train/evaluation/scorer.h"
#include "src/train/journal.h"
#include "src/train/observer.h"

namespace baton::train {

/// Updates that this process has timed. Evaluation and saving are left out.
struct Pace {
  std::int64_t steps = 0;
  std::int64_t words = 0;  ///< Source words, and target words with </s>.
  double seconds = 0;

  double words_per_second() const { return seconds > 0 ? words / seconds : 0; }
};

/// What goes with a checkpoint. Each includes those before it.
enum class Review : std::uint8_t { kSave, kPerplexity, kScores };

/// All that rank 0 does beside training: it reports, evaluates, and writes to the model folder.
/// Its functions throw Diverged before anything bad is saved.
class RunMonitor {
 public:
  /// For a run that goes on from `step`, in a folder that has been claimed. `observer` may be null.
  RunMonitor(const Inputs& inputs, const HeldOut& held_out, const store::ModelFolder& folder,
             parallel::Rank& rank, DType precision, std::int64_t step,
             const report::Stopwatch& since_launch, Observer* observer);

  /// Before the first step.
  void begin(store::Progress& progress);

  /// Whether the step that the run begins at has yet to be evaluated.
  bool lacks_evaluation(std::int64_t step) const;

  bool host_wants_stop() const { return observer_ != nullptr && observer_->stop; }

  /// After each step. It never waits, and throws if writing in the background has failed.
  void stepped(std::int64_t step) {
    writer_.check();
    bar_->update(step);
    if (observer_ != nullptr) observer_->step = step;
  }

  /// Counts updates that the device has finished.
  void add_time(std::int64_t words, double seconds) {
    total_.words += words;
    total_.seconds += seconds;
  }

  /// At the end of a stats period.
  void log(const store::Progress& progress, const Pace& pace, double rate, float loss_scale);

  /// Evaluates, and saves in the background. If it `checks`, the dev score goes into `progress`.
  void review(Weights weights, store::Progress& progress, Review depth, bool checks);

  /// Waits until at most this many files and records remain to be written.
  void await_files(std::size_t left) { writer_.wait_for(left, control_); }

  /// Says where the time went. If the run is finished, writes and prints the summary.
  void finish(parallel::Usage usage, const store::Progress& progress);

 private:
  using State = std::shared_ptr<const parallel::Snapshot>;

  void save(const State& state, const store::Progress& progress);
  void note_perplexity(const State& state, store::Progress& progress, double perplexity);
  void score_average(const store::Progress& progress);
  void show_samples(std::int64_t step, const std::vector<std::string>& outputs);
  void write_summary(const parallel::Usage& usage, const store::Progress& progress);
  void tell_host(std::string_view kind, const store::Record& record) const;
  /// Of the earlier starts and this one together.
  report::RunTimes whole_run() const;

  const Inputs& inputs_;
  const HeldOut& held_out_;
  store::ModelFolder folder_;
  parallel::Control& control_;
  const DeviceInfo& device_;
  const report::Stopwatch& since_launch_;
  Observer* observer_;
  const std::int64_t first_step_;
  std::int64_t saved_step_;

  Journal metrics_;
  Journal times_;
  const report::RunTimes earlier_;
  std::optional<Journal> evaluations_;
  std::optional<Journal> samples_;
  std::optional<report::EventFile> events_;  // Absent if the run has nothing to add.
  Evaluator evaluator_;
  Scorer scorer_;
  std::optional<Scorer> average_scorer_;
  store::Record results_;  // Of the latest review.
  Pace total_;             // Of this start.
  report::Stopwatch since_start_;
  double startup_seconds_ = 0;
  std::optional<report::ProgressBar> bar_;
  BackgroundWriter writer_;  // Last, so that its tasks end before the rest goes.
};

}  // namespace baton::train
