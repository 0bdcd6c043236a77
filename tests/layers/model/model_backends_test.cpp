// Whole models on each back end, against the float64 device.

#include "tests/layers/harness/model_run.h"
#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

/// The three presets' families, and two that between them take the remaining paths.
std::vector<ModelConfig> families(int units) {
  using enum AttentionType;
  std::vector<ModelConfig> list{{},
                                {.encoder = EncoderType::kBi, .attention = kScaledLuong},
                                {.encoder_layers = 3,
                                 .decoder_layers = 3,
                                 .encoder = EncoderType::kGnmt,
                                 .attention = kNormedBahdanau,
                                 .architecture = Architecture::kGnmtV2,
                                 .residual = true},
                                {.share_vocabulary = true,
                                 .attention = kBahdanau,
                                 .residual = true,
                                 .output_attention = false},
                                {.pretrained_source = true,
                                 .encoder = EncoderType::kBi,
                                 .attention = kLuong,
                                 .architecture = Architecture::kGnmt,
                                 .pass_hidden_state = false,
                                 .dropout = 0}};
  for (ModelConfig& config : list) {
    config.source_vocabulary = config.target_vocabulary = 101;
    config.units = units;
  }
  return list;
}

/// Batches of one count have the same padded shape, and otherwise differ with the seed.
std::vector<Sentences::Lengths> lengths_of(int count, int seed, int longest_source) {
  std::vector<Sentences::Lengths> lengths{{longest_source, 5}, {1, 1}};
  for (int i = 2; i < count; ++i) {
    lengths.push_back(
        {1 + below(longest_source, noise_at(seed, 0, i)), below(6, noise_at(seed, 1, i))});
  }
  if (count > 3) lengths.back() = lengths.front();  // Then the last row of a tensor is in use.
  std::swap(lengths[0], lengths[seed]);
  return lengths;
}

/// With gains near 1, layer norms amplify rounding up to the tolerance, even where all arithmetic
/// is float64. That holds for 16-bit activations, and for fp32 in a narrow model: at 14 units, one
/// rounding of the weights can move a gradient by 1e-5. Smaller gains leave the error to the
/// kernels.
Parameters parameters_of(const Model& model, DType work) {
  Parameters parameters = random_parameters(model, work);
  if (size_of(work) > 2 && model.config().units >= 64) return parameters;
  for (std::size_t id = 0; id < parameters.size(); ++id) {
    const ParameterSpec& spec = model.parameters()[id];
    if (!spec.name.ends_with("/gain") || spec.cols == 1) continue;
    for (double& gain : parameters[id].values) gain /= 2;
  }
  return parameters;
}

class Models : public BackendTest {
 protected:
  int longest_source_ = 7;

  void compare(const ModelConfig& config, int sentences, RunOptions options) {
    try {
      options.loss_scale = work() == DType::kF16 ? 256 : 1;
      const std::string faults = faults_of(Model(config), sentences, options);
      EXPECT_TRUE(faults.empty()) << describe(config) << faults;
    } catch (const std::exception& error) {
      ADD_FAILURE() << describe(config) << ": threw \"" << error.what() << '"';
    }
  }

 private:
  /// Where shapes repeat, a GPU also replays the passes as a graph, on another batch.
  std::string faults_of(const Model& model, int sentences, const RunOptions& options) {
    const Parameters parameters = parameters_of(model, work());
    ModelRun expected(model, parameters, reference_station(), DType::kF64, options);
    const Sentences batch(model.config(), lengths_of(sentences, 0, longest_source_));
    const Outcome wanted = expected.run(batch.pairs());
    const auto faults_in = [&](ModelRun& run) {
      return differences(model, wanted, run.run(batch.pairs()), tolerance_of(work()));
    };
    RunOptions apart = options;
    apart.scattered = true;
    ModelRun scattered(model, parameters, station(), work(), apart);
    if (const std::string faults = faults_in(scattered); !faults.empty()) {
      return ", scattered:" + faults;
    }
    ModelRun actual(model, parameters, station(), work(), options);
    std::string faults = faults_in(actual);
    if (!faults.empty() || !options.few_shapes || !device().info().asynchronous) return faults;

    const auto graph = stream().capture([&] { actual.enqueue(); });
    const Sentences next(model.config(), lengths_of(sentences, 1, longest_source_), 1);
    actual.load(next.pairs());
    stream().launch(*graph);
    const std::string replayed =
        differences(model, expected.run(next.pairs()), actual.collect(), tolerance_of(work()));
    return replayed.empty() ? "" : ", replayed as a graph:" + replayed;
  }
};
BATON_TEST_ON(Models, lstm_backends());

/// Sizes that only the kernels of layers/backend/cuda/recurrent treat apart.
class FusedModels : public Models {};
BATON_TEST_ON(FusedModels, half_gpu_backends());

TEST_P(Models, MatchTheReferenceAtAnOddWidth) {
  for (const ModelConfig& config : families(13)) compare(config, 5, {});
}

TEST_P(Models, MatchTheReferenceAtAnAlignedWidth) {
  for (const ModelConfig& config : families(64)) compare(config, 13, {.few_shapes = true});
}

TEST_P(Models, MatchTheReferenceWithAMicroBatchOfPadding) {
  for (const ModelConfig& config : families(16)) {
    compare(config, 2, {.micro_batches = 3, .defer_weights = true});
  }
}

TEST_P(Models, MatchTheReferenceWithoutTraining) {
  for (const ModelConfig& config : families(32)) compare(config, 5, {.training = false});
}

TEST_P(Models, MatchTheReferenceWithOtherCellsHeadsAndLosses) {
  for (const int units : {14, 64}) {
    std::vector<ModelConfig> list = families(units);
    list[0].unit_type = list[1].unit_type = UnitType::kGru;
    list[1].attention_heads = list[2].attention_heads = 2;
    list[2].unit_type = list[3].unit_type = UnitType::kLayerNormLstm;
    list[1].recurrent_dropout = list[4].recurrent_dropout = 0.25F;
    list[1].consistency_weight = list[4].consistency_weight = 5;
    for (const ModelConfig& config : list) compare(config, 5, {.few_shapes = units == 64});
    compare(list[1], 5, {.training = false});
  }
}

// The rest take the sizes at which a GPU may fuse the input-feeding loop or the softmax.

ModelConfig feeding(int units) {
  return families(units)[1];
}

TEST_P(Models, FeedContextsOverLongSources) {
  longest_source_ = 53;
  compare(feeding(64), 35, {});
}

TEST_P(Models, FeedContextsInALargeBatch) {
  compare(feeding(64), 133, {.few_shapes = true});
}

TEST_P(Models, FeedContextsAtEveryWidth) {
  for (const int units : {192, 512}) compare(feeding(units), 3, {});
}

TEST_P(Models, FeedContextsWithoutPassingStateOrPredictingFromThem) {
  ModelConfig config = feeding(64);
  config.attention = AttentionType::kLuong;
  config.pass_hidden_state = config.output_attention = false;
  compare(config, 5, {.micro_batches = 2});
  compare(config, 5, {.training = false});
}

TEST_P(FusedModels, FeedContextsThroughEveryDepthAndScore) {
  for (const int layers : {1, 3, 4}) {
    ModelConfig config = feeding(64);
    config.decoder_layers = layers;
    config.residual = layers > 1;
    config.attention = layers == 3 ? AttentionType::kScaledLuong : AttentionType::kNormedBahdanau;
    compare(config, 37, {});
  }
}

TEST_P(FusedModels, FeedContextsFromSeveralHeads) {
  longest_source_ = 67;
  for (const auto& [units, heads] : {std::pair(128, 2), std::pair(192, 3), std::pair(512, 4)}) {
    ModelConfig config = feeding(units);
    config.attention_heads = heads;
    if (heads == 3) config.attention = AttentionType::kNormedBahdanau;
    compare(config, heads == 4 ? 3 : 35, {});
  }
}

TEST_P(FusedModels, RunEveryCellInEveryKernel) {
  for (const UnitType cell : {UnitType::kLstm, UnitType::kGru, UnitType::kLayerNormLstm}) {
    for (const auto& [units, sentences] :
         {std::pair(128, 5), std::pair(192, 5), std::pair(320, 3)}) {
      ModelConfig config = feeding(units);
      config.unit_type = cell;
      config.recurrent_dropout = units == 320 ? 0 : 0.25F;
      config.residual = units == 192;
      compare(config, sentences, {});
    }
  }
}

TEST_P(FusedModels, RunEveryCellsLoopInSeveralLaunches) {
  for (const UnitType cell : {UnitType::kLstm, UnitType::kGru, UnitType::kLayerNormLstm}) {
    ModelConfig config = feeding(64);
    config.unit_type = cell;
    config.attention = cell == UnitType::kLstm ? AttentionType::kBahdanau : AttentionType::kLuong;
    compare(config, 141, {});
  }
}

TEST_P(FusedModels, RunOtherCellsLayersInSeveralTiles) {
  for (const UnitType cell : {UnitType::kGru, UnitType::kLayerNormLstm}) {
    ModelConfig config = families(192)[0];
    config.encoder_layers = config.decoder_layers = 1;
    config.unit_type = cell;
    longest_source_ = 3;
    compare(config, cell == UnitType::kGru ? 360 : 141, {});
  }
}

TEST_P(FusedModels, RunEveryCellInTwoBlocksOfDepth) {
  for (const UnitType cell : {UnitType::kLstm, UnitType::kGru, UnitType::kLayerNormLstm}) {
    ModelConfig config = families(576)[3];
    config.encoder_layers = config.decoder_layers = 1;
    // A GRU's larger states make such scores so sharp that storing activations in fp16 uses up the
    // tolerance, even where all arithmetic is float64.
    if (cell == UnitType::kLayerNormLstm) config.attention = AttentionType::kLuong;
    config.output_attention = true;
    config.unit_type = cell;
    longest_source_ = cell == UnitType::kLstm ? 35 : 7;
    compare(config, cell == UnitType::kLstm ? 2 : 5, {});
  }
}

TEST_P(FusedModels, RunGnmtsLoopInTwoTiles) {
  ModelConfig config = families(576)[2];
  config.encoder = EncoderType::kUni;
  config.encoder_layers = config.decoder_layers = 1;
  longest_source_ = 3;
  compare(config, 99, {});
}

TEST_P(FusedModels, PredictAmongMoreWordsThanTheCardTakesAtOnce) {
  compare({.source_vocabulary = 50, .target_vocabulary = 20033, .units = 72}, 41, {});
}

TEST_P(Models, PredictAmongManyWordsFromFewUnits) {
  for (const auto& [units, sentences] : {std::pair(24, 150), std::pair(128, 5)}) {
    ModelConfig config{.source_vocabulary = 50, .target_vocabulary = 9601, .units = units};
    compare(config, sentences, {.micro_batches = units == 128 ? 2 : 1});
  }
}

}  // namespace
}  // namespace baton::testing
