#pragma once

#include <cstdint>

namespace baton::decode {

inline constexpr int kMaxBeamWidth = 256;

struct SearchOptions {
  int beam_width = 1;     ///< One is greedy search.
  float temperature = 0;  ///< Above zero, words are sampled, and the beam width must be one.
  int results = 1;        ///< For each sentence: the best of the beam, or that many samples.
  float length_penalty = 0;
  float coverage_penalty = 0;  ///< Needs attention.
  int max_length = 0;          ///< Zero allows each sentence twice its own length.
  int batch_size = 32;         ///< Sentences at a time. It changes speed and memory only.
  std::uint64_t seed = 0;
  int extra_length = 0;  ///< Is added to twice the length.

  /// The most words to write for a source of this length.
  int cap(int length) const { return max_length > 0 ? max_length : 2 * length + extra_length; }
  bool operator==(const SearchOptions&) const = default;
};

}  // namespace baton::decode
