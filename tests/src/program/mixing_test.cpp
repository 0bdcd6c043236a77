// Several corpora, tags and everyday text, through the program.

#include "tests/src/program/restarts.h"

namespace baton::testing {
namespace {

using ::testing::ElementsAre;

class Mixing : public Restarts {
 protected:
  /// The flags for these corpora, in place of the task's own.
  Arguments corpora(const std::vector<std::string>& names) const {
    Arguments flags;
    for (const std::string& name : names) flags.push_back("--train_prefix=" + task_.path(name));
    return flags;
  }
  void write_corpus(const std::string& name, const std::string& vi, const std::string& en) const {
    task_.files().write(name + ".vi", vi);
    task_.files().write(name + ".en", en);
  }

  const Arguments mixed_and_noisy_ = corpora({"train", "test", "train"}) +
                                     Arguments{"--vocab_prefix=",
                                               "--corpus_weights=2,1,1.5",
                                               "--corpus_tags=none,bt,2vi",
                                               "--corpus_directions=forward,forward,reversed",
                                               "--case_noise=0.3",
                                               "--diacritic_noise=0.3",
                                               "--copy_noise=0.3",
                                               "--sentencepiece_alpha=0.3",
                                               "--batch_tokens=640",
                                               "--attention=luong",
                                               "--test_prefix=",
                                               "--tgt_max_len_infer=3"};
};

TEST_F(Mixing, ARepeatedPrefixUsesEveryCorpus) {
  write_corpus("joined", task_.read("train.vi") + task_.read("test.vi"),
               task_.read("train.en") + task_.read("test.en"));
  succeed(task_.train("whole") + corpora({"joined"}));
  const Outcome outcome = succeed(train(corpora({"train", "test"})) + Arguments{steps_flag(10)});
  EXPECT_THAT(outcome.err, HasSubstr("Data: 68 pairs"));
  EXPECT_THAT(outcome.err, HasSubstr("test: 8 pairs, vi to en, no tag; an epoch draws 8 (11.8%)"));
  succeed({"train", "--out_dir", model_, steps_flag(20), "--device=cpu", "--threads=1"});
  expect_same_run(task_.path("whole"), model_, 0);

  const Outcome weighted = succeed(train(corpora({"train", "test", "absent"})) +
                                   Arguments{"--corpus_weights=1, 3, 0", steps_flag(21)});
  EXPECT_THAT(weighted.err,
              HasSubstr("test: 8 pairs, vi to en, no tag; an epoch draws 51 (75.0%)"));
  EXPECT_THAT(weighted.err, HasSubstr("training data has changed"));
}

TEST_F(Mixing, AMixedNoisyRunResumesBitForBit) {
  for (const int stop : {3, 11}) succeed(train(mixed_and_noisy_) + Arguments{steps_flag(stop)});
  expect_unbroken(mixed_and_noisy_);
  EXPECT_GE(logged(model_, "epoch").back(), 1);
  const std::string name = "/translate.ckpt-20.safetensors";
  EXPECT_TRUE(task_.read("model" + name) == task_.read("unbroken" + name));
}

TEST_F(Mixing, EveryPlanGetsTheSameMixedNoisyBatches) {
  const Arguments flags = mixed_and_noisy_ + Arguments{steps_flag(6)};
  succeed(train(flags));
  for (const std::string strategy : {"data", "pipeline"}) {
    succeed(task_.train(strategy) + flags + Arguments{"--ranks=2", "--strategy=" + strategy});
    expect_same_run(model_, task_.path(strategy), 1e-4);
  }
}

TEST_F(Mixing, NoCorpusBringsBackThePairsThatAreHeldOut) {
  write_corpus("copy", task_.read("train.vi"), task_.read("train.en"));
  const Outcome outcome =
      succeed(train(corpora({"train", "copy", "train"})) +
              Arguments{"--dev_prefix=", "--dev_pairs=10", "--vocab_prefix=", steps_flag(1),
                        "--corpus_directions=forward,forward,reversed"});
  std::vector<int> sizes;
  for (const std::string& line : split_lines(outcome.err)) {
    if (line.starts_with("Corpus ")) sizes.push_back(std::stoi(line.substr(line.find(": ") + 2)));
  }
  ASSERT_EQ(sizes.size(), 3);
  EXPECT_LE(sizes[0], 50);
  EXPECT_THAT(sizes, ::testing::Each(sizes[0]));
  EXPECT_THAT(outcome.err, HasSubstr("other corpora: " + std::to_string(60 - sizes[0]) + " pairs"));
}

TEST_F(Mixing, NamesWhatIsWrongWithItsFlags) {
  const auto expect_refusal = [&](const std::string& flag, const std::vector<std::string>& parts) {
    SCOPED_TRACE(flag);
    expect_failure(run_baton(train(corpora({"train", "test"})) + Arguments{flag}), 2, parts);
  };
  expect_refusal("--corpus_weights=1", {"--corpus_weights=1", "so 2 and not 1"});
  expect_refusal("--corpus_weights=1,-2", {"--corpus_weights", "'-2'"});
  expect_refusal("--corpus_weights=1,nan", {"--corpus_weights", "'nan'"});
  expect_refusal("--corpus_weights=0,0", {"a weight above 0"});
  expect_refusal("--corpus_weights=1,1e-9", {"test less than one pair"});
  expect_refusal("--corpus_tags=bt", {"write none"});
  expect_refusal("--corpus_tags=a b,c", {"--corpus_tags", "'a b'"});
  expect_refusal("--corpus_tags=none,s", {"<s> is a special token"});
  expect_refusal("--corpus_directions=forward,back", {"reversed", "'back'"});
  expect_refusal("--corpus_directions=forward,reversed", {"--share_vocab"});
  expect_refusal("--tag=bt", {"--tag=bt", "no tags"});
  expect_refusal("--copy_noise=0.1", {"--copy_noise", "subwords"});
  expect_failure(run_baton(train(corpora({"train", "absent"}))), 1, {"absent.vi"});
}

TEST_F(Mixing, ATrainedModelTakesOnlyTheTagsThatItKnows) {
  succeed(train({"--corpus_tags=talks", "--known_tags=law", steps_flag(1)}));
  expect_failure(run_baton(train({"--corpus_tags=news"})), 2, {"<news>", "--known_tags"});
  const Arguments tuning = task_.train("tuned") + Arguments{"--init_from", model_, steps_flag(1)};
  expect_failure(run_baton(tuning + Arguments{"--corpus_tags=news"}), 2, {"<news>", "cannot grow"});
  EXPECT_THAT(succeed(tuning + Arguments{"--corpus_tags=law"}).err, HasSubstr("tag <law>"));
}

}  // namespace
}  // namespace baton::testing
