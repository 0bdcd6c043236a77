#pragma once

#include <memory>
#include <string>
#include <vector>

#include "layers/block.h"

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

/// An LSTM's (h, c).
struct State {
  ValueId hidden = kNoId;
  ValueId cell = kNoId;
};

/// What all LSTM layers have, whichever block runs them.
struct LstmCell {
  ParameterId weights = kNoId;
  ParameterId bias = kNoId;
  float forget_bias = 0;
  float dropout = 0;  ///< On the input.
  std::uint32_t dropout_site = 0;
  bool residual = false;  ///< The (first) input is added to the output.
  State first;            ///< Optional. Zero if it has not been written.
  State last;             ///< Optional. A decoder writes it only when it is not training.
};

/// One LSTM layer over a whole sequence.
struct LstmLayer {
  std::string name;
  Side side = Side::kSource;
  bool reverse = false;         ///< Reads each source sentence from its end.
  std::vector<ValueId> inputs;  ///< Side by side.
  LstmCell cell;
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

/// LSTM layers that attend, and read the result at the next position. That loop makes them one
/// block.
struct AttentionDecoder {
  std::string name;
  ValueId input = kNoId;
  ValueId keys = kNoId;
  ValueId values = kNoId;
  std::vector<LstmCell> cells;

  ParameterId query_weights = kNoId;  ///< Optional. It makes the scores additive.
  ParameterId direction = kNoId;      ///< Optional; see op::ScoreWeights.
  ParameterId gain = kNoId;           ///< Optional, likewise.
  ParameterId state_weights = kNoId;  ///< Optional: the top output's half of the attention layer.

  ValueId output = kNoId;    ///< Optional: the top layer's.
  ValueId contexts = kNoId;  ///< Optional: what attention gave at each position.
  bool lagged = false;       ///< `contexts` holds those of the position before.
  ValueId first_context = kNoId;
  ValueId last_context = kNoId;  ///< Only when not training.
  ValueId alignment = kNoId;     ///< Likewise.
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
  float label_smoothing = 0;
};

std::unique_ptr<Block> make(Embedding wiring);
std::unique_ptr<Block> make(LstmLayer wiring);
std::unique_ptr<Block> make(AttentionMemory wiring);
std::unique_ptr<Block> make(AttentionDecoder wiring);
std::unique_ptr<Block> make(Softmax wiring);

}  // namespace baton::blocks
