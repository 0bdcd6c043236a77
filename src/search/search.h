#pragma once

#include <array>
#include <compare>
#include <span>
#include <vector>

#include "src/search/beam.h"
#include "src/search/encoders.h"

namespace baton::decode {

/// One search for one sentence.
struct SlotRequest {
  std::span<const std::int32_t> words;
  int cap = 0;              ///< The most words to write.
  std::int32_t stream = 0;  ///< Which random numbers it samples with.
  const Requirements* requirements = nullptr;
};

/// Greedy search, sampling and beam search, wholly on the device. It has a slot for each of several
/// sentences, which begin and end independently. All hypotheses of a sentence share its memory.
///
/// What `admit` and `advance` queue depends on shapes alone, so graphs can replay it. The host
/// talks to the search through blocks of its own memory, which copies can reach.
class Search {
 public:
  struct Size {
    int slots = 0;
    int source_length = 0;
    int steps = 0;  ///< In each `advance`.
    // These are zero unless the search is under control. They are the most that a sentence has.
    int target_length = 0;
    int requirements = 0;  ///< The length of `Requirements::row`.
    int terms = 0;

    auto operator<=>(const Size&) const = default;
  };

  struct Arrival {
    int slot = 0;
    int sentence = 0;  ///< In the encoded batch.
    SlotRequest request;
  };

  /// A sentence that moves to a narrower search.
  struct Transfer {
    int slot = 0;  ///< In the wider one.
    int words = 0;
  };

  /// The search takes the rest of `arena`.
  Search(std::vector<Member> members, const SearchOptions& options, const Size& size,
         const Arena& arena, Stream& stream, DType work);

  /// How far into the arena the search reaches, once `advance` has been called.
  std::size_t bytes() const { return step_end_; }
  std::size_t order_bytes() const { return order_.bytes(); }
  std::size_t report_bytes() const { return report_.bytes(); }
  std::int32_t end_word() const { return advance_.end_word; }

  /// Queues the upload of what the next `admit` is to do, through `order_bytes` at `host`. With
  /// `afresh`, which the first call needs, all other slots become idle.
  void order(std::span<const Arrival> arrivals, const BatchShape& encoded, bool afresh,
             std::byte* host);
  /// Queues the move of the ordered sentences into their slots.
  void admit(const Encoded& encoded);
  /// Queues the move of unfinished sentences out of a search that differs only in having more
  /// slots, and lies in other memory. There is one for each slot. `host` is as for `order`.
  void take_over(const Search& wider, std::span<const Transfer> transfers, std::byte* host);
  void advance();

  /// Queues a copy of what the last `advance` found, into `report_bytes` at `host`.
  void ask_for_report(std::byte* host);
  Progress progress(int slot, std::byte* host) const;

 private:
  void lay_out_beams();
  void lay_out_order();
  void lay_out_steering(const SearchOptions& options);
  void lay_out_values(const Model& model, DType work);
  /// Writes the beams of one slot into the order at `host`.
  void order_beams(int slot, const SlotRequest& request, std::byte* host) const;
  /// Writes the rows that one slot's memory comes from, among those of so many sentences.
  void order_memory(int slot, int words, int sentence, int sentences, std::byte* host) const;
  /// Queues the ordered copies. A state that is absent becomes zero.
  void move_in(const Tensor& beams, const Encoded& encoded, const Tensor& coverage,
               const Tensor& history);
  /// The parts of `beams_`, each of which has the same share for every slot.
  std::array<Tensor, 9> parts_of_beams() const;
  void step();
  /// Gives each hypothesis its candidates.
  void choose_words();
  /// The logits of the one model, or the log-probabilities of the ensemble.
  Tensor predict(std::span<const Frame> frames, Arena& arena);

  std::vector<Member> members_;
  Stream& stream_;
  Arena arena_;  // After the constructor, behind all that lasts from step to step.
  Size size_;
  int beam_;
  int rows_;
  std::size_t step_end_ = 0;
  BatchView batch_;  // One position of every hypothesis.
  /// For each member, what a step reads: the encoder's values, and the carried state.
  std::vector<std::vector<Tensor>> values_;
  Tensor coverage_;  // [rows, source length], with a coverage penalty
  Tensor zeros_;     // One row, for states that the encoder does not give
  Tensor streams_;
  op::TopWords top_;
  op::AdvanceBeams advance_;
  // For a search under control.
  op::SteerWords steer_;
  op::ShareBeams share_;
  Tensor history_;  // [rows, target length]: each hypothesis without its last word

  // Runs of neighbouring tensors as one row of ints, so that each moves in one copy.
  Tensor report_;
  Tensor beams_;  // What an arrival sets. It overlaps the report.
  Tensor order_;  // The next four, of which the last three are `rows` of sparse copies.
  Tensor new_beams_;
  Tensor beam_sources_;
  Tensor state_sources_;
  Tensor memory_sources_;
};

}  // namespace baton::decode
