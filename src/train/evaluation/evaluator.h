#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parallel/runtime/executor.h"
#include "src/inputs/inputs.h"
#include "src/search/inference_engine.h"

namespace baton::train {

/// The weights of one step.
struct Weights {
  parallel::PendingSnapshot snapshot;
  std::vector<Tensor> resident;  ///< Optional: the same on the rank's device, which saves the trip.
};

/// Runs the whole model on held-out sets. It uses the rank's device until that runs out of memory,
/// as it does when a plan has split a large model, and from then on the CPU.
class Evaluator {
 public:
  Evaluator(const Inputs& inputs, parallel::Rank& rank, DType precision);

  /// The weights that later calls evaluate.
  void use(Weights weights);

  double perplexity(const data::EvaluationSet& set);
  /// One translation for each line.
  std::vector<std::string> translate(const data::EvaluationSet& set);

 private:
  void run(const std::function<void(const decode::SearchOptions&)>& work);
  void run_on(Device& device, DType precision,
              const std::function<void(const decode::SearchOptions&)>& work);

  const Inputs& inputs_;
  parallel::Rank& rank_;
  DType precision_;
  Weights weights_;
  bool loaded_ = false;
  std::unique_ptr<Device> spare_cpu_;
  std::optional<decode::InferenceEngine> translator_;
};

}  // namespace baton::train
