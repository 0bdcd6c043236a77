#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "src/base/background.h"
#include "src/store/model_folder.h"
#include "src/train/evaluation/evaluator.h"

namespace baton::train {

/// Translates the held-out sets, scores them, and keeps the best model by each metric.
class Scorer {
 public:
  /// `prefix` marks its files and keys: "" for the weights as trained, "avg_" for their average.
  /// It takes up the best models that an earlier run left in `folder`.
  Scorer(const Inputs& inputs, const HeldOut& held_out, const store::ModelFolder& folder,
         std::string prefix);

  /// Evaluates what `evaluator` uses, which is `state`, and adds the scores to `results`.
  /// Returns the translations of the dev set.
  std::vector<std::string> score(Evaluator& evaluator, BackgroundWriter& writer,
                                 const std::shared_ptr<const parallel::Snapshot>& state,
                                 store::Progress progress, store::Record& results);

  /// On the dev set, so far. Zero before the first evaluation.
  double best_bleu() const;

 private:
  struct Best {
    double score = 0;
    std::int64_t step = 0;
  };

  std::vector<std::string> score_set(const data::EvaluationSet& set, std::string_view name,
                                     Evaluator& evaluator, BackgroundWriter& writer,
                                     store::Record& results) const;

  const Inputs& inputs_;
  const HeldOut& held_out_;
  store::ModelFolder folder_;
  std::string prefix_;
  std::vector<std::string> metrics_;  // BLEU is always among them.
  std::uint64_t dev_fingerprint_;
  std::map<std::string, Best> best_;
};

/// Writes a model folder that holds only these weights.
void save_alone(const store::ModelFolder& folder, const Inputs& inputs,
                const parallel::Snapshot& state, const store::Progress& progress);

}  // namespace baton::train
