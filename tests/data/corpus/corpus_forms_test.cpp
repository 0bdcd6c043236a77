// Tab-separated corpora, filters, loading with threads, and batches by token count.

#include <fmt/format.h>

#include <numeric>

#include "data/batches/batcher.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"

namespace baton::data {
namespace {

using Lines = std::vector<std::string>;
using ::testing::ElementsAre;
using testing::expect_error;

class CorpusForms : public ::testing::Test {
 protected:
  CorpusOptions at(const std::string& name) const { return {dir_ / name, "vi", "en"}; }
  ParallelCorpus load(const CorpusOptions& options) const {
    return load_corpus(options, words_, words_);
  }

  /// Each pair as "source>target".
  Lines pairs(const CorpusOptions& options) const {
    const ParallelCorpus corpus = load(options);
    Lines lines;
    for (std::size_t i = 0; i < corpus.size(); ++i) {
      lines.push_back(words_.decode(corpus.source.sentences[i]) + ">" +
                      words_.decode(corpus.target.sentences[i]));
    }
    return lines;
  }
  Lines table(const std::string& text, int source_column = 0, int target_column = 0) const {
    CorpusOptions options = at(dir_.write("table.txt", text).filename());
    options.source_column = source_column;
    options.target_column = target_column;
    return pairs(options);
  }

  testing::TempDir dir_;
  Vocabulary words_{{"a", "b", "c", "é", "\"a\"", "\"b", "c\""}};
};

TEST_F(CorpusForms, ReadsTabSeparatedFiles) {
  EXPECT_THAT(table("a b\tc\r\n\n\tb\nb\ta\t\t\n"), ElementsAre("a b>c", "b>a"));
  EXPECT_THAT(table("7\ta\tb\tnote\n8\tc\ta\n", 3, 2), ElementsAre("b>a", "a>c"));
  EXPECT_THAT(table("\"\"\"a\"\" b\"\t\"b c\"\n"), ElementsAre("\"a\" b>\"b c\""));
  EXPECT_THAT(table("\"a\"\t\"b c\"\n\"\"\"a\"\"\"\t\"c\"\n"), ElementsAre("a>b c", "\"a\">c"));
  EXPECT_THAT(table("\"a\"\t\"b c\"\na\tc\n"), ElementsAre("\"a\">\"b c\"", "a>c"));

  dir_.write("part-1.tsv", "a\tb\n");
  dir_.write("part-2.tsv", "b\tc\n");
  EXPECT_THAT(pairs(at("part-2")), ElementsAre("b>c"));
  EXPECT_THAT(pairs(at("part-*")), ElementsAre("a>b", "b>c"));
  EXPECT_THAT(pairs(at("part-*.tsv")), ElementsAre("a>b", "b>c"));
}

TEST_F(CorpusForms, FollowsAHeader) {
  EXPECT_THAT(table("id\tEN\tvi\n1\ta\tb\n"), ElementsAre("b>a"));
  EXPECT_THAT(table("A title\t\n\"en\"\t\"vi\"\na\tb\n"), ElementsAre("b>a"));
  EXPECT_THAT(table("\nSource\tTarget\na\tb\n"), ElementsAre("a>b"));
  EXPECT_THAT(table("source\ttarget\na\tb\n", 2, 1), ElementsAre("b>a"));
}

TEST_F(CorpusForms, FollowsAHeaderOfLanguageNames) {
  EXPECT_THAT(table("English\tVietnamese\na\tb\n"), ElementsAre("b>a"));
  EXPECT_THAT(table("STT\tTiếng Anh\ttie\u0302\u0301ng Việt\n1\ta\tb\n"), ElementsAre("b>a"));
  // This is a translation.
  EXPECT_THAT(table("Tiếng Anh\tEnglish\na\tb\n"), ElementsAre("<unk> <unk>><unk>", "a>b"));
}

TEST_F(CorpusForms, RefusesLinesThatEndInCrThoughAnLfEndsTheFile) {
  for (const char* name : {"set.vi", "set.en"}) dir_.write(name, "a\rb\rc\r\n");
  expect_error([&] { load(at("set")); }, {"set.vi, line 1", "carriage returns", "tr '\\r' '\\n'"});
  for (const char* name : {"set.vi", "set.en"}) dir_.write(name, "a\rb\rc\nb\n");
  EXPECT_THAT(pairs(at("set")), ElementsAre("a b c>a b c", "b>b"));
}

TEST_F(CorpusForms, RefusesLinesOfAnotherForm) {
  expect_error([&] { table("a\tb\na b\n"); }, {"table.txt, line 2", "no tab"});
  expect_error([&] { table("a\tb\tc\n"); }, {"line 1", "3 tab-separated fields", "--tsv_columns"});
  expect_error([&] { table("a\tb\n", 1, 3); }, {"line 1", "field 3 is needed"});
  expect_error([&] { table("a\t\n"); }, {"table.txt (vi)", "no line has text in both"});
  expect_error([&] { load(at("absent")); }, {"absent.vi: no such file", "absent.tsv"});
}

TEST_F(CorpusForms, FindsFilesInEveryFormatAndCompression) {
  for (const char* name : {"both.vi.xz", "both.en.zst", "one.vi", "one.en.bz2"})
    dir_.write(name, "a\n");
  for (const char* prefix : {"both", "one", "bo*"})
    EXPECT_THAT(pairs(at(prefix)), ElementsAre("a>a"));
  for (const char* name : {"t1.csv", "t1.csv.gz", "t2.csv.zip"}) dir_.write(name, "a,b\n");
  EXPECT_THAT(pairs(at("t2")), ElementsAre("a>b"));
  for (const char* prefix : {"t?", "t?.csv", "t*.csv*"}) {
    EXPECT_THAT(pairs(at(prefix)), ElementsAre("a>b", "a>b")) << prefix;
  }
  dir_.write("t2.jsonl", "");
  expect_error([&] { load(at("t2")); }, {"t2.csv.zip or", "t2.jsonl", "suffix"});
}

TEST_F(CorpusForms, FiltersCountWhatTheyRemove) {
  dir_.write("set.tsv",
             "a é\tb\n"
             "a  e\u0301 \tb\n"
             "a\té b\n"
             "x\ta\n"
             "y\ta\n"
             "a a a a a\ta a a\n"
             "a\ta a a\n"
             "\ta\n");
  CorpusOptions options = at("set");
  EXPECT_EQ(load(options).size(), 7);
  options.filters = {.max_length = 4, .length_ratio = 2, .duplicates = true};
  options.src_max_len = 1;
  EXPECT_THAT(pairs(options), ElementsAre("a>b", "a>é b", "<unk>>a", "<unk>>a"));
  const ParallelCorpus corpus = load(options);
  EXPECT_THAT((std::array{corpus.dropped_empty, corpus.dropped_long, corpus.dropped_uneven,
                          corpus.dropped_duplicates}),
              ::testing::Each(1));
  dir_.write("set.tsv", "a a a a a\tb\n");
  expect_error([&] { load(options); }, {"no pair is left", "--filter_max_len removed 1"});
}

TEST_F(CorpusForms, ThreadsChangeNothing) {
  std::string text;
  for (int i = 0; i < 40000; ++i)
    text += fmt::format("{} {}\t{}\n", "abc"[i % 3], i % 12000, "abc"[i % 2]);
  dir_.write("set.tsv", text);
  CorpusOptions options = at("set");
  options.filters.duplicates = true;
  const ParallelCorpus alone = load(options);
  EXPECT_EQ(alone.size(), 12000);
  options.threads = 3;
  EXPECT_EQ(load(options).fingerprint(), alone.fingerprint());
  dir_.write("set.tsv", text + "a\n");
  expect_error([&] { load(options); }, {"line 40001"});
}

TEST(TokenBatches, AreFullAndHoldEveryPairOnce) {
  ParallelCorpus corpus;
  for (int i = 0; i < 1000; ++i) {
    corpus.source.sentences.push_back(std::vector<std::int32_t>(1 + i * 7 % 40, i));
    corpus.target.sentences.push_back(std::vector<std::int32_t>(1 + i * 3 % 23, i));
  }
  Batcher batcher(corpus, {.classes = {{10, 32}, {20, 16}, {40, 8}}});
  std::vector<std::int32_t> seen;
  std::vector<std::size_t> sizes;
  int partial = 0;
  for (bool ended = false; !ended;) {
    const Batch batch = batcher.next();
    const int length = std::max(batch.source.longest(), batch.target.longest() + 1);
    const std::size_t room = length <= 10 ? 32 : (length <= 20 ? 16 : 8);
    EXPECT_LE(batch.size(), room);
    partial += batch.size() < room ? 1 : 0;
    sizes.push_back(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) seen.push_back(batch.source[i][0]);
    ended = batch.ends_epoch;
  }
  EXPECT_LE(partial, 1);
  EXPECT_FALSE(std::is_sorted(sizes.begin(), sizes.end() - 1)) << "the batches should be shuffled";
  std::ranges::sort(seen);
  std::vector<std::int32_t> all(1000);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_EQ(seen, all);
  EXPECT_THROW(Batcher(corpus, {.classes = {{39, 8}}}), std::invalid_argument);
}

}  // namespace
}  // namespace baton::data
