#pragma once

#include <span>
#include <vector>

#include "src/search/inference_engine.h"

namespace baton::decode {

/// What the device reports of one sentence's hypotheses after some steps, the best first.
struct Progress {
  std::span<const float> log_probs;
  std::span<const float> scores;
  std::span<const std::int32_t> finished;
  Tensor words;    ///< On the host, int [steps, beam width].
  Tensor parents;  ///< Likewise: the row that each hypothesis came from.
  int first_row = 0;
};

/// The host's record of one sentence's search.
class Beam {
 public:
  /// The search is for the best `wanted` hypotheses, of at most `cap` words.
  Beam(int wanted, int cap, float length_penalty);

  void record(const Progress& progress);
  /// Whether further steps could no longer change the wanted hypotheses.
  bool settled(const Progress& latest) const;
  std::vector<Hypothesis> results(const Progress& latest, std::int32_t end_word) const;

 private:
  struct Link {
    std::int32_t word;
    std::int32_t parent;  // Within the beam.
  };

  int wanted_;
  int cap_;
  float kindest_divisor_;
  std::vector<Link> links_;  // [steps, beam width]
};

}  // namespace baton::decode
