#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/base/random.h"
#include "data/base/sentences.h"
#include "data/subwords/pieces.h"

namespace baton::data {

/// Draws other segmentations of sentences that a `PieceModel` has cut, from the distributions of
/// SentencePiece's own sampling. That one has a hidden generator, and is too slow to feed a GPU.
///
/// A sample depends on the sentence and `random` alone. Any number of threads may use a sampler.
class PieceSampler {
 public:
  virtual ~PieceSampler() = default;

  /// Overwrites `sample` with a segmentation of the same text as `best`.
  void draw(std::span<const std::int32_t> best, Random random,
            std::vector<std::int32_t>& sample) const;

 protected:
  explicit PieceSampler(const PieceModel& model);

  /// Removes from `rest`, which is not empty, its first word or fixed piece.
  std::span<const std::int32_t> take_word(std::span<const std::int32_t>& rest) const;
  bool is_fixed(std::int32_t id) const { return roles_[id] == Role::kFixed; }

 private:
  enum class Role : std::uint8_t { kFixed, kStartsWord, kInside };

  virtual void append_word(std::span<const std::int32_t> word, Random& random,
                           std::vector<std::int32_t>& sample) const = 0;

  std::vector<Role> roles_;
};

/// Subword regularisation (Kudo 2018) over all segmentations: each is drawn in proportion to its
/// probability to the power `alpha`. The words that `typical` starts with are prepared in advance.
std::shared_ptr<const PieceSampler> make_unigram_sampler(std::shared_ptr<const PieceModel> model,
                                                         double alpha, const Sentences& typical);

/// BPE-dropout (Provilkov et al. 2020): each merge is left out with this probability.
std::shared_ptr<const PieceSampler> make_bpe_sampler(const PieceModel& model, double dropout);

}  // namespace baton::data
