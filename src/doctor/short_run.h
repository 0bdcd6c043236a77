#pragma once

#include <string>
#include <vector>

#include "layers/model/model.h"
#include "parallel/comm/communicator.h"
#include "parallel/plan/plan.h"

// A few updates of a small model on random words, and how two such runs compare.

namespace baton::doctor {

/// The structure of a preset ("tutorial", "iwslt15" or "gnmt") with a small vocabulary.
ModelConfig small_model(const std::string& preset, int units);

inline constexpr BatchLimits kShortRunBatch{.sentences = 32, .source_words = 9, .target_words = 8};

struct ShortRun {
  std::vector<double> losses;       ///< For each step.
  std::vector<HostTensor> changes;  ///< What the steps added to each parameter. Only on rank 0.
};

/// Every rank calls it. The words, the first weights and the dropout masks are always the same.
ShortRun run_briefly(parallel::Rank& rank, const Model& model, const parallel::Plan& plan,
                     DType precision);
ShortRun run_alone(Device& device, const Model& model, DType precision);

struct Agreement {
  bool close = false;
  std::string detail;  ///< The errors, with the name of the parameter that differs most.
};

/// Allows what rounding to `precision` explains.
Agreement compare(const ShortRun& actual, const ShortRun& expected, DType precision);

}  // namespace baton::doctor
