#pragma once

#include <memory>
#include <optional>

#include "src/base/console.h"
#include "src/report/tensorboard.h"
#include "src/base/background.h"
#include "src/train/evaluation/evaluator.h"
#include "src/train/journal.h"
#include "src/train/evaluation/scorer.h"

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
  /// For a run that goes on from `step`, in a folder that has been claimed.
  RunMonitor(const Inputs& inputs, const HeldOut& held_out, const store::ModelFolder& folder,
             parallel::Rank& rank, DType precision, std::int64_t step);

  /// Before the first step.
  void begin(store::Progress& progress);

  /// Whether an earlier run has evaluated the step that this one begins at, and saved the outcome.
  bool has_evaluated(std::int64_t step) const { return evaluations_->kept_step() == step; }

  /// After each step. It never waits, and throws if writing in the background has failed.
  void stepped(std::int64_t step) {
    writer_.check();
    bar_->update(step);
  }

  /// At the end of a stats period.
  void log(const store::Progress& progress, const Pace& pace, double rate, float loss_scale);

  /// Evaluates, and saves in the background. If it `checks`, the dev score goes into `progress`.
  void review(Weights weights, store::Progress& progress, Review depth, bool checks);

  /// Waits until at most this many files and records remain to be written.
  void await_files(std::size_t left) { writer_.wait_for(left, control_); }

  /// Says where the time went. If the run is finished, writes and prints the summary.
  void finish(const parallel::Usage& usage, const store::Progress& progress);

 private:
  using State = std::shared_ptr<const parallel::Snapshot>;

  void save(const State& state, const store::Progress& progress);
  void note_perplexity(const State& state, store::Progress& progress, double perplexity);
  void score_average(const store::Progress& progress);

  const Inputs& inputs_;
  const HeldOut& held_out_;
  store::ModelFolder folder_;
  parallel::Control& control_;
  const DeviceInfo& device_;
  std::int64_t saved_step_;

  Journal metrics_;
  std::optional<Journal> evaluations_;
  std::optional<report::EventFile> events_;  // Absent if the run has nothing to add.
  Evaluator evaluator_;
  Scorer scorer_;
  std::optional<Scorer> average_scorer_;
  store::Record results_;  // Of the latest review.
  Pace total_;
  report::Stopwatch since_start_;
  double startup_seconds_ = 0;
  std::optional<report::ProgressBar> bar_;
  BackgroundWriter writer_;  // Last, so that its tasks end before the rest goes.
};

}  // namespace baton::train
