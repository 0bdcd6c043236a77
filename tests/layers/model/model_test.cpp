// Every model family on the float64 device.

#include <gmock/gmock.h>

#include <cmath>

#include "tests/layers/harness/model_run.h"
#include "tests/layers/harness/op_case.h"
#include "tests/layers/reference/lazy_device.h"
#include "tests/layers/reference/naive_model.h"

namespace baton::testing {
namespace {

using reference::Matrix;
using Lengths = std::vector<Sentences::Lengths>;

const Lengths kUnequal{{4, 2}, {1, 1}, {2, 4}, {3, 0}, {1, 3}};

/// One family at each depth, with each of the other settings on and off.
std::vector<ModelConfig> variations(const ModelConfig& family) {
  std::vector<ModelConfig> list;
  const auto add = [&](int encoder_layers, int decoder_layers) -> ModelConfig& {
    ModelConfig& config = list.emplace_back(family);
    const bool odd_pair = family.encoder == EncoderType::kBi && encoder_layers % 2 == 1;
    const bool lone_gnmt = family.encoder == EncoderType::kGnmt && encoder_layers == 1;
    config.encoder_layers = encoder_layers + (odd_pair || lone_gnmt ? 1 : 0);
    config.decoder_layers =
        family.attention == AttentionType::kNone ? config.encoder_layers : decoder_layers;
    return config;
  };
  add(1, 1).pretrained_target = true;
  add(2, 2).dropout = 0;
  add(4, 4).residual = true;

  ModelConfig& shared = add(3, 3);
  shared.share_vocabulary = true;
  shared.target_vocabulary = shared.source_vocabulary;
  shared.output_attention = false;

  ModelConfig& cold = add(2, 2);
  cold.pass_hidden_state = false;
  cold.pretrained_source = true;
  cold.residual = true;
  cold.output_attention = false;
  cold.forget_bias = 0.25F;

  add(2, 3).residual = true;

  ModelConfig& tied = add(2, 2);
  tied.tie_embeddings = true;
  tied.output_dropout = 0.3F;
  tied.word_dropout = 0.25F;
  if (family.encoder == EncoderType::kBi) {
    tied.share_vocabulary = true;
    tied.target_vocabulary = tied.source_vocabulary;
  }
  return list;
}

/// The other cells, heads, joined directions and recurrent dropout, dealt out over the variations
/// so that each variation meets each cell in some family.
std::vector<ModelConfig> with_other_parts(const std::vector<ModelConfig>& plain, int family) {
  std::vector<ModelConfig> list;
  for (int i = family % 2; i < std::ssize(plain); i += 2) {
    ModelConfig& config = list.emplace_back(plain[i]);
    config.unit_type = static_cast<UnitType>((i + family / 2) % 3);
    config.units = 6;
    if (config.attention != AttentionType::kNone)
      config.attention_heads = 1 + (i / 2 + family / 3) % 3;
    config.join_directions = config.encoder == EncoderType::kBi && config.encoder_layers == 4;
    if (config.unit_type == UnitType::kLstm || family % 4 < 2) config.recurrent_dropout = 0.3F;
  }
  return list;
}

std::vector<ModelConfig> all_models() {
  using enum AttentionType;
  std::vector<ModelConfig> list;
  int families = 0;
  for (const auto encoder : {EncoderType::kUni, EncoderType::kBi, EncoderType::kGnmt}) {
    for (const auto attention : {kNone, kLuong, kScaledLuong, kBahdanau, kNormedBahdanau}) {
      for (const auto kind :
           {Architecture::kStandard, Architecture::kGnmt, Architecture::kGnmtV2}) {
        if (attention == kNone && kind == Architecture::kGnmt) continue;
        const auto more = variations({.source_vocabulary = 7,
                                      .target_vocabulary = 9,
                                      .units = 3,
                                      .encoder = encoder,
                                      .attention = attention,
                                      .architecture = kind});
        const auto others = with_other_parts(more, families++);
        list.insert(list.end(), more.begin(), more.end());
        list.insert(list.end(), others.begin(), others.end());
      }
    }
  }
  return list;
}

/// A model with weights and a batch.
struct Subject {
  Subject(const ModelConfig& config, const Lengths& lengths)
      : model(config), parameters(random_parameters(model, DType::kF64)), batch(config, lengths) {}

  Outcome run(const RunOptions& options, Station& station = reference_station()) const {
    return ModelRun(model, parameters, station, DType::kF64, options).run(batch.pairs());
  }

  Model model;
  Parameters parameters;
  Sentences batch;
};

void for_all_models(const Lengths& lengths, const std::function<void(const Subject&)>& test) {
  for (const ModelConfig& config : all_models()) {
    SCOPED_TRACE(describe(config));
    test(Subject(config, lengths));
  }
}

/// The slope of the loss along a random direction of each parameter, by central differences and
/// from the gradient. With `all_matter`, no parameter's gradient may be zero.
void check_gradients(const Subject& subject, const RunOptions& options, bool all_matter) {
  constexpr double kStep = 1e-5;
  ModelRun run(subject.model, subject.parameters, reference_station(), DType::kF64, options);
  const Outcome outcome = run.run(subject.batch.pairs());
  for (ParameterId id = 0; id < std::ssize(subject.parameters); ++id) {
    const ParameterSpec& spec = subject.model.parameters()[id];
    const auto direction = [&](std::int64_t r, std::int64_t c) { return noise_at(~id, r, c); };
    double slope = 0;
    for (std::int64_t r = 0; r < spec.rows; ++r) {
      for (std::int64_t c = 0; c < spec.cols; ++c)
        slope += outcome.gradients[id](r, c) * direction(r, c);
    }
    const auto loss_at = [&](double step) {
      // A frozen row stays put, so any gradient that it has shows as an error.
      Matrix moved = subject.parameters[id];
      for (std::int64_t r = 0; r < (spec.table ? spec.trainable_rows : spec.rows); ++r) {
        for (std::int64_t c = 0; c < spec.cols; ++c) moved(r, c) += step * direction(r, c);
      }
      run.set_parameter(id, moved);
      return run.loss();
    };
    const auto difference = [&](double step) {
      return (loss_at(step) - loss_at(-step)) / (2 * step);
    };
    double measured = difference(kStep);
    // Normalising a few units curves the loss so much that the error of second order would show.
    if (subject.model.config().unit_type == UnitType::kLayerNormLstm) {
      measured = (4 * measured - difference(2 * kStep)) / 3;
    }
    run.set_parameter(id, subject.parameters[id]);
    EXPECT_NEAR(slope, measured, 1e-8 + 1e-6 * std::abs(measured)) << spec.name;
    EXPECT_TRUE(!all_matter || measured != 0) << spec.name;
  }
}

TEST(Gradients, MatchFiniteDifferencesWithUnequalLengths) {
  for_all_models(kUnequal, [](const Subject& subject) { check_gradients(subject, {}, true); });
}

TEST(Gradients, MatchFiniteDifferencesWithOneWordAlone) {
  for_all_models({{1, 1}}, [](const Subject& subject) { check_gradients(subject, {}, false); });
}

TEST(Gradients, MatchFiniteDifferencesWithOnePositionAndAMicroBatchOfPadding) {
  for_all_models({{2, 0}}, [](const Subject& subject) {
    check_gradients(subject, {.micro_batches = 2}, false);
  });
}

void expect_naive_loss(const Subject& subject, bool training) {
  const StepInputs step{ModelRun::kDropoutKey};
  const auto pairs = subject.batch.pairs();
  double sum = 0;
  for (int i = 0; i < std::ssize(pairs); ++i) {
    sum += reference::naive_loss(subject.model, subject.parameters, pairs[i], i,
                                 training ? &step : nullptr);
  }
  const double expected = sum * (1 / static_cast<float>(pairs.size()));
  EXPECT_NEAR(subject.run({.training = training}).loss, expected, 1e-12 * expected);
}

TEST(Wiring, GivesTheLossOfTheNaiveModel) {
  for (const Lengths& lengths : {kUnequal, Lengths{{2, 0}}}) {
    for_all_models(lengths, [](const Subject& subject) {
      expect_naive_loss(subject, false);
      expect_naive_loss(subject, true);
    });
  }
}

/// The gradient is that of the whole loss, and the plain cross-entropy is what is reported.
void expect_gradient_of_whole_loss(const ModelConfig& config, const RunOptions& options = {}) {
  SCOPED_TRACE(describe(config));
  constexpr double kStep = 1e-5;
  const Subject subject(config, kUnequal);
  expect_naive_loss(subject, true);
  const StepInputs step{ModelRun::kDropoutKey};
  const auto pairs = subject.batch.pairs();
  const Outcome outcome = subject.run(options);
  for (ParameterId id = 0; id < std::ssize(subject.parameters); ++id) {
    const auto whole_loss = [&](double shift) {
      Parameters moved = subject.parameters;
      moved[id](0, 1) += shift;
      double sum = 0;
      for (int i = 0; i < std::ssize(pairs); ++i) {
        sum += reference::naive_loss(subject.model, moved, pairs[i], i, &step, true);
      }
      return sum * (1 / static_cast<float>(pairs.size()));
    };
    EXPECT_NEAR(outcome.gradients[id](0, 1), (whole_loss(kStep) - whole_loss(-kStep)) / (2 * kStep),
                1e-7)
        << subject.model.parameters()[id].name;
  }
}

TEST(Losses, LabelSmoothingChangesOnlyTheGradient) {
  expect_gradient_of_whole_loss(
      {.source_vocabulary = 7, .target_vocabulary = 9, .units = 3, .label_smoothing = 0.25F});
}

TEST(Losses, ConsistencyAddsTheDivergenceOfTwoPassesToTheGradient) {
  ModelConfig config{
      .source_vocabulary = 7, .target_vocabulary = 9, .units = 4, .consistency_weight = 5};
  expect_gradient_of_whole_loss(config);
  config.attention = AttentionType::kLuong;
  config.tie_embeddings = true;
  config.label_smoothing = config.word_dropout = config.output_dropout = 0.25F;
  expect_gradient_of_whole_loss(config, {.micro_batches = 3, .few_shapes = true});
  expect_gradient_of_whole_loss(config, {.micro_batches = 7, .loss_scale = 64});
}

TEST(MicroBatches, AddUpToTheWholeBatchWithDropoutOn) {
  for_all_models(kUnequal, [](const Subject& subject) {
    const Outcome whole = subject.run({});
    // Seven are more than there are sentences.
    for (const RunOptions& options : {RunOptions{.micro_batches = 2, .few_shapes = true},
                                      RunOptions{.micro_batches = 3, .defer_weights = true},
                                      RunOptions{.micro_batches = 7, .loss_scale = 64}}) {
      EXPECT_EQ(differences(subject.model, whole, subject.run(options), 1e-12), "")
          << options.micro_batches << " micro-batches";
    }
  });
}

TEST(Runner, OrdersSideStreamsSoThatNoBitChanges) {
  Station lazy(reference::make_lazy_device());
  for_all_models(kUnequal, [&](const Subject& subject) {
    for (const bool defer : {false, true}) {
      const RunOptions options{.micro_batches = 2, .defer_weights = defer};
      EXPECT_EQ(differences(subject.model, subject.run(options), subject.run(options, lazy), 0),
                "");
    }
  });
}

TEST(Model, RefusesImpossibleSettings) {
  const auto refuses = [](const char* words, ModelConfig config) {
    config.source_vocabulary = 7;
    config.target_vocabulary = 9;
    EXPECT_THAT([&] { Model{config}; },
                ::testing::ThrowsMessage<std::invalid_argument>(::testing::HasSubstr(words)));
  };
  refuses("one unit", {.units = 0});
  refuses("dropout", {.dropout = 1});
  refuses("dropout", {.word_dropout = 1});
  refuses("dropout", {.recurrent_dropout = 1});
  refuses("divide the units", {.attention = AttentionType::kLuong, .attention_heads = 3});
  refuses("need attention", {.attention_heads = 2});
  refuses("directions to join", {.encoder = EncoderType::kBi, .join_directions = true});
  refuses("needs dropout", {.dropout = 0, .consistency_weight = 1});
  refuses("tied", {.pretrained_target = true, .tie_embeddings = true});
  refuses("end words", {.end_word = 9});
  refuses("shared vocabulary", {.share_vocabulary = true});
  refuses("same number of layers", {.decoder_layers = 3});
  refuses("even number", {.encoder_layers = 3, .decoder_layers = 3, .encoder = EncoderType::kBi});
  refuses("GNMT encoder",
          {.encoder_layers = 1, .decoder_layers = 1, .encoder = EncoderType::kGnmt});
}

}  // namespace
}  // namespace baton::testing
