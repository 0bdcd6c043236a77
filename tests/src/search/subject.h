#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "src/search/inference_engine.h"

// Small untrained models, for the tests of searching and scoring.

namespace baton::decode::fixtures {

using Words = std::vector<std::int32_t>;
using Results = std::vector<std::vector<Hypothesis>>;

/// One model of each way of carrying state from step to step.
std::vector<ModelConfig> families(int vocabulary, int units);
std::vector<Words> random_sources(const std::vector<int>& lengths);
std::vector<HostTensor> initial_weights(const Model& model);

/// A translator with the model's initial weights.
struct Subject {
  Model model;
  InferenceEngine translator;

  Subject(const ModelConfig& config, Device& device, DType type = DType::kF32)
      : model(config), translator(model, device, type) {
    translator.load(initial_weights(model));
  }

  Judgement judge(const Words& source, const Words& target) {
    const SentencePair pair{source, target};
    return translator.judge({&pair, 1}, 1, true)[0];
  }

  Results translate(const std::vector<Words>& sources, const SearchOptions& options,
                    std::int64_t first_index = 0) {
    const std::vector<std::span<const std::int32_t>> spans(sources.begin(), sources.end());
    return translator.translate(spans, options, first_index);
  }

  /// Of the target and its </s>, from one pass over the whole sentence.
  double log_prob(const Words& source, const Words& target) {
    const SentencePair pair{source, target};
    return -translator.losses({&pair, 1}, 1)[0];
  }
};

/// The parameter is "cpu", "mock" or "cuda".
class OnEachDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  std::unique_ptr<Device> device_;
};

}  // namespace baton::decode::fixtures
