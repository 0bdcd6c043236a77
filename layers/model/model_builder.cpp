// Wires blocks into tensorflow/nmt's model families. Parameter names and layouts are part of the
// checkpoint format, and dropout sites are part of what a seed means: neither may change.

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "layers/blocks/blocks.h"
#include "layers/model/model.h"

namespace baton {
namespace {

using Extent = ValueSpec::Extent;
using random::Distribution;

/// Tensor cores want the softmax's width to be a multiple of this.
constexpr std::int64_t kVocabularyMultiple = 64;
constexpr std::int64_t kSpecialWords = 3;
/// The standard deviation of a standard normal that is cut off at two.
constexpr float kTruncatedDeviation = 0.87962566F;

class Builder {
 public:
  Builder(const ModelConfig& config, int shards)
      : config_(config), units_(config.units), shards_(shards) {}

  ModelParts build() && {
    const std::vector<ValueId> memory = add_encoder();
    const ValueId top = attends() ? add_attention_decoder(memory) : add_plain_decoder();
    const ParameterId weights =
        config_.tie_embeddings ? parts_.target_table
                               : add_matrix("softmax/weights", config_.target_vocabulary, units_);
    // The softmax gives every row a gradient.
    parts_.parameters[weights].table = false;
    const std::int64_t padded =
        round_up<std::int64_t>(config_.target_vocabulary, kVocabularyMultiple);
    parts_.prediction = add_value("prediction", Extent::kTarget, padded);
    const blocks::Softmax softmax{"softmax",         top,
                                  weights,           config_.target_vocabulary,
                                  parts_.prediction, config_.output_dropout,
                                  next_site_,        make_loss(config_)};
    parts_.passes = softmax.loss->passes();
    if (shards_ > 1) {
      add_softmax_shards(softmax);
    } else {
      parts_.parameters[weights].padded_rows = padded;
      add(softmax);
    }
    return std::move(parts_);
  }

 private:
  bool attends() const { return config_.attention != AttentionType::kNone; }

  bool passes_state() const {
    return config_.encoder_layers == config_.decoder_layers &&
           (config_.pass_hidden_state || !attends());
  }

  /// How many layers at the top of the encoder, and of the decoder, have a residual connection.
  int encoder_residuals() const {
    if (!config_.residual) return 0;
    return config_.encoder_layers - (config_.encoder == EncoderType::kGnmt ? 2 : 1);
  }

  int decoder_residuals() const {
    if (config_.encoder_layers == config_.decoder_layers) return encoder_residuals();
    return config_.residual ? config_.decoder_layers - 1 : 0;
  }

  /// `share` is its part in the work of the block that it stands for without shards.
  template <typename Wiring>
  void add(Wiring&& wiring, double share = 1) {
    add_shard(std::forward<Wiring>(wiring), share);
    ++unsharded_blocks_;
  }

  /// Shards come in front of the block that joins them.
  template <typename Wiring>
  void add_shard(Wiring&& wiring, double share) {
    parts_.blocks.push_back(blocks::make(std::forward<Wiring>(wiring)));
    parts_.origins.push_back({unsharded_blocks_, share});
  }

  Interval words_of(int shard) const { return part_of(config_.target_vocabulary, shard, shards_); }

  /// Cuts the softmax's matrix into shards when it is first asked to, which is just after the
  /// matrix was added. The first keeps its id.
  ParameterId shard_of(ParameterId matrix, int shard) {
    if (shard_weights_.empty()) {
      ParameterSpec spec = parts_.parameters[matrix];
      spec.table = false;
      spec.whole_rows = spec.rows;
      for (int s = 0; s < shards_; ++s) {
        spec.first_row = words_of(s).begin;
        spec.rows = words_of(s).size();
        spec.padded_rows = round_up(spec.rows, kVocabularyMultiple);
        shard_weights_.push_back(s == 0 ? matrix : static_cast<int>(parts_.parameters.size()));
        (s == 0 ? parts_.parameters[matrix] : parts_.parameters.emplace_back()) = spec;
      }
    }
    return shard_weights_[shard];
  }

  void add_softmax_shards(const blocks::Softmax& whole) {
    blocks::ShardedLoss loss{"softmax/loss"};
    for (int s = 0; s < shards_; ++s) {
      blocks::SoftmaxShard shard{whole, words_of(s)};
      shard.softmax.name = fmt::format("softmax/shard{}", s + 1);
      shard.softmax.weights = shard_of(whole.weights, s);
      shard.sums = add_value(shard.softmax.name, Extent::kTokens, whole.loss->row_sums(), true);
      loss.sums.push_back(shard.sums);
      add_shard(std::move(shard), 1.0 / shards_);
    }
    add(std::move(loss), 0);
  }

  /// A table that is tied to the softmax is split with it, so that no rank needs all of it.
  void add_embedding(blocks::Embedding whole) {
    const bool tied =
        config_.tie_embeddings && (whole.side == Side::kTarget || config_.share_vocabulary);
    if (shards_ == 1 || !tied) return add(std::move(whole));
    blocks::EmbeddingSum sum{.name = whole.name, .outputs = whole.outputs};
    for (int s = 0; s < shards_; ++s) {
      const std::string name = fmt::format("{}/shard{}", whole.name, s + 1);
      sum.parts.push_back(add_value(name, parts_.values[whole.outputs[0]].extent, units_));
      add_shard(blocks::EmbeddingShard{name, whole.side, shard_of(whole.table, s), s, words_of(s),
                                       sum.parts.back()},
                1.0 / shards_);
    }
    add(std::move(sum));
  }

  ValueId add_value(std::string name, Extent extent, std::int64_t cols, bool fp32 = false) {
    parts_.values.push_back({std::move(name), extent, cols, fp32});
    return static_cast<ValueId>(parts_.values.size()) - 1;
  }

  std::int64_t cols_of(const std::vector<ValueId>& values) const {
    std::int64_t cols = 0;
    for (const ValueId id : values) cols += parts_.values[id].cols;
    return cols;
  }

  blocks::State add_state(const std::string& name) {
    return {add_value(name + " h", Extent::kState, units_),
            add_value(name + " c", Extent::kState, units_, true)};
  }

  ParameterId add_parameter(std::string name, std::int64_t rows, std::int64_t cols,
                            Distribution distribution, float scale) {
    parts_.parameters.push_back({std::move(name), rows, cols, rows, distribution, scale});
    return static_cast<ParameterId>(parts_.parameters.size()) - 1;
  }

  ParameterId add_constant(std::string name, std::int64_t cols, float value) {
    return add_parameter(std::move(name), 1, cols, Distribution::kConstant, value);
  }

  /// `fans` is fan-in plus fan-out, where that is not rows plus columns.
  ParameterId add_matrix(std::string name, std::int64_t rows, std::int64_t cols,
                         std::int64_t fans = 0) {
    const float glorot = std::sqrt(2.0F / static_cast<float>(fans > 0 ? fans : rows + cols));
    if (config_.initializer == Initializer::kGlorotNormal) {
      return add_parameter(std::move(name), rows, cols, Distribution::kTruncatedNormal,
                           glorot / kTruncatedDeviation);
    }
    const bool plain = config_.initializer == Initializer::kUniform;
    return add_parameter(std::move(name), rows, cols, Distribution::kUniform,
                         plain ? config_.init_weight : glorot * std::sqrt(3.0F));
  }

  ParameterId add_table(std::string name, std::int64_t words, bool pretrained,
                        const std::vector<bool>& frozen) {
    const ParameterId id = add_matrix(std::move(name), words, units_);
    parts_.parameters[id].table = true;
    parts_.parameters[id].trainable_rows = pretrained && frozen.empty() ? kSpecialWords : words;
    parts_.parameters[id].frozen = frozen;
    return id;
  }

  blocks::RnnCell add_cell(const std::string& name, std::int64_t inputs, bool residual) {
    cells::Wiring unit{.type = config_.unit_type, .forget_bias = config_.forget_bias};
    for (const cells::ParameterShape& shape : cells::kind_of(unit.type).parameters) {
      const std::string own = fmt::format("{}/{}", name, shape.name);
      const std::int64_t outputs = shape.outputs * units_;
      unit.parameters.push_back(shape.start ? add_constant(own, outputs, *shape.start)
                                            : add_matrix(own, outputs, inputs + units_));
    }
    return {.unit = std::move(unit),
            .dropout = config_.dropout,
            .recurrent_dropout = config_.recurrent_dropout,
            .dropout_site = next_site_++,
            .padding = config_.padding,
            .residual = residual};
  }

  /// With `starts_decoder`, the layer's last state starts the next decoder layer that has none.
  ValueId add_encoder_layer(const std::string& name, const std::vector<ValueId>& inputs,
                            bool reverse, bool residual, bool starts_decoder) {
    blocks::RnnCell cell = add_cell(name, cols_of(inputs), residual);
    if (starts_decoder && passes_state()) {
      cell.last = encoder_states_.emplace_back(add_state(name + " last"));
    }
    const ValueId output = add_value(name, Extent::kSource, units_);
    add(blocks::RnnLayer{name, Side::kSource, reverse, inputs, cell, output});
    return output;
  }

  /// Returns the values that, side by side, are the memory.
  std::vector<ValueId> add_encoder() {
    const bool two_ways = config_.encoder != EncoderType::kUni;
    parts_.source_table =
        add_table(config_.share_vocabulary ? "embedding/shared" : "embedding/source",
                  config_.source_vocabulary, config_.pretrained_source, config_.frozen_source);
    std::vector<ValueId> tops{add_value("embedding/source", Extent::kSource, units_)};
    if (two_ways) tops.push_back(add_value("embedding/source again", Extent::kSource, units_));
    add_embedding({"embedding/source", Side::kSource, parts_.source_table, tops});

    const int layers = config_.encoder_layers;
    const bool bi = config_.encoder == EncoderType::kBi;
    const int paired = bi ? layers / 2 : static_cast<int>(two_ways);
    for (int l = 1; l <= paired; ++l) {
      const bool residual = bi && l > paired - encoder_residuals() / 2;
      // A layer's own direction comes first, which is what a residual connection adds.
      const auto below = [&](int own) {
        return config_.join_directions && l > 1 ? std::vector{tops[own], tops[1 - own]}
                                                : std::vector{tops[own]};
      };
      tops = {
          add_encoder_layer(fmt::format("encoder/forward{}", l), below(0), false, residual, bi),
          add_encoder_layer(fmt::format("encoder/backward{}", l), below(1), true, residual, true)};
    }
    if (bi) return tops;
    for (int l = paired + 1; l <= layers; ++l) {
      tops = {add_encoder_layer(fmt::format("encoder/layer{}", l), tops, false,
                                l > layers - encoder_residuals(), true)};
    }
    return tops;
  }

  ValueId add_target_embedding() {
    parts_.first_decoder_block = static_cast<int>(parts_.blocks.size());
    parts_.target_table = config_.share_vocabulary
                              ? parts_.source_table
                              : add_table("embedding/target", config_.target_vocabulary,
                                          config_.pretrained_target, config_.frozen_target);
    const ValueId output = add_value("embedding/target", Extent::kTarget, units_);
    add_embedding({"embedding/target", Side::kTarget, parts_.target_table, {output}});
    return output;
  }

  static std::string decoder_name(int layer) { return fmt::format("decoder/layer{}", layer); }

  blocks::RnnCell add_decoder_cell(int layer, std::int64_t inputs) {
    const std::string name = decoder_name(layer);
    const bool residual = layer > config_.decoder_layers - decoder_residuals();
    blocks::RnnCell cell = add_cell(name, inputs, residual);
    cell.first = passes_state() ? encoder_states_.at(layer - 1) : add_state(name + " first");
    cell.last = add_state(name + " last");
    parts_.carries.push_back({cell.first.hidden, cell.last.hidden});
    parts_.carries.push_back({cell.first.cell, cell.last.cell});
    return cell;
  }

  /// Adds the decoder's layers from `first` up, each reading the one below and any `contexts`.
  ValueId add_decoder_layers(int first, ValueId below, ValueId contexts) {
    for (int l = first; l <= config_.decoder_layers; ++l) {
      std::vector<ValueId> inputs{below};
      if (contexts != kNoId) inputs.push_back(contexts);
      const blocks::RnnCell cell = add_decoder_cell(l, cols_of(inputs));
      below = add_value(decoder_name(l), Extent::kTarget, units_);
      add(blocks::RnnLayer{decoder_name(l), Side::kTarget, false, inputs, cell, below});
    }
    return below;
  }

  ValueId add_plain_decoder() { return add_decoder_layers(1, add_target_embedding(), kNoId); }

  /// Adds the memory block, and gives the decoder its keys, values and attention layer.
  void add_memory(const std::vector<ValueId>& memory, blocks::AttentionDecoder& decoder) {
    const std::int64_t cols = cols_of(memory);
    blocks::AttentionMemory block{.name = "attention/memory",
                                  .inputs = memory,
                                  .key_weights = add_matrix("attention/keys", units_, cols),
                                  .keys = add_value("attention/keys", Extent::kSource, units_)};
    if (config_.attention == AttentionType::kNormedBahdanau) {
      block.key_bias = add_constant("attention/bias", units_, 0);
    }
    if (config_.architecture == Architecture::kStandard) {
      const std::int64_t fans = 2 * units_ + cols;  // The two halves are one layer.
      block.value_weights = add_matrix("attention/mix_context", units_, cols, fans);
      decoder.state_weights = add_matrix("attention/mix_state", units_, units_, fans);
      block.values = add_value("attention/values", Extent::kSource, units_);
    } else if (memory.size() > 1) {
      block.values = add_value("attention/values", Extent::kSource, cols);
    }
    decoder.keys = block.keys;
    decoder.values = block.values != kNoId ? block.values : memory[0];
    add(std::move(block));
  }

  void add_score_parameters(blocks::AttentionDecoder& decoder) {
    const AttentionType type = config_.attention;
    if (type == AttentionType::kScaledLuong) decoder.gain = add_constant("attention/gain", 1, 1);
    if (type == AttentionType::kLuong || type == AttentionType::kScaledLuong) return;
    decoder.query_weights = add_matrix("attention/query", units_, units_);
    decoder.direction = add_matrix("attention/direction", 1, units_, 2 * units_);
    if (type == AttentionType::kNormedBahdanau) {
      decoder.gain = add_constant("attention/gain", 1, 1 / std::sqrt(static_cast<float>(units_)));
    }
  }

  ValueId add_attention_decoder(const std::vector<ValueId>& memory) {
    blocks::AttentionDecoder decoder{.name = "decoder/attention", .heads = config_.attention_heads};
    add_memory(memory, decoder);
    decoder.input = add_target_embedding();
    add_score_parameters(decoder);

    const bool standard = config_.architecture == Architecture::kStandard;
    const int looped = standard ? config_.decoder_layers : 1;
    const std::int64_t width = cols_of({decoder.values});
    for (int l = 1; l <= looped; ++l) {
      decoder.cells.push_back(add_decoder_cell(l, l == 1 ? units_ + width : units_));
    }
    const bool predicts_from_context = standard && config_.output_attention;
    if (!predicts_from_context) {
      decoder.output = add_value(decoder_name(looped), Extent::kTarget, units_);
    }
    if (predicts_from_context || looped < config_.decoder_layers) {
      decoder.contexts = add_value("attention/contexts", Extent::kTarget, width);
      decoder.lagged = config_.architecture == Architecture::kGnmt;
    }
    decoder.first_context = add_value("attention/first context", Extent::kState, width);
    decoder.last_context = add_value("attention/last context", Extent::kState, width);
    parts_.carries.push_back({decoder.first_context, decoder.last_context});
    parts_.alignment = decoder.alignment = add_value("alignment", Extent::kTarget, 0, true);
    add(decoder);
    return predicts_from_context ? decoder.contexts
                                 : add_decoder_layers(looped + 1, decoder.output, decoder.contexts);
  }

  const ModelConfig& config_;
  std::int64_t units_;
  int shards_;
  ModelParts parts_;
  int unsharded_blocks_ = 0;
  std::vector<ParameterId> shard_weights_;
  std::vector<blocks::State> encoder_states_;
  std::uint32_t next_site_ = 0;
};

}  // namespace

ModelParts build_model(const ModelConfig& config, int softmax_shards) {
  return Builder(config, softmax_shards).build();
}

}  // namespace baton
