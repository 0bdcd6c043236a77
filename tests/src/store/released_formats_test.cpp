// version1/model was written by the first release, and must never be regenerated: it stands for
// what users have stored. It has learnt the pairs beside it by heart, with Adam and dropout.
// version1_subwords/model is to be kept likewise. It has learnt the same pairs, and holds what was
// added to that format: SentencePiece models, tied embeddings, a moving average and a plateau.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/support/program.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

fs::path stored(const char* name) {
  return fs::path(BATON_SRC_TESTS_DIR) / "store" / "version1" / name;
}

TEST(FormatVersion1, Translates) {
  const Outcome outcome = run_baton({"translate", "--device=cpu", "--model", stored("model")},
                                    read_file(stored("pairs.vi")));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, read_file(stored("pairs.en")));
}

TEST(FormatVersion1, ResumesOnTheSameCurve) {
  const TempDir folder;
  fs::copy(stored("model"), folder / "model");
  // More dropout lifts the loss, which is nearly zero, well above rounding.
  const Outcome outcome = run_baton(
      {"train", "--device=cpu", "--threads=1", "--num_train_steps=1510", "--dropout=0.4",
       "--learning_rate=0.002", "--out_dir", folder / "model", "--vocab_prefix", stored("vocab"),
       "--train_prefix", stored("pairs"), "--dev_prefix", stored("pairs")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  // The loss depends on the weights, Adam's moments, the place in the data and the dropout masks.
  constexpr double kLossOfTheFirstRelease = 0.735291;
  const auto record = nlohmann::json::parse(read_file(folder / "model/metrics.jsonl"));
  EXPECT_EQ(record["step"], 1510);
  EXPECT_NEAR(record["loss"].get<double>() / kLossOfTheFirstRelease, 1, 1e-4);
}

fs::path with_subwords() {
  return stored("../version1_subwords/model");
}

TEST(FormatVersion1, TranslatesWithSubwordsAndAnAverage) {
  const Arguments translate = {"translate", "--device=cpu", "--model", with_subwords()};
  const Outcome outcome = run_baton(translate, read_file(stored("pairs.vi")));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, read_file(stored("pairs.en")));
  const auto answer = nlohmann::json::parse(
      run_baton(translate + Arguments{"--output_format=json"}, "một hai ba\n").out);
  EXPECT_NEAR(answer["translations"][0]["log_prob"].get<double>(), -0.202437, 1e-5);
}

TEST(FormatVersion1, ResumesWithSubwordsAnAverageAndAPlateau) {
  const TempDir folder;
  fs::copy(with_subwords(), folder / "model");
  const Outcome outcome =
      run_baton({"train", "--device=cpu", "--threads=1", "--num_train_steps=2010", "--dropout=0.4",
                 "--out_dir", folder / "model", "--train_prefix", stored("pairs"), "--dev_prefix",
                 stored("pairs")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto record = nlohmann::json::parse(read_file(folder / "model/metrics.jsonl"));
  EXPECT_EQ(record["lr"], 0.02 / 16);
  EXPECT_NEAR(record["loss"].get<double>() / 1.198086, 1, 1e-4);
  const auto summary = nlohmann::json::parse(read_file(folder / "model/summary.json"));
  EXPECT_NEAR(summary["dev_ppl"].get<double>(), 1.050992, 1e-4);
}

}  // namespace
}  // namespace baton::testing
