#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "parallel/planner/profiling/workload.h"
#include "src/settings/settings.h"

namespace baton::train {
struct Inputs;
}

namespace baton::plan {

/// A few of the corpus's real batches, short to long, which together stand for all of them. They do
/// not depend on the seed.
std::vector<parallel::SampleBatch> typical_batches(const train::Inputs& inputs);

/// The model and the batches that `baton bench`, `baton plan` or `baton compare` is about.
class Task {
 public:
  /// With this many batches of random words, in the shape that the settings give.
  Task(settings::Settings settings, int batches);
  /// With the corpus's batches if the settings name one, and otherwise with one random batch, which
  /// --batch_tokens sizes as training would for sentences of that length.
  explicit Task(settings::Settings settings);
  ~Task();

  const settings::Settings& settings() const { return settings_; }
  const Model& model() const;
  const BatchLimits& limits() const { return limits_; }
  std::span<const parallel::SampleBatch> batches() const { return batches_; }
  /// What all ranks must share.
  settings::Facts facts() const;

 private:
  void draw(int batches);

  settings::Settings settings_;
  std::unique_ptr<train::Inputs> inputs_;
  std::optional<Model> model_;  // Without inputs.
  BatchLimits limits_;
  std::vector<parallel::SampleBatch> batches_;
};

}  // namespace baton::plan
