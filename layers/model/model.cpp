#include "layers/model/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

namespace baton {
namespace {

void require(bool holds, const std::string& message) {
  if (!holds) throw std::invalid_argument(message);
}

const ModelConfig& validated(const ModelConfig& config) {
  require(config.units > 0, "--num_units must be at least 1");
  require(config.encoder_layers > 0 && config.decoder_layers > 0,
          "--num_layers must be at least 1 on each side");
  for (const auto& [flag, share] : {std::pair("--dropout", config.dropout),
                                    std::pair("--output_dropout", config.output_dropout),
                                    std::pair("--word_dropout", config.word_dropout),
                                    std::pair("--label_smoothing", config.label_smoothing)}) {
    require(share >= 0 && share < 1, fmt::format("{} must be at least 0 and below 1", flag));
  }
  require(!config.tie_embeddings ||
              !(config.share_vocabulary ? config.pretrained_source : config.pretrained_target),
          "--tie_embeddings trains the target's embeddings, which --embed_prefix would freeze");
  require(config.source_vocabulary >= 3 && config.target_vocabulary >= 3,
          "a vocabulary needs at least three entries");
  require(std::min(config.start_word, config.end_word) >= 0 &&
              std::max(config.start_word, config.end_word) < config.target_vocabulary,
          "--sos and --eos must be in the target vocabulary");
  require(!config.share_vocabulary || config.source_vocabulary == config.target_vocabulary,
          "--share_vocab needs one vocabulary for both sides");
  require(config.encoder != EncoderType::kBi || config.encoder_layers % 2 == 0,
          fmt::format("--encoder_type=bi needs an even number of encoder layers, half for each "
                      "direction, but --num_layers or --num_encoder_layers gives {}",
                      config.encoder_layers));
  require(config.encoder != EncoderType::kGnmt || config.encoder_layers >= 2,
          "--encoder_type=gnmt needs at least two encoder layers (--num_layers)");
  require(
      config.attention != AttentionType::kNone || config.encoder_layers == config.decoder_layers,
      fmt::format("without --attention each decoder layer starts from an encoder layer, so "
                  "--num_encoder_layers ({}) must equal --num_decoder_layers ({})",
                  config.encoder_layers, config.decoder_layers));
  return config;
}

}  // namespace

Model::Model(const ModelConfig& config)
    : config_(validated(config)), parts_(build_model(config_)) {}

std::vector<ValueId> Model::live_values(int cut) const {
  std::set<ValueId> written;
  for (int b = 0; b < cut; ++b) written.insert(block(b).writes().begin(), block(b).writes().end());
  std::set<ValueId> live;
  for (int b = cut; b < block_count(); ++b) {
    for (const ValueId id : block(b).reads()) {
      if (written.contains(id)) live.insert(id);
    }
  }
  return {live.begin(), live.end()};
}

std::vector<ParameterId> Model::parameters_of(BlockRange range) const {
  std::set<ParameterId> ids;
  for (int b = range.begin; b < range.end; ++b) {
    ids.insert(block(b).parameters().begin(), block(b).parameters().end());
  }
  return {ids.begin(), ids.end()};
}

Frame Model::make_frame(const BatchView& batch, Arena& arena, bool training,
                        TrainState* state) const {
  Frame frame{.batch = batch, .arena = &arena, .training = training, .state = state};
  frame.values.resize(parts_.values.size());
  frame.gradients.resize(parts_.values.size());
  frame.contexts.resize(parts_.blocks.size());
  return frame;
}

ParameterViews Model::make_views() const {
  const std::size_t count = parts_.parameters.size();
  return {std::vector<Tensor>(count), std::vector<Tensor>(count), std::vector<bool>(count)};
}

}  // namespace baton
