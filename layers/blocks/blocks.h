#pragma once

#include <memory>
#include <string>
#include <vector>

#include "layers/block.h"
#include "layers/cells/cell.h"
#include "layers/losses/loss.h"

/// The kinds of block, each described by the ids that it is wired to. An id that a comment calls
/// optional may be kNoId.
namespace baton::blocks {

struct Embedding {
  std::string name;
  Side side = Side::kSource;
  ParameterId table = kNoId;
  /// Names for the same vectors. Readers with a name each can run backward side by side.
  std::vector<ValueId> outputs;
};

/// A cell's (h, c).
struct State {
  ValueId hidden = kNoId;
  ValueId cell = kNoId;
};

/// What all recurrent layers have, whichever block runs them.
struct RnnCell {
  cells::Wiring unit;
  float dropout = 0;  ///< On the input.
  float recurrent_dropout = 0;
  std::uint32_t dropout_site = 0;
  int padding = 0;        ///< Columns at the end of each input, which dropout masks do not count.
  bool residual = false;  ///< The (first) input is added to the output.
  State first;            ///< Optional. Zero if it has not been written.
  State last;             ///< Optional. A decoder writes it only when it is not training.

  /// Whether op::LstmForward computes it, which cuDNN can then run.
  bool is_plain_lstm() const { return unit.type == UnitType::kLstm && recurrent_dropout == 0; }
  /// For one position's h. Every position gets this same mask.
  Dropout recurrent_mask(const Pass& pass) const {
    return pass.dropout(recurrent_dropout, recurrent_dropout_site(dropout_site));
  }
};

/// One recurrent layer over a whole sequence.
struct RnnLayer {
  std::string name;
  Side side = Side::kSource;
  bool reverse = false;         ///< Reads each source sentence from its end.
  std::vector<ValueId> inputs;  ///< Side by side.
  RnnCell cell;
  ValueId output = kNoId;
};

/// What attention needs of the encoder, computed once for all target positions.
struct AttentionMemory {
  std::string name;
  std::vector<ValueId> inputs;  ///< Side by side, they are the memory.
  ParameterId key_weights = kNoId;
  ParameterId key_bias = kNoId;  ///< Optional.
  /// Optional: the context's half of the attention layer. The layer is linear, so applying it to
  /// the memory here takes it out of the decoder's loop.
  ParameterId value_weights = kNoId;
  ValueId keys = kNoId;
  ValueId values = kNoId;  ///< Optional. Without `value_weights`, the memory itself.
};

/// Layers that attend, and read the result at the next position. That loop makes them one block.
struct AttentionDecoder {
  std::string name;
  ValueId input = kNoId;
  ValueId keys = kNoId;
  ValueId values = kNoId;
  std::vector<RnnCell> cells;
  int heads = 1;

  ParameterId query_weights = kNoId;  ///< Optional. It makes the scores additive.
  ParameterId direction = kNoId;      ///< Optional; see op::ScoreWeights.
  ParameterId gain = kNoId;           ///< Optional, likewise.
  ParameterId state_weights = kNoId;  ///< Optional: the top output's half of the attention layer.

  ValueId output = kNoId;    ///< Optional: the top layer's.
  ValueId contexts = kNoId;  ///< Optional: what attention gave at each position.
  bool lagged = false;       ///< `contexts` holds those of the position before.
  ValueId first_context = kNoId;
  ValueId last_context = kNoId;  ///< Only when not training.
  ValueId alignment = kNoId;     ///< Likewise. It is the mean of the heads.
};

/// The output projection and the loss.
struct Softmax {
  std::string name;
  ValueId input = kNoId;
  ParameterId weights = kNoId;
  std::int64_t vocabulary = 0;
  ValueId prediction = kNoId;  ///< See ModelParts::prediction.
  float dropout = 0;           ///< On the input.
  std::uint32_t dropout_site = 0;
  std::shared_ptr<const Loss> loss;
};

/// The projection onto some of the words. It writes their op::ShardSums. What comes back in place
/// of the gradient of those is the sums of the whole vocabulary, from which its gradients follow.
struct SoftmaxShard {
  Softmax softmax;  ///< Its weights are the shard's, and it predicts nothing.
  Interval words;
  ValueId sums = kNoId;
};

/// Joins the shards' sums into the loss.
struct ShardedLoss {
  std::string name;
  std::vector<ValueId> sums;
};

/// Looks up those words that lie in one shard of a tied table. The others give zeros.
struct EmbeddingShard {
  std::string name;
  Side side = Side::kSource;
  ParameterId table = kNoId;
  int shard = 0;
  Interval words;
  ValueId output = kNoId;
};

/// Adds up what the shards of a table have looked up.
struct EmbeddingSum {
  std::string name;
  std::vector<ValueId> parts;
  std::vector<ValueId> outputs;  ///< As in Embedding.
};

std::unique_ptr<Block> make(SoftmaxShard wiring);
std::unique_ptr<Block> make(ShardedLoss wiring);
std::unique_ptr<Block> make(EmbeddingShard wiring);
std::unique_ptr<Block> make(EmbeddingSum wiring);
std::unique_ptr<Block> make(Embedding wiring);
std::unique_ptr<Block> make(RnnLayer wiring);
std::unique_ptr<Block> make(AttentionMemory wiring);
std::unique_ptr<Block> make(AttentionDecoder wiring);
std::unique_ptr<Block> make(const Softmax& wiring);

}  // namespace baton::blocks
