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

/// One model of an ensemble, ready to run on the search's stream.
struct Member {
  const Model* model = nullptr;
  ParameterViews* parameters = nullptr;
  Runner* runner = nullptr;
};

/// Greedy search, sampling and beam search over batches of one shape, wholly on the device. All
/// hypotheses of a sentence share its encoder memory.
///
/// What `start` and `step` queue is the same for every batch and position, so graphs can replay it.
/// The host talks to the search through `mirror`, a block of `host_bytes` that copies can reach.
class Search {
 public:
  /// `batch` is where the sources will lie. The search takes the rest of `arena`, and lasts for at
  /// most `steps` positions.
  Search(std::vector<Member> members, const SearchOptions& options, const BatchView& batch,
         int steps, const Arena& arena, Stream& stream, DType work);

  /// How far into the arena the search reaches, once a step has been queued.
  std::size_t bytes() const { return step_end_; }
  std::size_t host_bytes() const { return static_cast<std::size_t>(end_ - begin_); }
  /// The first part of `host_bytes`, which is all that `ask_for_scores` needs.
  std::size_t score_bytes() const { return offset_of(advance_.caps); }

  /// Queues the upload of each sentence's first hypothesis.
  void send(std::span<const Request> requests, std::byte* mirror);
  /// Queues the encoders.
  void start();
  void step();

  /// Queues a copy of the scores. Once it has arrived, `settled` says whether further steps could
  /// change the best `wanted` hypotheses of any request.
  void ask_for_scores(std::byte* mirror);
  bool settled(std::span<const Request> requests, int wanted, std::byte* mirror) const;

  /// Waits, and returns the best `wanted` hypotheses of each request.
  std::vector<std::vector<Hypothesis>> results(int requests, int wanted, int steps_taken,
                                               std::byte* mirror);

 private:
  std::size_t offset_of(const Tensor& tensor) const { return tensor.as<std::byte>() - begin_; }
  template <typename T>
  std::span<T> mirrored(const Tensor& tensor, std::byte* mirror) const {
    return {reinterpret_cast<T*>(mirror + offset_of(tensor)),
            static_cast<std::size_t>(tensor.size())};
  }
  void lay_out_beams(int steps);
  /// The logits of the one model, or the log-probabilities of the ensemble.
  Tensor predict(std::span<const Frame> frames, Arena& arena);

  std::vector<Member> members_;
  Stream& stream_;
  Arena arena_;       // Behind the beams.
  Arena step_arena_;  // Behind all that lasts from step to step.
  DType work_;
  int beam_;
  int rows_;
  std::size_t step_end_ = 0;
  BatchView sources_;
  BatchView batch_;  // One position of every hypothesis.
  /// For each member, what a step reads: the encoder's values, and the carried state.
  std::vector<std::vector<Tensor>> values_;
  Tensor coverage_;  // [rows, source length], with a coverage penalty
  Tensor streams_;
  op::TopWords top_;
  op::AdvanceBeams advance_;
  std::byte* begin_ = nullptr;  // The part of the device's memory that the host mirrors.
  std::byte* end_ = nullptr;
};

}  // namespace baton::decode
