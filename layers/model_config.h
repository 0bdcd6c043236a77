#pragma once

#include <cstdint>
#include <vector>

#include "layers/backend/unit_type.h"

namespace baton {

enum class EncoderType : std::uint8_t { kUni, kBi, kGnmt };
enum class AttentionType : std::uint8_t { kNone, kLuong, kScaledLuong, kBahdanau, kNormedBahdanau };
enum class Architecture : std::uint8_t { kStandard, kGnmt, kGnmtV2 };
enum class Initializer : std::uint8_t { kUniform, kGlorotNormal, kGlorotUniform };

/// Everything that decides what a model computes. docs/models.md has the equations.
struct ModelConfig {
  int source_vocabulary = 0;
  int target_vocabulary = 0;
  int start_word = 1;  ///< The target's <s>.
  int end_word = 2;    ///< The target's </s>.
  bool share_vocabulary = false;
  /// A pretrained table trains only its first three rows, the special words.
  bool pretrained_source = false;
  bool pretrained_target = false;
  /// Unless empty, the only rows of that table which are pretrained. All the others are trained.
  std::vector<bool> frozen_source;
  std::vector<bool> frozen_target;

  int units = 32;
  int encoder_layers = 2;
  int decoder_layers = 2;
  EncoderType encoder = EncoderType::kUni;
  AttentionType attention = AttentionType::kNone;
  Architecture architecture = Architecture::kStandard;  ///< Has no effect without attention.
  bool residual = false;
  bool output_attention = true;
  bool pass_hidden_state = true;  ///< Has no effect if the depths differ, or without attention.
  float forget_bias = 1;
  float dropout = 0.2F;
  float output_dropout = 0;  ///< On the softmax's input.
  float word_dropout = 0;    ///< Whole embeddings, but for <s>. The others are not scaled.
  float label_smoothing = 0;
  bool tie_embeddings = false;  ///< The target's table is the softmax's weights too.

  UnitType unit_type = UnitType::kLstm;
  int attention_heads = 1;
  bool join_directions = false;  ///< Each layer of a `bi` encoder reads both directions below.
  float recurrent_dropout = 0;   ///< On the h that a layer reads back, with one mask a sentence.
  float consistency_weight = 0;  ///< See op::PairGradient.
  int padding = 0;  ///< This many of the units, the last, are only there for speed. See padding.h.

  Initializer initializer = Initializer::kUniform;
  float init_weight = 0.1F;
};

}  // namespace baton
