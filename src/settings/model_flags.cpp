#include "src/settings/model_flags.h"

#include <fmt/format.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "layers/model/config_faults.h"

namespace baton::settings {
namespace {

std::string in_flags(ConfigFault fault, const ModelConfig& config) {
  switch (fault) {
    case ConfigFault::kTiedToPretrained:
      return "--tie_embeddings trains the target's embeddings, which --embed_prefix would freeze";
    case ConfigFault::kSharedVocabulariesDiffer:
      return "--share_vocab needs one vocabulary for both sides";
    case ConfigFault::kOddBidirectionalEncoder:
      return fmt::format(
          "--encoder_type=bi needs an even number of encoder layers, half for each direction, but "
          "--num_layers or --num_encoder_layers gives {}",
          config.encoder_layers);
    case ConfigFault::kShallowGnmtEncoder:
      return "--encoder_type=gnmt needs at least two encoder layers (--num_layers)";
    case ConfigFault::kDepthsDifferWithoutAttention:
      return fmt::format(
          "without --attention each decoder layer starts from an encoder layer, so "
          "--num_encoder_layers ({}) must equal --num_decoder_layers ({})",
          config.encoder_layers, config.decoder_layers);
    case ConfigFault::kHeadsDoNotDivideUnits:
      return fmt::format("--attention_heads ({}) must divide --num_units ({})",
                         config.attention_heads, config.units);
    case ConfigFault::kHeadsWithoutAttention:
      return "--attention_heads needs a score, such as --attention=scaled_luong";
    case ConfigFault::kNoDirectionsToJoin:
      return "--join_directions needs --encoder_type=bi with at least four encoder layers, since "
             "the directions are joined between one pair of layers and the next";
    case ConfigFault::kNothingToBeConsistentUnder:
      return "--consistency_weight compares two passes under different dropout, but every kind of "
             "dropout is 0";
    default:  // The ranges of single flags and the vocabularies rule these out.
      return describe(fault);
  }
}

}  // namespace

ModelConfig checked_model(const ModelConfig& config) {
  if (const std::optional<ConfigFault> fault = find_fault(config)) {
    throw std::invalid_argument(in_flags(*fault, config));
  }
  return config;
}

}  // namespace baton::settings
