#include "src/train/evaluation/scorer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "data/base/fingerprint.h"
#include "src/base/console.h"
#include "src/base/file.h"
#include "src/decode/text.h"
#include "src/metrics/training_metrics.h"
#include "src/settings/request.h"

namespace baton::train {
namespace {

std::vector<std::string> with_bleu(const std::vector<std::string>& asked) {
  std::vector<std::string> metrics = {"bleu"};
  for (const std::string& metric : asked) {
    if (std::ranges::count(metrics, metric) == 0) metrics.push_back(metric);
  }
  return metrics;
}

std::uint64_t fingerprint(const data::EvaluationSet& set, const std::string& tokenizer) {
  const std::string text = decode::join_lines(set.references) + tokenizer;
  return data::extend_fingerprint<char>(0, text);
}

}  // namespace

Scorer::Scorer(const Inputs& inputs, const HeldOut& held_out, const store::ModelFolder& folder,
               std::string prefix)
    : inputs_(inputs),
      held_out_(held_out),
      folder_(folder),
      prefix_(std::move(prefix)),
      metrics_(with_bleu(inputs.settings.metrics)),
      dev_fingerprint_(fingerprint(held_out.dev, inputs.settings.training_tokenize)) {
  if (prefix_.empty()) {
    metrics::notice_unspaced_references(held_out.dev.references, inputs.settings.training_tokenize);
  }
  for (const std::string& metric : metrics_) {
    const auto kept = folder_.best(metric, prefix_).read_latest(store::Tensors::kNone);
    if (!kept) continue;
    const store::Progress& progress = kept->checkpoint.progress;
    if (progress.dev_set == dev_fingerprint_) {
      best_[metric] = {progress.score, progress.step};
    } else {
      report::notice(fmt::format("the dev set has changed, so the next evaluation replaces {}",
                                 kept->path.string()));
    }
  }
}

std::vector<std::string> Scorer::score(Evaluator& evaluator, BackgroundWriter& writer,
                                       const std::shared_ptr<const parallel::Snapshot>& state,
                                       store::Progress progress, store::Record& results) {
  std::vector<std::string> outputs = score_set(held_out_.dev, "dev", evaluator, writer, results);
  progress.dev_set = dev_fingerprint_;
  for (const std::string& metric : metrics_) {
    progress.score = *results.find<double>(fmt::format("{}dev_{}", prefix_, metric));
    Best& best = best_[metric];
    // A tie goes to the later model, which matters while all scores are still zero. But the
    // model that fine-tuning starts from has to be beaten.
    const bool must_beat = best.step == 0 && best.score > 0;
    if (must_beat ? progress.score > best.score : progress.score >= best.score) {
      best = {progress.score, progress.step};
      writer.submit([&inputs = inputs_, to = folder_.best(metric, prefix_), state, progress] {
        save_alone(to, inputs, *state, progress);
      });
    }
    results.set(fmt::format("{}best_dev_{}", prefix_, metric), best.score);
    results.set(fmt::format("{}best_dev_{}_step", prefix_, metric), best.step);
  }
  if (held_out_.test) score_set(*held_out_.test, "test", evaluator, writer, results);
  return outputs;
}

double Scorer::best_bleu() const {
  const auto found = best_.find("bleu");
  return found != best_.end() ? found->second.score : 0;
}

std::vector<std::string> Scorer::score_set(const data::EvaluationSet& set, std::string_view name,
                                           Evaluator& evaluator, BackgroundWriter& writer,
                                           store::Record& results) const {
  std::vector<std::string> lines = evaluator.translate(set);
  writer.submit([path = folder_.path() / fmt::format("output_{}{}", prefix_, name),
                 text = decode::join_lines(lines)] { store::replace_file(path, text); });
  const settings::Settings& settings = inputs_.settings;
  std::vector<std::string> shown = metrics_;
  // Where ordinary text is at hand, so is the figure that compares between systems.
  const bool ordinary = settings.moses_corpus || inputs_.vocabularies.target.pieces();
  if (ordinary && std::ranges::count(shown, "sacrebleu") == 0) shown.emplace_back("sacrebleu");
  for (const std::string& metric : shown) {
    results.set(
        fmt::format("{}{}_{}", prefix_, name, metric),
        metrics::evaluate(metric, lines, set.references, settings.moses_corpus ? settings.tgt : "",
                          settings.training_tokenize));
  }
  return lines;
}

void save_alone(const store::ModelFolder& folder, const Inputs& inputs,
                const parallel::Snapshot& state, const store::Progress& progress) {
  folder.write_description(settings::saved_settings(inputs.settings), inputs.vocabularies);
  folder.write_checkpoint(state, progress, store::Tensors::kWeights, 1);
  folder.tidy_after(progress.step);
}

}  // namespace baton::train
