#pragma once

#include <string>
#include <vector>

#include "layers/model/batch_packer.h"
#include "layers/model/runner.h"
#include "tests/layers/harness/scattered_arena.h"
#include "tests/layers/reference/matrix.h"

namespace baton::testing {

/// By ParameterId, without padding. Gradients of tables have all their rows.
using Parameters = std::vector<reference::Matrix>;

/// Values of `type`, large enough for every nonlinearity to matter. Biases and gains get them too.
Parameters random_parameters(const Model& model, DType type);

/// Random sentences of given lengths.
class Sentences {
 public:
  struct Lengths {
    int source = 0;
    int target = 0;
  };

  Sentences(const ModelConfig& config, const std::vector<Lengths>& lengths, int seed = 0);
  Sentences(const Sentences&) = delete;
  Sentences& operator=(const Sentences&) = delete;

  std::span<const SentencePair> pairs() const { return pairs_; }

 private:
  std::vector<std::vector<std::int32_t>> words_;
  std::vector<SentencePair> pairs_;
};

/// Names the settings, for messages.
std::string describe(const ModelConfig& config);

struct RunOptions {
  int micro_batches = 1;
  bool few_shapes = false;
  bool training = true;
  /// Weight gradients wait until every micro-batch has been through the other passes.
  bool defer_weights = false;
  float loss_scale = 1;
  bool scattered = false;  ///< All tensors come from a ScatteredArena, so no graph can be captured.
};

struct Outcome {
  double loss = 0;  ///< For each sentence of the batch.
  Parameters gradients;
};

/// Drives a model's blocks on one station, whose memory it takes over. The arena has exactly the
/// size that a dry run measured, and starts as NaN, as do the gradients.
class ModelRun {
 public:
  static constexpr std::uint64_t kDropoutKey = 0x5eed;

  ModelRun(const Model& model, const Parameters& parameters, Station& station, DType work,
           const RunOptions& options = {});

  void set_parameter(ParameterId id, const reference::Matrix& values);

  Outcome run(std::span<const SentencePair> batch);
  /// The forward pass alone, over the batch last loaded.
  double loss();

  /// The three steps of `run`, for tests that capture the middle one.
  void load(std::span<const SentencePair> batch);
  void enqueue() { enqueue(runner_, chosen(activations_), options_.training); }
  Outcome collect();

 private:
  Arena& chosen(Arena& usual) { return options_.scattered ? scattered_ : usual; }
  void enqueue(Runner& runner, Arena& arena, bool backward);
  void clear_state();
  double read_loss();
  reference::Matrix fetch(const Tensor& tensor);
  reference::Matrix gradient_of(ParameterId id);

  const Model& model_;
  Station& station_;
  DType work_;
  RunOptions options_;
  BatchPacker packer_;
  Runner runner_;
  ParameterViews views_;
  ScatteredArena scattered_;
  Arena memory_;
  TrainState* state_;
  std::size_t batch_mark_ = 0;

  StepInputs step_;
  BatchShape shape_;
  std::vector<std::byte> host_block_;
  void* block_ = nullptr;
  Arena activations_{nullptr, 0};
};

/// One line for the loss and for each gradient that differs by more than `tolerance`.
std::string differences(const Model& model, const Outcome& expected, const Outcome& actual,
                        double tolerance);

}  // namespace baton::testing
