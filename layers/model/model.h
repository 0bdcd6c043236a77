#pragma once

#include <memory>
#include <vector>

#include "layers/block.h"
#include "layers/model_config.h"

namespace baton {

/// Blocks `begin` up to, but without, `end`.
struct BlockRange {
  int begin = 0;
  int end = 0;

  bool operator==(const BlockRange&) const = default;
};

/// State that the decoder passes from one slice of time to the next: `last` becomes `first`.
/// In the first slice `first` comes from the encoder, or is absent and counts as zero. Decoders
/// write `last` only when they are not training.
struct Carry {
  ValueId first = kNoId;
  ValueId last = kNoId;
};

/// Where a block of a model with a split softmax comes from.
struct BlockOrigin {
  int block = 0;     ///< In the model without shards.
  double share = 1;  ///< Of that block's work.
};

/// The parts of a model, as `build_model` lists them.
struct ModelParts {
  std::vector<std::unique_ptr<Block>> blocks;
  std::vector<BlockOrigin> origins;  ///< By block.
  std::vector<ValueSpec> values;
  std::vector<ParameterSpec> parameters;

  ParameterId source_table = kNoId;
  ParameterId target_table = kNoId;  ///< The same as `source_table` with a shared vocabulary.
  int first_decoder_block = 0;       ///< Blocks before it never look at the target.
  std::vector<Carry> carries;
  ValueId alignment = kNoId;  ///< Fp32 [T batch, S], with attention and when not training.
  /// Only when not training: [T batch, padded vocabulary] if the batch has no labels, or else the
  /// fp32 losses [1, tokens].
  ValueId prediction = kNoId;
  int passes = 1;  ///< Of each sentence, in training.
};

/// A chain of blocks from source words to the loss. It describes; it holds no weights.
class Model {
 public:
  /// Throws std::invalid_argument if the settings are impossible.
  explicit Model(const ModelConfig& config);

  /// The same model for training, with the softmax and any table that is tied to it split by
  /// vocabulary. It lives as long as this one. There must be a word for each shard.
  const Model& with_softmax_shards(int shards) const;
  /// The same model padded to this width, likewise.
  const Model& with_units(int units) const;
  int softmax_shards() const { return softmax_shards_; }

  const ModelConfig& config() const { return config_; }
  const ModelParts& parts() const { return parts_; }
  const std::vector<ParameterSpec>& parameters() const { return parts_.parameters; }
  const Block& block(int index) const { return *parts_.blocks.at(index); }
  int block_count() const { return static_cast<int>(parts_.blocks.size()); }
  BlockRange all_blocks() const { return {0, block_count()}; }

  /// The values written before block `cut` and read by it or a later one. They all cross a cut
  /// there, and a gradient comes back for each.
  std::vector<ValueId> live_values(int cut) const;
  /// The parameters of these blocks, ascending, each once.
  std::vector<ParameterId> parameters_of(BlockRange range) const;

  /// An empty frame for a micro-batch.
  Frame make_frame(const BatchView& batch, Arena& arena, bool training, TrainState* state) const;
  /// Views in which every parameter is absent.
  ParameterViews make_views() const;

 private:
  struct Variants;

  Model(const ModelConfig& config, int softmax_shards);

  ModelConfig config_;
  int softmax_shards_;
  ModelParts parts_;
  std::shared_ptr<Variants> variants_;
};

/// Wires up the blocks that a configuration asks for.
ModelParts build_model(const ModelConfig& config, int softmax_shards);

}  // namespace baton
