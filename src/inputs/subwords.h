#pragma once

#include <memory>
#include <span>

#include "data/corpus/corpus.h"
#include "data/subwords/pieces.h"
#include "src/settings/settings.h"

namespace baton::train {

/// With --sentencepiece_joint, both are the same model.
struct LearntPieces {
  std::shared_ptr<const data::PieceModel> source;
  std::shared_ptr<const data::PieceModel> target;
};

/// Learns the SentencePiece models that the settings ask for, and reports their sizes.
LearntPieces learn_subwords(const settings::Settings& settings,
                            std::span<const data::CorpusOptions> corpora);

}  // namespace baton::train
