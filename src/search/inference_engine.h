#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "layers/model/model.h"
#include "src/search/requirements.h"
#include "src/search/search_options.h"

namespace baton::decode {

/// A sentence to translate.
struct Source {
  std::span<const std::int32_t> words;
  std::uint64_t index = 0;                     ///< With the seed, it decides the samples.
  const Requirements* requirements = nullptr;  ///< Optional. They add to the length limit.
};

struct Hypothesis {
  std::vector<std::int32_t> words;  ///< Without </s>.
  float score = 0;                  ///< The log-probability, after the penalties.
  float log_prob = 0;  ///< Before them. It includes </s>, unless the hypothesis was cut off.
  bool cut = false;    ///< It reached the length limit.
};

/// What the model makes of a given translation. There is a position for each word, and one for
/// </s>.
struct Judgement {
  std::vector<float> log_probs;
  std::vector<float> attention;  ///< [positions, source words], if it was asked for.

  double log_prob() const;
};

/// What the log-probability of this many positions is divided by.
float length_divisor(int positions, float length_penalty);

/// The weights of a model or an ensemble on one device, for everything that needs no gradient.
class InferenceEngine {
 public:
  /// Throws OutOfMemory if the weights do not fit. `on_batch` is called after every batch.
  InferenceEngine(const Model& model, Device& device, DType precision,
                  std::function<void()> on_batch = {});
  ~InferenceEngine();
  InferenceEngine(const InferenceEngine&) = delete;
  InferenceEngine& operator=(const InferenceEngine&) = delete;

  /// Needs every parameter of the model, by name and in its shape.
  void load(const std::vector<HostTensor>& weights);
  /// The same from tensors on this device, by ParameterId: [rows, cols] without padding, of any
  /// floating-point type. They must be at rest, and are free again when it returns.
  void load_resident(std::span<const Tensor> weights);
  /// Adds a model with the same vocabularies. The ensemble's probability of a word is their mean.
  void add_member(const Model& model, const std::vector<HostTensor>& weights);
  /// Multiplies by the weights of the newest member in int8, which must not be loaded again. False
  /// if the device cannot.
  bool use_int8();

  /// On a GPU, claims memory and loads kernels now, which the first translations would wait for.
  void warm_up(const SearchOptions& options);

  /// Exactly `options.results` hypotheses for each source, in the order of the sources, best first
  /// unless sampled. An empty source gets empty ones. A source with terms gets a wider beam.
  std::vector<std::vector<Hypothesis>> translate(std::span<const Source> sources,
                                                 const SearchOptions& options);
  /// The same without requirements, and with indices that count up from `first_index`.
  std::vector<std::vector<Hypothesis>> translate(
      std::span<const std::span<const std::int32_t>> sources, const SearchOptions& options,
      std::int64_t first_index = 0);

  /// Sides may be empty. An ensemble's attention is the mean over the members that have one.
  std::vector<Judgement> judge(std::span<const SentencePair> pairs, int batch_size,
                               bool with_attention);
  /// The cross-entropy of each target, summed over its words and </s>.
  std::vector<double> losses(std::span<const SentencePair> pairs, int batch_size);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace baton::decode
