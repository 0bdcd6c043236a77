// Training on a corpus in each format, and on vocabularies and vectors from other tools.

#include <fmt/format.h>

#include "data/text/text.h"
#include "tests/data/packing.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

using ::testing::HasSubstr;

class CorpusFormats : public ::testing::Test {
 protected:
  /// The training pairs, each as `row` with {0} for its number, {1} its source and {2} its target.
  std::string table(const std::string& head, std::string_view row,
                    const std::string& tail = "") const {
    const std::vector<std::string> sources = split_lines(task_.read("train.vi"));
    const std::vector<std::string> targets = split_lines(task_.read("train.en"));
    std::string text = head;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      text += fmt::format(fmt::runtime(row), i, sources[i], targets[i]);
    }
    return text + tail;
  }

  Arguments train(const Arguments& flags) {
    model_ = fmt::format("model{}", ++runs_);
    return task_.train(model_) + Arguments{"--num_train_steps=3"} + flags;
  }

  /// Trains a few steps, and gives the last weights. It sets `log_`.
  std::vector<float> weights(const Arguments& flags) {
    log_ = succeed(train(flags)).err;
    return latest_checkpoint(task_.path(model_)).state.weights.back().values;
  }

  std::string corpus(const std::string& name, const std::string& text) const {
    return "--train_prefix=" + task_.files().write(name, text).string();
  }

  ToyTask task_;
  std::string model_;
  std::string log_;
  int runs_ = 0;
};

TEST_F(CorpusFormats, TheSamePairsGiveTheSameLossesInEveryFormat) {
  const std::vector<float> expected = weights({});
  const auto loss = summary(task_.path(model_), "dev_ppl");
  const std::string first =
      fmt::format("the first pair is vi '{}', en '{}'", split_lines(task_.read("train.vi"))[0],
                  split_lines(task_.read("train.en"))[0]);
  const NamedFiles files = {
      {"a.tsv.gz", pack(".gz", table("en-US\tvi-VN\n", "{2}\t{1}\n"))},
      {"b.csv.zip", pack(".zip", table("\uFEFFTitle;;\r\n;vi;en\r\n", "{0};\"{1}\";{2}\r\n"))},
      {"c.csv.bz2", pack(".bz2", table("", "{0},{1},{2}\n\n"))},
      {"d.jsonl.zst", pack(".zst", table("", R"({{"translation": {{"en": "{2}", "vi": "{1}"}}}})"
                                             "\n"))},
      {"e.tmx.xz", pack(".xz", table("<tmx><body>",
                                     "<tu><tuv xml:lang='en'><seg>{2}</seg></tuv>"
                                     "<tuv xml:lang='vi'><seg>{1}</seg></tuv></tu>",
                                     "</body></tmx>"))}};
  for (const auto& [name, bytes] : files) {
    EXPECT_EQ(weights({corpus(name, bytes)}), expected) << name;
    EXPECT_EQ(summary(task_.path(model_), "dev_ppl"), loss) << name;
    EXPECT_THAT(log_, HasSubstr(first));
  }
  const std::string named = corpus("f.csv", table("answer,question\n", "{2},{1}\n"));
  EXPECT_EQ(weights({named, "--tsv_columns=question,answer"}), expected);
}

TEST_F(CorpusFormats, TheLogGivesTheLineOfWhatIsDroppedCutOrSuspect) {
  weights({corpus("set.tsv", table("vi\ten\n\nhai\t\nhai\ttwo </s> one\n\tone\n", "{1}\t{2}\n")),
           "--src_max_len=1"});
  EXPECT_THAT(log_, HasSubstr("set.tsv, line 2: an empty row is skipped"));
  EXPECT_THAT(log_, HasSubstr("set.tsv, line 3: a pair with an empty side is dropped (2 in all)"));
  EXPECT_THAT(log_, HasSubstr("set.tsv, line 4: a target has '</s>' in its text"));
  EXPECT_THAT(log_, ::testing::ContainsRegex("set.tsv, line [0-9]+: a source is cut"));
}

TEST_F(CorpusFormats, AVocabularyWithCountsAndIcelandicEthChangeNothing) {
  for (const char* name : {"vocab.vi", "train.vi"}) {
    std::string text = task_.read(name);
    data::replace_all(text, "hai", "\u0110ôi");
    task_.files().write(name, text);
  }
  const std::vector<float> expected = weights({});
  std::string text = task_.read("train.vi");
  data::replace_all(text, "\u0110", "\u00D0");
  task_.files().write("train.vi", text + "\n");
  text = task_.read("vocab.vi");
  data::replace_all(text, "\n", " 12\n");
  std::filesystem::remove(task_.path("vocab.vi"));
  task_.files().write("vocab.vi.gz", pack(".gz", text));
  EXPECT_EQ(weights({}), expected);
  EXPECT_THAT(log_, HasSubstr("vocab.vi.gz, line 1: the count or score"));
  EXPECT_NE(weights({"--fold_vietnamese_eth=false"}), expected);

  // The first release neither folded the letter nor saved the setting.
  text = task_.read(model_ + "/baton.json");
  data::replace_all(text, "fold_vietnamese_eth", "unknown");
  task_.files().write(model_ + "/baton.json", text);
  EXPECT_THAT(succeed(task_.train(model_) + Arguments{"--num_train_steps=4"}).err,
              ::testing::Not(HasSubstr("has changed")));
}

TEST_F(CorpusFormats, WordsWithoutAVectorAreTrainedAndTheOthersStayFrozen) {
  const std::vector<std::string> words = split_lines(task_.read("vocab.vi"));
  std::string vectors = "broken 1\n";
  for (std::size_t id = 4; id < words.size(); id += 2) vectors += words[id] + " 0.5 -2\n";
  const std::filesystem::path file = task_.files().write("glove.vi.xz", pack(".xz", vectors));
  const Arguments command =
      train({"--embed_prefix=" + task_.path("glove"), "--num_units=2", "--optimizer=adamw",
             "--weight_decay=0.1", "--learning_rate=0.01"});
  const auto table = [&] { return latest_checkpoint(task_.path(model_)).state.weights[0].values; };
  const std::string log = succeed(command).err;
  EXPECT_THAT(log, HasSubstr("glove.vi.xz, line 1: a line that is not a word and its vector"));
  EXPECT_THAT(log, HasSubstr("Vectors for vi: 5 tokens"));
  EXPECT_THAT(log, HasSubstr("Vectors for en: none"));
  const std::vector<float> early = table();

  std::filesystem::remove(file);
  succeed(command + Arguments{"--num_train_steps=8"});
  const std::vector<float> late = table();
  ASSERT_EQ(late.size(), 26);
  for (std::size_t i = 6; i < late.size(); ++i) {
    if (i / 2 % 2 == 0) {
      EXPECT_EQ(late[i], i % 2 == 0 ? 0.5 : -2) << i;
    } else {
      EXPECT_NE(late[i], early[i]) << i;
    }
  }
}

}  // namespace
}  // namespace baton::testing
