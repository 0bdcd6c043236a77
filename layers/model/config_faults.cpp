#include "layers/model/config_faults.h"

#include <algorithm>

namespace baton {

std::optional<ConfigFault> find_fault(const ModelConfig& config) {
  using enum ConfigFault;
  if (config.units < 1) return kNoUnits;
  if (config.encoder_layers < 1 || config.decoder_layers < 1) return kNoLayers;
  for (const float rate : {config.dropout, config.output_dropout, config.word_dropout,
                           config.recurrent_dropout, config.label_smoothing}) {
    if (!(rate >= 0 && rate < 1)) return kRateOutOfRange;
  }
  if (config.tie_embeddings &&
      (config.share_vocabulary ? config.pretrained_source : config.pretrained_target)) {
    return kTiedToPretrained;
  }
  if (config.source_vocabulary < 3 || config.target_vocabulary < 3) return kTooFewWords;
  if (std::min(config.start_word, config.end_word) < 0 ||
      std::max(config.start_word, config.end_word) >= config.target_vocabulary) {
    return kMarkOutsideVocabulary;
  }
  if (config.share_vocabulary && config.source_vocabulary != config.target_vocabulary) {
    return kSharedVocabulariesDiffer;
  }
  if (config.encoder == EncoderType::kBi && config.encoder_layers % 2 != 0) {
    return kOddBidirectionalEncoder;
  }
  if (config.encoder == EncoderType::kGnmt && config.encoder_layers < 2) return kShallowGnmtEncoder;
  if (config.attention == AttentionType::kNone && config.encoder_layers != config.decoder_layers) {
    return kDepthsDifferWithoutAttention;
  }
  if (config.attention_heads < 1 || config.units % config.attention_heads != 0) {
    return kHeadsDoNotDivideUnits;
  }
  if (config.attention_heads > 1 && config.attention == AttentionType::kNone) {
    return kHeadsWithoutAttention;
  }
  if (config.join_directions && (config.encoder != EncoderType::kBi || config.encoder_layers < 4)) {
    return kNoDirectionsToJoin;
  }
  const float noise =
      config.dropout + config.output_dropout + config.word_dropout + config.recurrent_dropout;
  if (config.consistency_weight > 0 && noise == 0) return kNothingToBeConsistentUnder;
  return std::nullopt;
}

const char* describe(ConfigFault fault) {
  switch (fault) {
    case ConfigFault::kNoUnits:
      return "a layer needs at least one unit";
    case ConfigFault::kNoLayers:
      return "each side needs at least one layer";
    case ConfigFault::kRateOutOfRange:
      return "dropout and label smoothing must be at least 0 and below 1";
    case ConfigFault::kTiedToPretrained:
      return "tied embeddings are trained, so they cannot be pretrained and frozen";
    case ConfigFault::kTooFewWords:
      return "a vocabulary needs at least three entries";
    case ConfigFault::kMarkOutsideVocabulary:
      return "the start and end words must be in the target vocabulary";
    case ConfigFault::kSharedVocabulariesDiffer:
      return "a shared vocabulary must have one size on both sides";
    case ConfigFault::kOddBidirectionalEncoder:
      return "a bidirectional encoder needs an even number of layers, half for each direction";
    case ConfigFault::kShallowGnmtEncoder:
      return "a GNMT encoder needs at least two layers";
    case ConfigFault::kDepthsDifferWithoutAttention:
      return "without attention each decoder layer starts from an encoder layer, so both sides "
             "need the same number of layers";
    case ConfigFault::kHeadsDoNotDivideUnits:
      return "the number of attention heads must divide the units";
    case ConfigFault::kHeadsWithoutAttention:
      return "several attention heads need attention";
    case ConfigFault::kNoDirectionsToJoin:
      return "only a bidirectional encoder of at least four layers has directions to join";
    case ConfigFault::kNothingToBeConsistentUnder:
      return "a consistency loss needs dropout, without which both passes are the same";
  }
  return "the model is impossible";
}

}  // namespace baton
