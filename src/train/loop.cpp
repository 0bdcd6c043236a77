#include "src/train/loop.h"

#include <chrono>
#include <cmath>
#include <optional>
#include <thread>
#include <utility>

#include "data/batches/prefetcher.h"
#include "src/train/progress_fields.h"
#include "src/train/schedule/divergence.h"
#include "src/train/schedule/learning_rate.h"
#include "src/train/schedule/plateau.h"
#include "src/train/schedule/stop.h"

namespace baton::train {
namespace {

using parallel::Use;

std::function<data::Batch()> batch_source(const Inputs& inputs, data::BatchPosition position) {
  const std::chrono::duration<double, std::milli> delay(inputs.settings.input_delay_ms);
  return [batcher = inputs.batches(position), delay]() mutable {
    std::this_thread::sleep_for(delay);
    return batcher.next();
  };
}

/// Between reports it only queues updates, so the host stays ahead of the device.
class TrainingLoop {
 public:
  TrainingLoop(parallel::Rank& rank, parallel::Executor& executor, const Inputs& inputs,
               const store::Progress& progress, RunMonitor* monitor)
      : rank_(rank),
        executor_(executor),
        settings_(inputs.settings),
        monitor_(monitor),
        progress_(progress),
        rate_(settings_),
        batches_(batch_source(inputs, progress.position)),
        vote_(rank, progress.step) {}

  std::int64_t run() {
    pause_for(Use::kHost, [&](RunMonitor& monitor) { monitor.begin(progress_); });
    if (finished() || lacks_review()) {
      // A checkpoint holds the outcome of its own check, but step 0 has none.
      review(*review_due(false), progress_.step == 0 && checks_at(settings_, 0));
    }
    stopwatch_.restart();
    for (bool stopping = false; !finished() && !stopping;) {
      queue_update();
      const bool logs = finished() || due(settings_.steps_per_stats);
      stopping = vote_.should_stop(progress_.step, logs) || host_wants_stop();
      const std::optional<Review> depth = review_due(stopping);
      if (!logs && !depth) continue;

      take_totals();
      if (logs) end_period();
      if (depth) review(*depth, checks_at(settings_, progress_.step));
      if (finished() && !logs) end_period();
      if (!stopping && !finished() && host_wants_stop()) {  // It has seen this step's records.
        stopping = true;
        if (!depth) review(Review::kSave, false);
      }
      stopwatch_.restart();
    }
    pause_for(Use::kSaving, [](RunMonitor& monitor) { monitor.await_files(0); });
    parallel::Usage usage = executor_.usage();
    if (monitor_ != nullptr) monitor_->finish(std::move(usage), progress_);
    return finished() ? std::max<std::int64_t>(progress_.step, settings_.num_train_steps)
                      : progress_.step;
  }

 private:
  bool finished() const { return is_finished(progress_, settings_); }
  /// Only a job of one rank has a host, so there is no need to vote.
  bool host_wants_stop() const { return monitor_ != nullptr && monitor_->host_wants_stop(); }
  bool due(std::int64_t period) const { return progress_.step % period == 0; }

  std::optional<Review> review_due(bool stopping) const {
    if (finished()) return Review::kScores;
    if (stopping && !checks_at(settings_, progress_.step)) return Review::kSave;
    if (due(settings_.evaluation_period())) return Review::kScores;
    if (due(settings_.checkpoint_period())) return Review::kPerplexity;
    return std::nullopt;
  }

  /// A checkpoint is written while its step is being evaluated, so a run may have ended in between.
  bool lacks_review() const {
    if (!review_due(false)) return false;
    const bool lacks = monitor_ != nullptr && monitor_->lacks_evaluation(progress_.step);
    return !rank_.control.broadcast(lacks ? "lacks" : "").empty();
  }

  void queue_update() {
    executor_.turn_to(Use::kData);
    const data::Batch batch = batches_.next();
    pairs_.resize(batch.size());
    for (std::size_t i = 0; i < pairs_.size(); ++i) pairs_[i] = {batch.source[i], batch.target[i]};
    latest_rate_ = rate_.at(progress_.step, progress_.plateau.cuts);
    executor_.step(pairs_, progress_.step, static_cast<float>(latest_rate_));

    const auto sentences = static_cast<std::int64_t>(batch.size());
    const std::int64_t target_words = batch.target.tokens() + sentences;
    ++progress_.step;
    progress_.position = batch.next;
    ++progress_.period.steps;
    progress_.period.sentences += sentences;
    progress_.period.target_words += target_words;
    ++pace_.steps;
    const std::int64_t words = batch.source.tokens() + target_words;
    pace_.words += words;
    untimed_words_ += words;
    if (monitor_ != nullptr) monitor_->stepped(progress_.step);
  }

  void take_totals() {
    const parallel::StepTotals totals = executor_.take_totals();
    const double seconds = stopwatch_.seconds();
    pace_.seconds += seconds;
    store::Period& period = progress_.period;
    period.loss += totals.loss;
    period.gradient_norm += totals.gradient_norm;
    period.skipped += totals.skipped;
    loss_scale_ = totals.loss_scale;
    // Rank 0 ends the job alone, so that there is one message.
    if (monitor_ == nullptr) return;
    monitor_->add_time(std::exchange(untimed_words_, 0), seconds);
    check_perplexity(std::exp(period.loss / period.target_words), "training", progress_.step);
    check_skipped(totals, progress_.step);
  }

  void end_period() {
    if (monitor_ != nullptr) monitor_->log(progress_, pace_, latest_rate_, loss_scale_);
    progress_.period = {};
    pace_ = {};
  }

  void review(Review depth, bool checks) {
    // If the disk is slower than training, copies of the model must not pile up. The last file of
    // the review before, and its record, may still be on their way.
    pause_for(Use::kSaving, [](RunMonitor& monitor) { monitor.await_files(2); });
    const parallel::PendingSnapshot snapshot = executor_.start_snapshot();
    pause_for(Use::kEvaluation, [&](RunMonitor& monitor) {
      monitor.review({snapshot, executor_.resident_weights()}, progress_, depth, checks);
    });
    executor_.turn_to(Use::kHost);
  }

  /// The other ranks wait here for rank 0. In the next update it would pass for communication.
  /// They also learn what it has made of the dev score.
  void pause_for(Use use, const std::function<void(RunMonitor&)>& work) {
    executor_.turn_to(use);
    if (monitor_ != nullptr) work(*monitor_);
    const std::vector<std::string> all =
        rank_.control.all_gather(parallel::encode(progress_.plateau));
    progress_.plateau = parallel::decode<store::Plateau>(all.front());
  }

  parallel::Rank& rank_;
  parallel::Executor& executor_;
  const settings::Settings& settings_;
  RunMonitor* monitor_;
  store::Progress progress_;
  LearningRate rate_;
  data::Prefetcher batches_;
  StopVote vote_;

  std::vector<SentencePair> pairs_;
  Pace pace_;
  std::int64_t untimed_words_ = 0;  // Since the last totals.
  double latest_rate_ = 0;
  float loss_scale_ = 1;
  report::Stopwatch stopwatch_;
};

}  // namespace

std::int64_t run_loop(parallel::Rank& rank, parallel::Executor& executor, const Inputs& inputs,
                      const store::Progress& progress, RunMonitor* monitor) {
  return TrainingLoop(rank, executor, inputs, progress, monitor).run();
}

}  // namespace baton::train
