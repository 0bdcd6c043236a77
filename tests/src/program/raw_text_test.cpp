// Training from text alone: subwords, their sampling, batches by token count, and ordinary output.

#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

class RawText : public ::testing::Test {
 protected:
  Arguments train(const std::string& out_dir, const Arguments& more = {}) const {
    return task_.train(out_dir) + Arguments{"--vocab_prefix="} + more;
  }
  std::vector<std::string> translate(const std::string& model, const std::string& input,
                                     const Arguments& more = {}) const {
    return split_lines(succeed(Arguments{"translate", "--model", task_.path(model), "--device=cpu",
                                         "--threads=1"} +
                                   more,
                               input)
                           .out);
  }

  ToyTask task_{60, 4};
  /// An epoch has about eight batches.
  const Arguments sampled_ = {"--sentencepiece_alpha=0.1", "--batch_tokens=160",
                              "--attention=luong"};
  const Arguments memorising_ = {
      "--test_prefix=",       "--sentencepiece_type=bpe", "--optimizer=adam",
      "--learning_rate=0.01", "--init_weight=0.5",        "--num_units=32",
      "--dropout=0",          "--num_train_steps=200",    "--steps_per_stats=50"};
};

TEST_F(RawText, NeedsNoVocabularyAndKeepsItsPiecesInTheFolder) {
  const Outcome outcome = succeed(train("model"));
  EXPECT_THAT(outcome.err,
              ::testing::ContainsRegex("Learnt [0-9]+ SentencePiece unigram pieces for both"));
  EXPECT_GE(summary(task_.path("model"), "test_sacrebleu"), 0);
  fs::rename(task_.path("model/best_bleu"), task_.path("moved"));
  EXPECT_EQ(translate("moved", task_.read("dev.vi")), split_lines(task_.read("model/output_dev")));
  EXPECT_EQ(translate("moved", "mo\u0323\u0302t\u00A0ba\n", {"--output_format=json"}),
            translate("moved", "một ba\n", {"--output_format=json"}));

  EXPECT_THAT(succeed(train("model", {"--num_train_steps=21"})).err, Not(HasSubstr("Learnt")));
  expect_failure(run_baton(train("model", {"--sentencepiece_vocab_size=500"})), 2,
                 {"sentencepiece_vocab_size", "cannot change"});
}

TEST_F(RawText, TheDefaultNumberOfPiecesHoldsALargeAlphabet) {
  std::string table;
  for (int i = 0; i < 1200; ++i) {
    // The UTF-8 of U+5000 + i, a Chinese character.
    table += {'\xE5', static_cast<char>(0x80 + i / 64), static_cast<char>(0x80 + i % 64)};
    if (i % 10 == 9) table += "\tone\n";
  }
  const Arguments data = {"--train_prefix", task_.files().write("han.tsv", table),
                          "--num_train_steps=1"};
  succeed(train("model", data));
  EXPECT_THAT(task_.read("model/source.vocab"), HasSubstr("\n\u5001\n"));
  expect_failure(run_baton(train("no", data + Arguments{"--sentencepiece_vocab_size=1000"})), 2,
                 {"--sentencepiece_vocab_size=1000"});
}

TEST_F(RawText, AShortSourceMayHaveALongTranslation) {
  const std::string pairs = task_.files().write("pairs.tsv", "a\tb c d e f g\n");
  succeed(train("model", memorising_ + Arguments{"--train_prefix", pairs, "--dev_prefix", pairs}));
  EXPECT_THAT(translate("model", "a\n"), ElementsAre("b c d e f g"));
  EXPECT_EQ(task_.read("model/output_dev"), "b c d e f g\n");
}

TEST_F(RawText, LearnsForEachSideOrTakesGivenModels) {
  const Arguments dropout = {"--bpe_dropout=0.2"};
  succeed(
      train("learnt", dropout + Arguments{"--sentencepiece_type=bpe", "--sentencepiece_joint=false",
                                          "--sentencepiece_vocab_size=330"}));
  EXPECT_THAT(task_.read("learnt/source.vocab"),
              ::testing::AllOf(HasSubstr("▁một\n"), Not(HasSubstr("▁one\n"))));
  EXPECT_THAT(task_.read("learnt/target.vocab"), HasSubstr("▁one\n"));
  const Arguments given = {"--sentencepiece_model", task_.path("learnt/source.spm"),
                           "--tgt_sentencepiece_model", task_.path("learnt/target.spm")};
  succeed(train("given", given + dropout));
  expect_same_run(task_.path("learnt"), task_.path("given"), 0);

  expect_failure(run_baton(train("no", given + Arguments{"--sentencepiece_alpha=0.1"})), 2,
                 {"--sentencepiece_alpha", "unigram"});
  expect_failure(run_baton(train("no", given + Arguments{"--share_vocab"})), 2, {"--share_vocab"});
  expect_failure(run_baton(task_.train("no") + given), 2, {"only one of --vocab_prefix"});
  expect_failure(run_baton(task_.train("no") + dropout), 2, {"--bpe_dropout needs"});
  expect_failure(run_baton(train("no", {"--sentencepiece_model", task_.path("train.vi")})), 1,
                 {"not a SentencePiece model"});

  fs::remove(task_.path("learnt/target.spm"));
  succeed(train("given", {"--num_train_steps=21"}));
  fs::remove_all(task_.path("learnt"));
  succeed(train("given", {"--num_train_steps=22"}));
}

TEST_F(RawText, SamplingFollowsTheSeedAndResumesExactly) {
  succeed(train("whole", sampled_));
  EXPECT_GE(logged(task_.path("whole"), "epoch").back(), 1);
  for (const std::string steps : {"3", "11", "20"}) {
    succeed(train("parts", sampled_ + Arguments{"--num_train_steps=" + steps}));
  }
  expect_same_run(task_.path("whole"), task_.path("parts"), 0);
  succeed(train("plain", sampled_ + Arguments{"--sentencepiece_alpha=0"}));
  EXPECT_NE(logged(task_.path("plain"), "loss"), logged(task_.path("whole"), "loss"));
}

TEST_F(RawText, EveryPlanSamplesAndBatchesAlike) {
  succeed(train("single", sampled_));
  for (const auto& [strategy, ranks] :
       {std::pair("data", "2"), {"pipeline", "2"}, {"hybrid", "3"}}) {
    succeed(train(strategy, sampled_ + Arguments{"--strategy", strategy, "--ranks", ranks}));
    expect_same_run(task_.path("single"), task_.path(strategy), 1e-4);
  }
}

TEST_F(RawText, TokenBatchesNeedMemoryOnlyForTheBatchesThatOccur) {
  // 512 sentences of 200 words would take gigabytes.
  std::string line;
  for (int i = 0; i < 200; ++i) line += "ba ";
  task_.files().write("train.vi", line + "\n" + task_.read("train.vi"));
  task_.files().write("train.en", line + "\n" + task_.read("train.en"));
  for (int i = 0; i < 4; ++i) {
    for (const char* name : {"train.vi", "train.en"})
      task_.files().write(name, task_.read(name) + task_.read(name));
  }
  succeed(task_.train("model") + Arguments{"--batch_tokens=4096", "--src_max_len=0",
                                           "--tgt_max_len=0", "--attention=luong",
                                           "--num_train_steps=4", "--memory_limit_mb=60"});
}

TEST_F(RawText, HoldsADevSetOutOfOneTable) {
  std::string table;
  for (int i = 0; i < 90; ++i)
    table += "a b " + std::to_string(i % 30) + "\tc " + std::to_string(i % 60) + "\n";
  const Arguments data = {"--train_prefix", task_.files().write("all.txt", table),
                          "--dev_prefix=", "--test_prefix=", "--filter_duplicates"};
  const Outcome outcome = succeed(train("model", data + Arguments{"--dev_pairs=5"}));
  EXPECT_THAT(outcome.err, HasSubstr("Data: 50 pairs"));
  EXPECT_THAT(outcome.err, HasSubstr("Filters removed pairs: 25 duplicates"));
  EXPECT_EQ(split_lines(task_.read("model/output_dev")).size(), 5);
  expect_failure(run_baton(train("no", data + Arguments{"--dev_pairs=16"})), 2,
                 {"more than half of the 30"});
  expect_failure(run_baton(train("no", data)), 2, {"--dev_prefix is required", "--dev_pairs"});
  expect_failure(run_baton(train("no", {"--replace_unk"})), 2, {"--replace_unk is for decoding"});
  expect_failure(run_baton(train("no", {"--tsv_columns=1,1"})), 2, {"--tsv_columns"});
}

TEST_F(RawText, AMosesCorpusGivesAModelForOrdinaryText) {
  const std::string tokenized = "&quot; Yes , I &apos;m well . &quot;";
  task_.files().write("pairs.tsv", "&quot; Vâng , tôi khoẻ . &quot;\t" + tokenized + "\n" +
                                       "Tôi không biết .\tI don &apos;t know .\n");
  const std::string pairs = task_.path("pairs");
  succeed(train("model", memorising_ + Arguments{"--train_prefix", pairs, "--dev_prefix", pairs,
                                                 "--moses_corpus", "--fold_vietnamese_tones"}));
  EXPECT_DOUBLE_EQ(summary(task_.path("model"), "dev_bleu"), 100);
  const std::string typed = "“Vâng, tôi khỏe.”\n";
  EXPECT_THAT(translate("model", typed + "Tôi không biết.\n"),
              ElementsAre("\"Yes, I'm well.\"", "I don't know."));
  const std::string as_in_corpus = "&quot; Vâng , tôi khoẻ . &quot;\n";
  EXPECT_THAT(translate("model", as_in_corpus, {"--tokenized"}), ElementsAre(tokenized));
  EXPECT_EQ(translate("model", typed, {"--output_format=json"}),
            translate("model", as_in_corpus, {"--output_format=json"}));
  expect_failure(run_baton({"translate", "--device=cpu", "--model", task_.path("model"),
                            "--moses_corpus=false"}),
                 2, {"--moses_corpus=true", "--tokenized"});
}

}  // namespace
}  // namespace baton::testing
