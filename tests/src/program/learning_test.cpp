// Schedules, early stopping, averages and fine-tuning, through the program.

#include <cmath>

#include "src/cli/flags.h"
#include "src/train/schedule/learning_rate.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

train::LearningRate rate_of(const Arguments& flags) {
  return train::LearningRate(
      settings::Request(settings::kTrain, cli::parse_flags(settings::kTrain, flags)).resolve());
}

TEST(Schedules, FollowTheirFormulas) {
  const Arguments warm = {"--warmup_steps=100", "--warmup_scheme=linear", "--num_train_steps=500"};
  const auto root = rate_of(warm + Arguments{"--decay_scheme=inverse_sqrt"});
  EXPECT_DOUBLE_EQ(root.at(0), 0.01);
  EXPECT_DOUBLE_EQ(root.at(49), 0.5);
  EXPECT_DOUBLE_EQ(root.at(99), 1);
  EXPECT_DOUBLE_EQ(root.at(399), 0.5);

  const auto cosine = rate_of(warm + Arguments{"--decay_scheme=cosine", "--min_learning_rate=0.2"});
  EXPECT_DOUBLE_EQ(cosine.at(100), 1);
  EXPECT_DOUBLE_EQ(cosine.at(200), 0.6 + 0.4 * std::sqrt(0.5));
  EXPECT_DOUBLE_EQ(cosine.at(300), 0.6);
  EXPECT_NEAR(cosine.at(499), 0.2, 1e-4);

  const auto plateau = rate_of({"--decay_scheme=plateau", "--min_learning_rate=0.1"});
  EXPECT_EQ(plateau.at(7, 2), 0.25);
  EXPECT_EQ(plateau.at(7, 5), 0.1);
  EXPECT_EQ(rate_of({"--optimizer=adamw"}).at(0), 0.001);
}

class LearningOptions : public ::testing::Test {
 protected:
  Arguments train(const Arguments& more = {}) const { return task_.train("model") + more; }

  /// A dev set that contradicts the training data, so that its perplexity rises.
  Arguments contrary_dev() const {
    task_.files().write("contrary.vi", "một hai\n");
    std::string unknown;
    for (int i = 0; i < 100; ++i) unknown += "x ";
    task_.files().write("contrary.en", unknown + "\n");
    return {"--dev_prefix=" + task_.path("contrary"), "--learning_rate=0.1",
            "--steps_per_checkpoint=3"};
  }

  std::vector<float> last_weights(const std::string& name) const {
    return latest_checkpoint(task_.path(name)).state.weights.back().values;
  }

  ToyTask task_;
  std::string model_ = task_.path("model");
};

const Arguments kEverything = {
    "--attention=luong",    "--tie_embeddings",           "--output_dropout=0.1",
    "--word_dropout=0.1",   "--label_smoothing=0.1",      "--loss_per=token",
    "--optimizer=adamw",    "--adam_beta2=0.98",          "--adam_epsilon=1e-5",
    "--moving_average=0.9", "--warmup_steps=5",           "--warmup_scheme=linear",
    "--learning_rate=0.01", "--decay_scheme=inverse_sqrt"};

TEST_F(LearningOptions, EachOptionChangesTheWeights) {
  const Arguments base = {"--optimizer=adam", "--num_train_steps=3", "--max_gradient_norm=1"};
  succeed(train(base));
  for (const char* flag :
       {"--output_dropout=0.3", "--word_dropout=0.3", "--label_smoothing=0.3", "--loss_per=token",
        "--optimizer=adamw", "--weight_decay=1", "--adam_beta1=0.5", "--adam_beta2=0.5",
        "--adam_epsilon=0.1", "--tie_embeddings", "--decay_scheme=cosine"}) {
    fs::remove_all(task_.path("other"));
    succeed(task_.train("other") + base + Arguments{flag});
    EXPECT_NE(last_weights("other"), last_weights("model")) << flag;
  }
  expect_failure(run_baton(task_.train("new") + Arguments{"--decay_scheme=inverse_sqrt"}), 2,
                 {"--warmup_steps"});
  EXPECT_FALSE(fs::exists(task_.path("new")));
}

TEST_F(LearningOptions, AllTogetherResumeExactlyAndRunOnSeveralRanks) {
  succeed(task_.train("unbroken") + kEverything);
  succeed(train(kEverything) + Arguments{"--num_train_steps=9"});
  succeed(train());
  const std::string name = "/translate.ckpt-20.safetensors";
  EXPECT_TRUE(task_.read("model" + name) == task_.read("unbroken" + name));

  for (const Arguments& plan :
       {Arguments{"--strategy=pipeline"}, Arguments{"--strategy=data", "--sharded_update"}}) {
    SCOPED_TRACE(plan.front());
    fs::remove_all(model_);
    succeed(train(kEverything) + Arguments{"--num_train_steps=9"});
    succeed(train(plan) + Arguments{"--ranks=2"});
    expect_same_run(task_.path("unbroken"), model_, 1e-3);
    EXPECT_NEAR(summary(model_, "dev_ppl"), summary(task_.path("unbroken"), "dev_ppl"), 1e-3);
  }
}

TEST_F(LearningOptions, TheMovingAverageIsWhatIsEvaluatedAndTranslates) {
  succeed(task_.train("plain"));
  succeed(train({"--moving_average=0.9"}));
  expect_same_run(task_.path("plain"), model_, 0);
  EXPECT_NE(summary(model_, "dev_ppl"), summary(task_.path("plain"), "dev_ppl"));
  EXPECT_EQ(last_weights("model/best_bleu"),
            latest_checkpoint(model_).state.averages.back().values);

  // A run that starts from the average, and learns nothing, scores as the average does.
  succeed(task_.train("frozen") + Arguments{"--init_from=" + model_ + "/translate.ckpt-20",
                                            "--learning_rate=0", "--num_train_steps=1"});
  EXPECT_EQ(summary(task_.path("frozen"), "dev_ppl"), summary(model_, "dev_ppl"));
  EXPECT_EQ(task_.read("frozen/output_test"), task_.read("model/output_test"));
}

TEST_F(LearningOptions, APlateauCutsTheRateOnEveryRankAndAcrossRuns) {
  const Arguments flags = contrary_dev() + Arguments{"--decay_scheme=plateau"};
  succeed(task_.train("unbroken") + flags);
  // Step 3 is the best, and every second check after it cuts.
  const std::vector<double> rates = logged(task_.path("unbroken"), "lr");
  EXPECT_THAT((std::vector{rates[8], rates[9], rates[14], rates[15], rates[19]}),
              ElementsAre(0.1, 0.05, 0.05, 0.025, 0.025));

  for (const char* steps : {"--num_train_steps=7", "--num_train_steps=9", "--num_train_steps=9"}) {
    succeed(train(flags) + Arguments{steps});
  }
  succeed(train(flags));
  expect_same_run(task_.path("unbroken"), model_, 0);
  succeed(task_.train("pipeline") + flags + Arguments{"--ranks=2", "--strategy=pipeline"});
  expect_same_run(task_.path("unbroken"), task_.path("pipeline"), 1e-4);
}

TEST_F(LearningOptions, EarlyStoppingEndsARunAsFinished) {
  const Arguments flags =
      train(contrary_dev()) +
      Arguments{"--early_stopping=2", "--ranks=2", "--strategy=data", "--steps_per_stats=2"};
  for (int run = 0; run < 2; ++run) {
    const Outcome outcome = succeed(flags);
    EXPECT_THAT(outcome.err, HasSubstr("stopped early at step 9"));
    EXPECT_THAT(outcome.out, HasSubstr("test bleu"));
    EXPECT_THAT(task_.read("model/summary.json"), HasSubstr(R"("stopped_early": true)"));
    EXPECT_THAT(logged(model_, "step", "evaluations.jsonl"), ElementsAre(3, 6, 9));
    EXPECT_THAT(logged(model_, "step"), ElementsAre(2, 4, 6, 8, 9));
  }
  succeed(flags + Arguments{"--early_stopping=3"});
  EXPECT_EQ(summary(model_, "step"), 12);
  succeed(flags + Arguments{"--dev_prefix=" + task_.path("dev"), "--num_train_steps=14"});
  EXPECT_EQ(summary(model_, "step"), 14);
}

TEST_F(LearningOptions, EarlyStoppingKeepsTheModelOfTheBestCheck) {
  const Arguments flags = contrary_dev() + Arguments{"--early_stopping=2", "--num_keep_ckpts=1"};
  succeed(task_.train("third") + flags + Arguments{"--num_train_steps=3"});
  succeed(train(flags) + Arguments{"--num_train_steps=7"});
  EXPECT_THAT(succeed(train(flags)).err, HasSubstr("by dev ppl is in " + model_ + "/best_ppl"));
  EXPECT_THAT(saved_steps(model_), ElementsAre(9));
  ASSERT_THAT(saved_steps(model_ + "/best_ppl"), ElementsAre(3));
  EXPECT_EQ(last_weights("model/best_ppl"), last_weights("third"));
  succeed({"translate", "--device=cpu", "--threads=1", "--model", model_ + "/best_ppl"}, "ba\n");
}

TEST_F(LearningOptions, FineTuningNeedsAFolderOfItsOwnAndTheModelsWords) {
  succeed(train());
  succeed(task_.train("other"));
  const auto before = folder_state(task_.path("other"));
  const Arguments tune = {"--init_from=" + model_, "--dev_prefix=" + task_.path("test")};
  expect_failure(run_baton(task_.train("other") + tune), 2, {"--init_from", "another --out_dir"});
  EXPECT_EQ(folder_state(task_.path("other")), before);
  EXPECT_THAT(succeed(train({"--init_from=" + model_})).err, HasSubstr("has no effect"));

  task_.files().write("vocab.en", task_.read("vocab.en") + "ten\n");
  expect_failure(run_baton(task_.train("tuned") + tune), 1, {"an empty --vocab_prefix="});
  succeed(task_.train("tuned") + tune + Arguments{"--vocab_prefix="});
}

TEST_F(LearningOptions, EarlyStoppingCanFollowBleu) {
  // One pair is soon learnt by heart, and BLEU cannot improve on 100.
  task_.files().write("train.vi", "một hai ba bốn năm\n");
  task_.files().write("train.en", "five four three two one\n");
  succeed(train({"--dev_prefix=" + task_.path("train"), "--optimizer=adam", "--learning_rate=0.03",
                 "--num_train_steps=500", "--steps_per_stats=50", "--steps_per_checkpoint=10",
                 "--steps_per_external_eval=50", "--dev_metric=bleu", "--early_stopping=2"}));
  EXPECT_EQ(summary(model_, "step"), 150);
  EXPECT_NEAR(latest_checkpoint(model_).progress.plateau.best, 100, 1e-9);
  EXPECT_EQ(latest_checkpoint(model_).progress.plateau.stale, 2);
}

TEST_F(LearningOptions, AverageWritesAModelOfItsOwn) {
  succeed(train({"--steps_per_checkpoint=5"}));
  succeed({"average", "--model", model_, "--last=2", "--output", task_.path("mean")});
  std::vector<float> expected = last_weights("model/translate.ckpt-15");
  const std::vector<float> newest = last_weights("model");
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = (expected[i] + newest[i]) / 2;
  EXPECT_THAT(last_weights("mean"), Pointwise(FloatNear(1e-6), expected));

  const Arguments named = {"average", "--ckpt", model_, "--ckpt", model_ + "/translate.ckpt-15"};
  succeed(named + Arguments{"--output", task_.path("named")});
  EXPECT_THAT(last_weights("named"), Pointwise(FloatNear(1e-6), expected));
  EXPECT_THAT(saved_steps(task_.path("named")), ElementsAre(20));

  const auto before = folder_state(model_);
  expect_failure(run_baton(named + Arguments{"--output", model_}), 2, {"--output", "in use"});
  EXPECT_EQ(folder_state(model_), before);
  expect_failure(run_baton(named), 2, {"--output"});
  succeed(task_.train("narrow") + Arguments{"--num_units=8"});
  const Arguments to_new = {"--output", task_.path("new")};
  expect_failure(run_baton(named + Arguments{"--ckpt", task_.path("narrow")} + to_new), 1,
                 {"another model"});
  expect_failure(run_baton(Arguments{"average", "--model", task_.path("none")} + to_new), 1,
                 {"no sound checkpoint"});
  EXPECT_FALSE(fs::exists(task_.path("new")));

  fs::remove_all(model_);
  const Arguments translate = {"translate", "--device=cpu", "--model", task_.path("mean")};
  EXPECT_EQ(split_lines(succeed(translate, task_.read("test.vi")).out).size(), 8);
}

TEST_F(LearningOptions, FineTuningStartsFromAModelAndLeavesItAlone) {
  succeed(train({"--attention=luong", "--tie_embeddings", "--optimizer=adam", "--num_units=12"}));
  const auto before = folder_state(model_);
  const auto tune = [&](const std::string& folder, const Arguments& more) {
    Arguments flags = task_.train(folder) + Arguments{"--init_from=" + model_};
    std::erase(flags, "--num_units=16");
    std::erase(flags, "--vocab_prefix=" + task_.path("vocab"));
    return flags + Arguments{"--train_prefix=" + task_.path("dev")} + more;
  };
  succeed(tune("still",
               {"--learning_rate=0", "--num_train_steps=1", "--ranks=2", "--strategy=pipeline"}));
  const std::vector<HostTensor> start = latest_checkpoint(model_).state.weights;
  const std::vector<HostTensor> still = latest_checkpoint(task_.path("still")).state.weights;
  ASSERT_EQ(still.size(), start.size());
  for (std::size_t t = 0; t < start.size(); ++t) EXPECT_EQ(still[t].values, start[t].values);

  succeed(tune("unbroken", {}));
  EXPECT_LT(summary(task_.path("unbroken"), "dev_ppl"), summary(model_, "dev_ppl"));
  succeed(tune("tuned", {"--num_train_steps=8"}));
  expect_failure(run_baton(tune("wide", {"--num_units=32"})), 2, {"--num_units"});
  EXPECT_EQ(folder_state(model_), before);
  fs::remove_all(model_);
  succeed(tune("tuned", {}));
  expect_same_run(task_.path("unbroken"), task_.path("tuned"), 0);
}

}  // namespace
}  // namespace baton::testing
