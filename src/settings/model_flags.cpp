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
