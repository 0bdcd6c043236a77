#pragma once

#include <memory>

#include "data/subwords/pieces.h"
#include "src/inputs/excerpt.h"
#include "src/settings/settings.h"

namespace baton::train {

/// With --sentencepiece_joint, both are the same model.
struct LearntPieces {
  std::shared_ptr<const data::PieceModel> source;
  std::shared_ptr<const data::PieceModel> target;
};

/// Learns the SentencePiece models that the settings ask for, and reports their sizes.
LearntPieces learn_subwords(const settings::Settings& settings, Excerpt excerpt);

}  // namespace baton::train
