#pragma once

#include <span>
#include <vector>

#include "layers/backend/device.h"
#include "layers/runner.h"
#include "src/decode/translator.h"

namespace baton::decode {

/// A sentence to translate.
struct Request {
  std::span<const std::int32_t> words;
  int cap = 0;              ///< The most words to write.
  std::int32_t stream = 0;  ///< Which random numbers it samples with.
};

/// The sizes that decide where a search's tensors lie, and so which graph can replay its step.
struct SearchShape {
  int sentences = 0;
  int source_length = 0;
  int steps = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the comparison's 0 for a pointer.
  auto operator<=>(const SearchShape&) const = default;
};

/// Greedy search, sampling and beam search over one batch, wholly on the device. All hypotheses of
/// a sentence share its encoder memory.
class Search {
 public:
  /// Takes its tensors from `arena`, and queues their first values. `encoded` has been through
  /// the encoder.
  Search(const Model& model, const SearchOptions& options, std::span<const Request> requests,
         const SearchShape& shape, const Frame& encoded, Stream& stream, DType work);

  /// Queues one step. It is the same work at every position, so one graph serves for all.
  void step(Runner& runner, ParameterViews& parameters);

  /// How far into the arena a step reaches, once one has been queued.
  std::size_t bytes() const { return step_end_; }

  /// Int [1, sentences x beam]: which hypotheses have finished.
  const Tensor& finished() const { return advance_.finished; }

  /// Waits, and returns the beam of each request, best first.
  std::vector<std::vector<Hypothesis>> results(int steps_taken) const;

 private:
  void start_beams(std::span<const Request> requests);
  void start_carries(const Frame& encoded);
  Tensor take_ints(const std::vector<std::int32_t>& values);
  Tensor take_floats(const std::vector<float>& values);

  const Model& model_;
  Stream& stream_;
  Arena& arena_;
  DType work_;
  int requests_;
  int beam_;
  int rows_;
  std::size_t step_end_ = 0;
  BatchView batch_;             // One position of every hypothesis.
  std::vector<Tensor> values_;  // What a step reads: the encoder's values, and the carried state.
  Tensor coverage_;             // [rows, source length], with a coverage penalty
  op::TopWords top_;
  op::AdvanceBeams advance_;
  /// Host data that the stream may still be copying.
  std::vector<std::vector<std::int32_t>> uploads_;
};

}  // namespace baton::decode
