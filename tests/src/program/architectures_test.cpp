// Other cells, heads, joined directions and the consistency loss, from the flags to a translation.

#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

std::int64_t format_version(const std::string& model) {
  return store::Record::read(fs::path(model) / "baton.json").count("format_version").value_or(0);
}

const Arguments kGru{"--unit_type=gru", "--attention_heads=2", "--consistency_weight=2"};
const Arguments kLayerNorm{"--unit_type=layer_norm_lstm", "--num_encoder_layers=4",
                           "--join_directions", "--recurrent_dropout=0.05", "--word_dropout=0.02"};
const Arguments kAttention{"--encoder_type=bi", "--attention=scaled_luong", "--optimizer=adam"};

TEST(Learning, MastersAToyTaskWithOtherCells) {
  const ToyTask task(3000, 100);
  for (const Arguments& flags : {kGru, kLayerNorm}) {
    SCOPED_TRACE(flags.front());
    const std::string model = task.path(flags.front().substr(2));
    succeed(task.train(flags.front().substr(2)) + kAttention + flags +
            Arguments{"--num_units=32", "--learning_rate=0.01", "--decay_scheme=luong234",
                      "--dropout=0.1", "--batch_size=32", "--num_train_steps=900",
                      "--steps_per_stats=100"});
    EXPECT_GT(summary(model, "test_bleu"), 95);
    succeed({"export", "--model", model, "--precision=int8", "--output", model + "-int8"});
    for (const std::string& folder : {model, model + "-int8"}) {
      EXPECT_EQ(succeed({"translate", "--model", folder, "--device=cpu", "--beam_width=4",
                         "--coverage_penalty_weight=0.1"},
                        "một hai ba bốn\n")
                    .out,
                "four three two one\n");
    }
  }
}

TEST(Architectures, ResumeExactly) {
  for (const Arguments& flags : {kGru, kLayerNorm}) {
    SCOPED_TRACE(flags.front());
    const ToyTask task;
    succeed(task.train("unbroken") + kAttention + flags);
    succeed(task.train("model") + kAttention + flags + Arguments{"--num_train_steps=10"});
    succeed(task.train("model"));
    expect_same_run(task.path("unbroken"), task.path("model"), 0);
  }
}

TEST(Architectures, GetFormatVersion2OnlyIfTheFirstReleaseWouldMisreadThem) {
  const ToyTask task;
  for (const std::string flag :
       {"unit_type=lstm", "unit_type=gru", "attention_heads=2", "join_directions",
        "recurrent_dropout=0.1", "consistency_weight=1"}) {
    succeed(task.train(flag) + kAttention +
            Arguments{"--num_encoder_layers=4", "--num_train_steps=1", "--" + flag});
    EXPECT_EQ(format_version(task.path(flag)), flag == "unit_type=lstm" ? 1 : 2) << flag;
  }
}

/// Heads add no parameters, so nothing but the settings would show the change.
TEST(Architectures, CannotChangeInAModelOfTheFirstRelease) {
  const TempDir files;
  fs::copy(fs::path(BATON_SRC_TESTS_DIR) / "store/version1/model", files / "model");
  expect_failure(run_baton({"train", "--out_dir", files / "model", "--attention_heads=2"}), 2,
                 {"--attention_heads", "the model has '1'"});
}

TEST(Architectures, ThatAreImpossibleNameTheirFlags) {
  const ToyTask task;
  const auto expect_refusal = [&](const Arguments& flags, const std::vector<std::string>& parts) {
    expect_failure(run_baton(task.train("model") + flags), 2, parts);
  };
  expect_refusal({"--attention_heads=2"}, {"--attention_heads", "--attention="});
  expect_refusal({"--attention=luong", "--num_units=8", "--attention_heads=3"},
                 {"--attention_heads (3)", "--num_units (8)"});
  expect_refusal({"--join_directions"}, {"--join_directions", "--encoder_type=bi"});
  expect_refusal({"--consistency_weight=5", "--dropout=0"}, {"--consistency_weight", "dropout"});
}

}  // namespace
}  // namespace baton::testing
