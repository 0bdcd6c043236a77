#pragma once

#include <compare>
#include <cstdint>

namespace baton::decode {

inline constexpr int kMaxBeamWidth = 256;
inline constexpr int kMaxMinLength = 4096;

struct SearchOptions {
  int beam_width = 1;     ///< One is greedy search.
  float temperature = 0;  ///< Above zero, words are sampled, and the beam width must be one.
  int results = 1;        ///< For each sentence: the best of the beam, or that many samples.
  float length_penalty = 0;
  float coverage_penalty = 0;  ///< Needs attention.
  int max_length = 0;          ///< Zero allows each sentence a multiple of its own length.
  int batch_size = 32;         ///< Sentences at a time. It changes speed and memory only.
  std::uint64_t seed = 0;
  int length_ratio = 2;  ///< That multiple.
  int extra_length = 0;  ///< Is added to it.

  // See op::SteerWords, which runs only if one of these is set or a source has requirements.
  int top_k = 0;
  float top_p = 1;
  int min_length = 0;
  int no_repeat_ngram = 0;

  // For `translate_with_retries`. The engine itself searches once.
  bool retry_cut = true;
  bool allow_empty = false;

  bool steers() const { return top_k > 0 || top_p < 1 || min_length > 0 || no_repeat_ngram > 0; }
  auto operator<=>(const SearchOptions&) const = default;
};

}  // namespace baton::decode
