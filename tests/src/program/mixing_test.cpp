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
  const store::Record one_corpus = store::Record::read(task_.path("whole/baton.json"));
  EXPECT_EQ(number_in(one_corpus, "format_version"), 1);
  EXPECT_NE(one_corpus.find<std::string>("train_prefix"), nullptr);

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

/// Learns a few sentences by heart: in two styles, and in both directions.
class TaggedModel : public Mixing, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    write_corpus("plain", "Tôi ở đây .\nmã 482913\n", "I am here .\ncode 48213\n");
    write_corpus("formal", "Tôi ở đây .\n", "Here I stand .\n");
    task_.files().write("words.vi",
                        "Tôi\nở\nđây\n.\nmã\n482913\nI\nam\nhere\ncode\n48213\nHere\nstand\n");
    const bool has_pieces = GetParam();
    succeed(train(corpora({"plain", "formal", "plain"})) +
            Arguments{"--vocab_prefix=" + (has_pieces ? "" : task_.path("words")), "--share_vocab",
                      "--sentencepiece_type=bpe", "--corpus_tags=2en,<formal>,2vi",
                      "--corpus_directions=forward,forward,reversed",
                      "--dev_prefix=" + task_.path("plain"), "--test_prefix=", "--attention=luong",
                      "--num_layers=1", "--num_units=32", "--num_buckets=1", "--optimizer=adam",
                      "--learning_rate=0.02", "--init_weight=0.3", "--dropout=0",
                      "--steps_per_stats=50", steps_flag(150)});
  }
  Outcome run(const std::string& text, const Arguments& flags = {}) const {
    return run_baton(
        Arguments{"translate", "--model", model_, "--device=cpu", "--threads=1"} + flags, text);
  }
  std::vector<std::string> translate(const std::string& text, const Arguments& flags = {}) const {
    const Outcome outcome = run(text, flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return split_lines(outcome.out);
  }

  /// A model of words has no language model, until it is resumed with the flag.
  void expect_diacritics_to_be_restored() const {
    const std::string plain = "Toi o day .\n<formal> TOI O DAY .\n";
    const Arguments scored{"--output_format=json"};
    const std::string as_typed = run(plain, scored + Arguments{"--restore_diacritics=false"}).out;
    if (!GetParam()) {
      EXPECT_EQ(run(plain, scored).out, as_typed);
      expect_failure(run(plain, {"--restore_diacritics=true"}), 2, {"source.arpa.gz", "training"});
      succeed({"train", "--out_dir", model_, steps_flag(151), "--restore_diacritics=true",
               "--device=cpu", "--threads=1"});
    }
    EXPECT_THAT(translate(plain), ElementsAre("I am here .", "HERE I STAND ."));
    EXPECT_NE(run(plain, scored).out, as_typed);
    succeed({"export", "--model", model_, "--output", task_.path("export")});
    EXPECT_TRUE(task_.read("export/source.arpa.gz") == task_.read("model/source.arpa.gz"));
    succeed({"average", "--model", model_, "--last=1", "--output", task_.path("mean")});
    EXPECT_TRUE(task_.read("mean/source.arpa.gz") == task_.read("model/source.arpa.gz"));
  }
};

TEST_P(TaggedModel, FollowsItsTagsAndTheRulesForEverydayText) {
  EXPECT_EQ(task_.read("model/output_dev"), task_.read("plain.en"));
  EXPECT_THAT(translate("Tôi ở đây .\n<formal> Tôi ở đây .\n<2vi> I am here .\n\n<2vi>\n"
                        "TÔI Ở ĐÂY .\n<2vi> I AM HERE .\nmã 482913\n"),
              ElementsAre("I am here .", "Here I stand .", "Tôi ở đây .", "", "", "I AM HERE .",
                          "TÔI Ở ĐÂY .", "code 48213"));
  EXPECT_THAT(translate("Tôi ở đây .\n<2en> mã 482913\n<2en> TÔI Ở ĐÂY .\n",
                        {"--tag=formal", "--repair_copies=true", "--fold_capitals=false"}),
              ElementsAre("Here I stand .", "code 482913", ::testing::Ne("I AM HERE .")));
  EXPECT_THAT(translate("Tôi ở đây .\n", {"--output_format=json", "--alignments=soft"}),
              ElementsAre(::testing::AllOf(HasSubstr("I am here ."), Not(HasSubstr("<2en>")))));
  expect_diacritics_to_be_restored();
  expect_failure(run("a\n", {"--tag=2de"}), 2, {"--tag=2de", "<2en>, <formal>, <2vi>"});

  // A Baton that knows no tags would leave them out, and so must refuse the folder.
  EXPECT_EQ(number_in(store::Record::read(model_ + "/best_bleu/baton.json"), "format_version"), 2);
}

INSTANTIATE_TEST_SUITE_P(Mixing, TaggedModel, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Subwords" : "Words"; });

}  // namespace
}  // namespace baton::testing
