#pragma once

#include <cstdint>
#include <optional>

#include "layers/model_config.h"

namespace baton {

/// What makes a configuration impossible. A program can say it in the words of its own options.
enum class ConfigFault : std::uint8_t {
  kNoUnits,
  kNoLayers,
  kRateOutOfRange,
  kTiedToPretrained,
  kTooFewWords,
  kMarkOutsideVocabulary,
  kSharedVocabulariesDiffer,
  kOddBidirectionalEncoder,
  kShallowGnmtEncoder,
  kDepthsDifferWithoutAttention,
  kHeadsDoNotDivideUnits,
  kHeadsWithoutAttention,
  kNoDirectionsToJoin,
  kNothingToBeConsistentUnder,
};

/// The first in that order, if there is any.
std::optional<ConfigFault> find_fault(const ModelConfig& config);
const char* describe(ConfigFault fault);

}  // namespace baton
