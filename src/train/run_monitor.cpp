#include "src/train/run_monitor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <utility>

#include "src/report/time_account.h"
#include "src/report/trace.h"
#include "src/settings/request.h"
#include "src/train/average.h"
#include "src/train/evaluation/samples.h"
#include "src/train/fine_tuning.h"
#include "src/train/schedule/divergence.h"
#include "src/train/schedule/plateau.h"

namespace baton::train {
namespace {

constexpr const char* kSummaryFile = "summary.json";

std::string date() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%a %b %e %H:%M:%S %Y", &local)};
}

/// Such as "step 1000: dev ppl 48.21, dev bleu 3.10".
std::string describe(const store::Record& results) {
  std::string text = fmt::format("step {}:", *results.find<std::int64_t>("step"));
  for (auto [key, value] : results.entries()) {
    if (!std::holds_alternative<double>(value)) continue;
    for (char& c : key) c = c == '_' ? ' ' : c;
    text += fmt::format(" {} {:.2f},", key, std::get<double>(value));
  }
  text.pop_back();
  return text;
}

/// A run without steps keeps the times of the one that trained the model, if it can read them.
void take_earlier_values(const std::filesystem::path& summary, store::Record& times) {
  if (!std::filesystem::exists(summary)) return;
  try {
    const store::Record earlier = store::Record::read(summary);
    for (const auto& [key, value] : earlier.entries()) {
      if (std::ranges::count(times.entries(), key, &store::Record::Entry::first) > 0) {
        times.set(key, value);
      }
    }
  } catch (const data::InputError& damage) {
    report::warn(damage.what());
  }
}

void explain_early_stop(const store::Progress& progress, const settings::Settings& settings,
                        const store::ModelFolder& folder) {
  report::notice(fmt::format(
      "stopped early at step {}: dev {} has not improved on {:.2f} in {} checks; raise "
      "--early_stopping to train further",
      progress.step, settings.dev_metric, progress.plateau.best, progress.plateau.stale));
  const store::ModelFolder best = folder.best(settings.dev_metric);
  if (best.steps().empty()) return;
  report::say(
      fmt::format("The best model by dev {} is in {}", settings.dev_metric, best.path().string()));
}

Scorer make_scorer(const Inputs& inputs, const HeldOut& held_out, const store::ModelFolder& folder,
                   parallel::Control& control, const char* prefix) {
  return with_heartbeat(control, [&] { return Scorer(inputs, held_out, folder, prefix); });
}

}  // namespace

RunMonitor::RunMonitor(const Inputs& inputs, const HeldOut& held_out,
                       const store::ModelFolder& folder, parallel::Rank& rank, DType precision,
                       std::int64_t step, const report::Stopwatch& since_launch, Observer* observer)
    : inputs_(inputs),
      held_out_(held_out),
      folder_(folder),
      control_(rank.control),
      device_(rank.device.info()),
      since_launch_(since_launch),
      observer_(observer),
      first_step_(step),
      saved_step_(step),
      metrics_(folder.path() / "metrics.jsonl", step),
      times_(folder.path() / report::kTimesFile, step),
      earlier_(report::RunTimes::from(times_.last_kept())),
      evaluator_(inputs, rank, precision),
      scorer_(make_scorer(inputs, held_out, folder, control_, "")),
      bar_(std::in_place, step, inputs.settings.num_train_steps) {
  if (inputs.settings.avg_ckpts) {
    average_scorer_.emplace(make_scorer(inputs, held_out, folder, control_, "avg_"));
  }
}

void RunMonitor::begin(store::Progress& progress) {
  rebase(progress.plateau, inputs_.settings, held_out_.dev);
  // A run with no steps left evaluates its last one again, and a new run keeps nothing.
  const bool finished = is_finished(progress, inputs_.settings);
  const bool afresh = progress.step == 0;
  evaluations_.emplace(folder_.path() / "evaluations.jsonl",
                       progress.step - (finished || afresh ? 1 : 0));
  samples_.emplace(folder_.path() / "samples.jsonl", afresh ? -1 : evaluations_->kept_step());
  if (!finished || !std::filesystem::exists(folder_.path() / kSummaryFile)) {
    events_.emplace(folder_.path() / "train_log", progress.step);
  }
  startup_seconds_ = since_launch_.seconds();
  if (observer_ == nullptr) return;
  observer_->last_step = inputs_.settings.num_train_steps;
  observer_->step = progress.step;
}

bool RunMonitor::lacks_evaluation(std::int64_t step) const {
  return step == 0 ? scores_step_0(inputs_.settings) : evaluations_->kept_step() != step;
}

void RunMonitor::log(const store::Progress& progress, const Pace& pace, double rate,
                     float loss_scale) {
  const store::Period& period = progress.period;
  const double perplexity = std::exp(period.loss / period.target_words);
  const std::int64_t applied = period.steps - period.skipped;
  const double norm = applied > 0 ? period.gradient_norm / applied : 0;
  const double step_seconds = pace.seconds / pace.steps;

  report::say(fmt::format(
      "  step {} lr {:g} step-time {:.4f}s wps {:.2f}K ppl {:.2f} gN {:.2f} bleu {:.2f}, {}",
      progress.step, rate, step_seconds, pace.words_per_second() / 1000, perplexity, norm,
      scorer_.best_bleu(), date()));
  if (period.skipped > 0) {
    report::notice(fmt::format("{} of these {} updates overflowed and were skipped", period.skipped,
                               period.steps));
  }
  const store::Record record{{"step", progress.step},
                             {"loss", period.loss / period.sentences},
                             {"ppl", perplexity},
                             {"lr", rate},
                             {"grad_norm", norm},
                             {"wps", pace.words_per_second()},
                             {"step_ms", step_seconds * 1000},
                             {"epoch", progress.position.epoch},
                             {"skipped", period.skipped},
                             {"loss_scale", double{loss_scale}}};
  metrics_.append(record);
  if (events_) events_->append(record);
  tell_host("metrics", record);
}

void RunMonitor::review(Weights weights, store::Progress& progress, Review depth, bool checks) {
  // Only the writer's later tasks look into the state.
  const State state = weights.snapshot.state;
  writer_.submit([snapshot = weights.snapshot] { snapshot.get(); });
  results_ = {{"step", progress.step}};
  if (depth == Review::kSave) return save(state, progress);

  evaluator_.use(std::move(weights));
  const double perplexity = evaluator_.perplexity(held_out_.dev);
  check_perplexity(perplexity, "dev", progress.step);
  results_.set("dev_ppl", perplexity);
  // A checkpoint holds the outcome of its own check, and is otherwise begun as early as it can be.
  const settings::Settings& settings = inputs_.settings;
  const bool checks_bleu = checks && settings.dev_metric == "bleu";
  if (checks && !checks_bleu) note_perplexity(state, progress, perplexity);
  if (!checks_bleu) save(state, progress);
  if (depth == Review::kScores || is_finished(progress, settings)) {
    if (held_out_.test) results_.set("test_ppl", evaluator_.perplexity(*held_out_.test));
    show_samples(progress.step, scorer_.score(evaluator_, writer_, state, progress, results_));
    if (checks_bleu) {
      note_score(progress.plateau, settings, *results_.find<double>("dev_bleu"));
      save(state, progress);
    }
    if (average_scorer_ && progress.step > 0) score_average(progress);
  }
  evaluator_.use({});  // No copy of the model stays in memory between reviews.
  // The record follows the best models, so a resumed run that finds it knows that they are saved.
  writer_.submit([this, record = results_] { evaluations_->append(record); });
  if (events_) events_->append(results_);
  report::say("# " + describe(results_));
  tell_host("evaluation", results_);
}

void RunMonitor::finish(parallel::Usage usage, const store::Progress& progress) {
  bar_.reset();
  total_.steps = progress.step - first_step_;
  if (total_.steps > 0) {
    report::say(report::TimeAccount(usage, inputs_.settings, device_, startup_seconds_).describe());
    with_heartbeat(control_, [&] {
      report::write_timeline(folder_.path(), usage);
      if (inputs_.settings.trace) report::write_trace(folder_.path(), usage);
    });
  }
  report::discard_unfinished_spans(folder_.path());
  earlier_.add_ranks_to(usage);
  report::RunTimes times = whole_run();
  times.ranks.clear();
  for (const parallel::RankUsage& rank : usage.ranks) times.ranks.push_back(rank.spent);
  if (total_.steps > 0) times_.append(times.at_step(progress.step));
  if (is_finished(progress, inputs_.settings)) write_summary(usage, progress);
}

void RunMonitor::write_summary(const parallel::Usage& usage, const store::Progress& progress) {
  const std::string outcome = describe(results_);
  const bool early = progress.step < inputs_.settings.num_train_steps;
  if (early) explain_early_stop(progress, inputs_.settings, folder_);
  if (results_.count("best_dev_bleu_step") == 0) {
    report::notice(fmt::format(
        "fine-tuning has not improved dev BLEU, so {} holds the weights that it started from; a "
        "lower --learning_rate may help",
        folder_.best("bleu").path().string()));
  }
  results_.set("stopped_early", early);
  const report::RunTimes whole = whole_run();
  store::Record times{{"wps", Pace{0, whole.words, whole.train_seconds}.words_per_second()},
                      {"train_seconds", whole.train_seconds},
                      {"seconds", whole.seconds},
                      {"starts", whole.starts}};
  report::TimeAccount(usage, inputs_.settings, device_, startup_seconds_).add_to(times);
  if (total_.steps == 0) take_earlier_values(folder_.path() / kSummaryFile, times);
  for (const auto& [key, value] : times.entries()) results_.set(key, value);
  store::replace_file(folder_.path() / kSummaryFile, results_.pretty());
  report::say(fmt::format("Done in {}, of which {} steps took {} at {:.2f}K words/s",
                          report::duration(since_start_.seconds()), total_.steps,
                          report::duration(total_.seconds), total_.words_per_second() / 1000));
  if (total_.steps > 0 && whole.starts > 1) {
    report::say(fmt::format("The whole run took {}, over {} starts",
                            report::duration(whole.seconds), whole.starts));
  }
  if (observer_ != nullptr) {
    observer_->summary = results_;
  } else {
    report::print(fmt::format("# Final, {}\n", outcome));
  }
}

report::RunTimes RunMonitor::whole_run() const {
  if (saved_step_ == first_step_) return earlier_;
  return {earlier_.starts + 1, earlier_.seconds + since_start_.seconds(),
          earlier_.train_seconds + total_.seconds, earlier_.words + total_.words, earlier_.ranks};
}

void RunMonitor::tell_host(std::string_view kind, const store::Record& record) const {
  if (observer_ != nullptr && observer_->on_record) observer_->on_record(kind, record);
}

void RunMonitor::show_samples(std::int64_t step, const std::vector<std::string>& outputs) {
  for (const store::Record& sample :
       pick_samples(held_out_.dev, outputs, inputs_.settings.sample_translations, step)) {
    report::say(describe_sample(sample));
    samples_->append(sample);
  }
}

void RunMonitor::save(const State& state, const store::Progress& progress) {
  if (progress.step == saved_step_) return;
  saved_step_ = progress.step;
  times_.append(whole_run().at_step(progress.step));
  writer_.submit([this, state, progress] {
    check_weights(*state, progress.step);
    std::filesystem::remove(folder_.path() / kSummaryFile);  // It describes an earlier end.
    folder_.write_settings(settings::saved_settings(inputs_.settings));
    folder_.write_checkpoint(*state, progress, store::Tensors::kAll,
                             inputs_.settings.num_keep_ckpts);
  });
}

// Early stopping ends several checks after the best one, which BLEU may never have scored. Its
// model is written before the checkpoint that records it.
void RunMonitor::note_perplexity(const State& state, store::Progress& progress, double perplexity) {
  note_score(progress.plateau, inputs_.settings, perplexity);
  if (progress.plateau.stale > 0) return;
  store::Progress best = progress;
  best.score = perplexity;
  writer_.submit([this, state, best] { save_alone(folder_.best("ppl"), inputs_, *state, best); });
}

void RunMonitor::score_average(const store::Progress& progress) {
  writer_.wait_for(0, control_);
  const State mean = std::make_shared<const parallel::Snapshot>(
      with_heartbeat(control_, [&] { return average_kept(folder_, 0).checkpoint.state; }));
  writer_.submit([this, mean, progress] {
    save_alone(store::ModelFolder(folder_.path() / "avg_checkpoints"), inputs_, *mean, progress);
  });
  evaluator_.use({.snapshot = {mean}});
  results_.set("avg_dev_ppl", evaluator_.perplexity(held_out_.dev));
  average_scorer_->score(evaluator_, writer_, mean, progress, results_);
}

}  // namespace baton::train
