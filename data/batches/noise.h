#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/base/random.h"
#include "data/base/sentences.h"

namespace baton::data {

class PieceModel;

/// The share of pairs that get each kind of noise. The kinds are drawn independently.
struct NoiseRates {
  double cases = 0;       ///< The source is lower-cased, title-cased, or partly put in capitals.
  double diacritics = 0;  ///< The source loses its diacritics.
  double copies = 0;      ///< Both sides get the same made-up number, code or name.

  bool any() const { return cases > 0 || diacritics > 0 || copies > 0; }
};

/// A side is empty if the noise has left it as it was.
struct NoisyPair {
  std::vector<std::int32_t> source;
  std::vector<std::int32_t> target;
};

/// Makes training pairs more like the text that people type. It works on pieces, and cuts the other
/// spellings of the corpus's words in advance, because cutting text is too slow to feed a GPU.
///
/// A result depends on the pair and `random` alone. Any number of threads may use it at once.
class Noise {
 public:
  using Ids = std::span<const std::int32_t>;

  /// Both models must cut each word alone. `sources` are those of the corpus, in `language`.
  Noise(std::shared_ptr<const PieceModel> source_model,
        std::shared_ptr<const PieceModel> target_model, const NoiseRates& rates,
        std::string language, const Sentences& sources, int threads);
  ~Noise();
  Noise(const Noise&) = delete;
  Noise& operator=(const Noise&) = delete;

  /// Overwrites `noisy`. A tag in front of the source stays there.
  void draw(Ids source, Ids target, Random random, NoisyPair& noisy) const;

 private:
  class Words;
  struct Spelling;

  void prepare_spellings(const std::vector<Ids>& words, int threads);
  void append_spelling(Ids word, Spelling spelling, std::vector<std::int32_t>& ids) const;
  void respell(Ids source, bool changes_case, bool strips, Random& random,
               std::vector<std::int32_t>& ids) const;
  void add_copy(Ids source, Ids target, Random& random, NoisyPair& noisy) const;
  std::string make_name(Random& random) const;

  std::unique_ptr<const Words> source_;
  std::unique_ptr<const Words> target_;
  NoiseRates rates_;
  std::string language_;
  std::vector<std::string> names_;  // The parts that names are made of.
  Sentences spellings_;             // All those of one word, and then those of the next.
  std::unordered_map<std::uint64_t, std::uint32_t> first_spelling_;  // By a hash of the word.
};

}  // namespace baton::data
