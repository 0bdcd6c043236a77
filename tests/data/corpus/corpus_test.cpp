// Corpora, and the batches that are made of them.

#include "data/corpus/corpus.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <set>

#include "data/batches/batcher.h"
#include "data/batches/prefetcher.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"

namespace baton::data {
namespace {

using Ids = std::vector<std::int32_t>;
using Rows = std::vector<Ids>;
using testing::expect_error;

Rows rows_of(const Sentences& sentences) {
  Rows rows;
  for (std::size_t i = 0; i < sentences.size(); ++i) {
    rows.emplace_back(sentences[i].begin(), sentences[i].end());
  }
  return rows;
}

class CorpusTest : public ::testing::Test {
 protected:
  CorpusOptions options(std::string_view prefix) const {
    return {(dir_ / prefix).string(), "vi", "en"};
  }
  CorpusOptions write(const std::string& prefix, std::string_view source,
                      std::string_view target) const {
    dir_.write(prefix + ".vi", source);
    dir_.write(prefix + ".en", target);
    return options(prefix);
  }
  ParallelCorpus load(const CorpusOptions& what) const { return load_corpus(what, vi_, en_); }

  testing::TempDir dir_;
  Vocabulary vi_{{"một", "hai", "ba"}};
  Vocabulary en_{{"three", "two", "one"}};
};

TEST_F(CorpusTest, DropsEmptyPairsAndCutsLongOnes) {
  CorpusOptions train = write("train", "một hai ba ba\n\nba\nbốn một\n  \n",
                              "one two three\none\n \nfour five one six\n\n");
  train.src_max_len = 2;
  train.tgt_max_len = 3;
  const ParallelCorpus corpus = load(train);
  EXPECT_EQ(rows_of(corpus.source.sentences), (Rows{{3, 4}, {0, 3}}));
  EXPECT_EQ(rows_of(corpus.target.sentences), (Rows{{5, 4, 3}, {0, 0, 5}}));
  EXPECT_EQ(corpus.dropped_empty, 3);
  EXPECT_EQ(corpus.source.truncated, 1);
  EXPECT_EQ(corpus.target.truncated, 1);
  EXPECT_EQ(corpus.source.unknown_share(), 0.25);
  EXPECT_EQ(corpus.target.unknown, 2);
  EXPECT_EQ(corpus.source.sentences.longest(), 2);
  EXPECT_EQ(corpus.target.sentences.longest(), 3);
}

TEST_F(CorpusTest, ShowsSwappedLanguagesAsUnknown) {
  EXPECT_EQ(load(write("train", "one two\n", "một hai\n")).source.unknown_share(), 1.0);
}

TEST_F(CorpusTest, HasAFingerprintOfItsContentAlone) {
  const auto print = [&](const char* name, const char* source, const char* target) {
    return load(write(name, source, target)).fingerprint();
  };
  const std::uint64_t clean = print("a", "một hai\nba\n", "one\ntwo\n");
  EXPECT_EQ(print("b", "\xEF\xBB\xBFmo\u0323\u0302t  hai \r\nba", "one\r\n\ttwo"), clean);
  EXPECT_NE(print("c", "một\nhai ba\n", "one\ntwo\n"), clean);
  EXPECT_NE(print("d", "một hai\nba\n", "one\none\n"), clean);
  // Checkpoints store this figure.
  EXPECT_EQ(clean, 0x3ADB89C663AE4FF5U);
}

TEST_F(CorpusTest, RefusesUnequalLineCounts) {
  expect_error([&] { load(write("a", "ba\nba\nba\n", "one\n\none\none\n")); },
               {"a.vi has 3 lines", "a.en has 4"});
  expect_error([&] { load(write("b", "ba\nba\nba\nba\nba", "one\n")); },
               {"b.vi has 5 lines", "b.en has 1"});
  expect_error([&] { load_evaluation_set(options("a"), vi_, en_); }, {"has 3 lines", "has 4"});
}

TEST_F(CorpusTest, RefusesMissingAndEmptyFiles) {
  expect_error([&] { load(options("absent")); }, {"absent.vi: no such file"});
  expect_error([&] { load(options("absent*")); }, {"absent*.vi: no file matches"});
  dir_.write("half.vi", "ba\n");
  expect_error([&] { load(options("half")); }, {"half.en: no such file"});
  expect_error([&] { load(write("blank", "ba\n\n", "\none\n")); }, {"blank.vi", "no line has"});
  expect_error([&] { load_evaluation_set(write("none", "", ""), vi_, en_); }, {"none.en"});
}

TEST_F(CorpusTest, JoinsTheFilesOfAPatternInOrderOfName) {
  write("part-2", "hai", "two");
  write("part-1", "một", "one");
  dir_.write("part-3.vi.gz", "ba\n");
  dir_.write("part-3.en", "three\n");
  EXPECT_EQ(rows_of(load(options("part-*")).source.sentences), (Rows{{3}, {4}, {5}}));
  dir_.write("part-4.en", "one\n");
  expect_error([&] { load(options("part-?")); }, {"part-4.vi: no such file"});
}

TEST_F(CorpusTest, TakesARealNameBeforeAPattern) {
  write("bài 1", "một\n", "one\n");
  EXPECT_EQ(rows_of(load(write("bài [1]", "ba\n", "three\n")).source.sentences), Rows{{5}});
}

TEST_F(CorpusTest, KeepsEveryLineForEvaluation) {
  CorpusOptions dev = write("dev", "một\n\nba\n", "one tw@@  o\nthree\n\n");
  dev.tgt_max_len = 1;
  const EvaluationSet set = load_evaluation_set(dev, vi_, en_, Subwords::kBpe);
  EXPECT_EQ(rows_of(set.source.sentences), (Rows{{3}, {}, {5}}));
  EXPECT_EQ(rows_of(set.target.sentences), (Rows{{5}, {3}, {}}));
  EXPECT_EQ(set.references, (std::vector<std::string>{"one two", "three", ""}));
}

/// Every token of pair `i` is `i`, so that a batch shows which pairs it has.
void add_pair(ParallelCorpus& corpus, int source_length, int target_length) {
  const auto index = static_cast<std::int32_t>(corpus.size());
  corpus.source.sentences.push_back(Ids(source_length, index));
  corpus.target.sentences.push_back(Ids(target_length, index));
}

ParallelCorpus numbered_corpus(int size) {
  ParallelCorpus corpus;
  for (int i = 0; i < size; ++i) add_pair(corpus, 1 + i * 7 % 50, 1 + i * 3 % 49);
  return corpus;
}

Ids pairs_of(const Batch& batch) {
  Ids pairs;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    pairs.push_back(batch.source[i][0]);
    EXPECT_EQ(batch.target[i][0], pairs.back());
  }
  return pairs;
}

Rows take_epoch(Batcher& batcher) {
  Rows epoch;
  for (bool ended = false; !ended;) {
    const Batch batch = batcher.next();
    epoch.push_back(pairs_of(batch));
    ended = batch.ends_epoch;
  }
  return epoch;
}

Rows sorted_batches(const ParallelCorpus& corpus, const BatchOptions& options) {
  Batcher batcher(corpus, options);
  Rows epoch = take_epoch(batcher);
  for (Ids& batch : epoch) std::sort(batch.begin(), batch.end());
  return epoch;
}

void expect_same(const Batch& got, const Batch& wanted) {
  EXPECT_EQ(got.source, wanted.source);
  EXPECT_EQ(got.target, wanted.target);
  EXPECT_EQ(got.next, wanted.next);
  EXPECT_EQ(got.ends_epoch, wanted.ends_epoch);
}

TEST(Batcher, BucketsAsTensorflowNmtDoes) {
  ParallelCorpus corpus;
  for (const auto& [source, target] :
       {std::pair{9, 8}, {1, 1}, {1, 9}, {10, 1}, {49, 48}, {50, 1}, {1, 49}, {1, 80}}) {
    add_pair(corpus, source, target);
  }
  EXPECT_EQ(sorted_batches(corpus, {}), (Rows{{0, 1}, {2, 3}, {4}, {5, 6, 7}}));
  EXPECT_EQ(sorted_batches(corpus, {.num_buckets = 2, .src_max_len = 0}),
            (Rows{{0, 1}, {2, 3}, {4, 5, 6, 7}}));
  EXPECT_EQ(sorted_batches(corpus, {.num_buckets = 2, .src_max_len = 99}),
            (Rows{{0, 1, 2, 3, 4}, {5, 6, 7}}));
  EXPECT_EQ(sorted_batches(corpus, {.num_buckets = 1}), (Rows{{0, 1, 2, 3, 4, 5, 6, 7}}));
}

TEST(Batcher, UsesEveryPairOnceAnEpochInANewOrder) {
  const ParallelCorpus corpus = numbered_corpus(500);
  Ids all(500);
  std::iota(all.begin(), all.end(), 0);
  std::set<Rows> orders;
  for (const std::uint64_t seed : {0, 1, 2}) {
    Batcher batcher(corpus, {.batch_size = 16, .seed = seed});
    for (int e = 0; e < 3; ++e) {
      const Rows epoch = take_epoch(batcher);
      EXPECT_EQ(batcher.position(), (BatchPosition{e + 1, 0}));
      EXPECT_EQ(std::ssize(epoch), batcher.batches_per_epoch());
      const auto leftovers = std::find_if(epoch.begin(), epoch.end(),
                                          [](const Ids& batch) { return batch.size() != 16; });
      EXPECT_LE(epoch.end() - leftovers, 6);
      Ids seen;
      for (const Ids& batch : epoch) seen.insert(seen.end(), batch.begin(), batch.end());
      std::sort(seen.begin(), seen.end());
      EXPECT_EQ(seen, all);
      orders.insert(epoch);
    }
  }
  EXPECT_EQ(orders.size(), 9U);
}

// A saved position means something only while this order stays the same.
TEST(Batcher, KeepsItsOrderBetweenVersions) {
  const ParallelCorpus corpus = numbered_corpus(8);
  Batcher batcher(corpus, {.batch_size = 3, .num_buckets = 1, .seed = 42}, {.epoch = 1});
  EXPECT_EQ(take_epoch(batcher), (Rows{{2, 1, 5}, {3, 0, 6}, {4, 7}}));
}

TEST(Batcher, ResumesExactlyAfterEveryBatch) {
  const ParallelCorpus corpus = numbered_corpus(60);
  const BatchOptions options{.batch_size = 8, .seed = 5};
  Batcher unbroken(corpus, options);
  BatchPosition position;
  while (position.epoch < 3) {
    const Batch batch = unbroken.next();
    expect_same(Batcher(corpus, options, position).next(), batch);
    position = batch.next;
  }
  EXPECT_EQ(Batcher(corpus, options, {1, 1000}).position(), (BatchPosition{2, 0}));
}

TEST(Batcher, RefusesImpossibleSettings) {
  const ParallelCorpus corpus = numbered_corpus(1);
  const auto first = [](const ParallelCorpus& from, const BatchOptions& options,
                        BatchPosition start = {}) { return Batcher(from, options, start).next(); };
  EXPECT_TRUE(first(corpus, {}).ends_epoch);
  using Error = std::invalid_argument;
  expect_error<Error>([&] { first(corpus, {.batch_size = 0}); }, {"--batch_size"});
  expect_error<Error>([&] { first(corpus, {.num_buckets = -1}); }, {"--num_buckets"});
  expect_error<Error>([&] { first(corpus, {}, {0, -1}); }, {"position"});
  expect_error<Error>([&] { first({}, {}); }, {"empty corpus"});
}

TEST(Prefetcher, GivesTheBatchersBatches) {
  const ParallelCorpus corpus = numbered_corpus(60);
  Batcher batcher(corpus, {.batch_size = 8});
  Prefetcher prefetcher(batcher, 2);
  for (int i = 0; i < 100; ++i) expect_same(prefetcher.next(), batcher.next());
}

TEST(Prefetcher, ForwardsAnExceptionAfterTheBatchesBeforeIt) {
  Prefetcher prefetcher([made = 0]() mutable {
    if (made == 2) throw InputError("no more");
    return Batch{.next = {0, ++made}};
  });
  EXPECT_EQ(prefetcher.next().next.batch, 1);
  EXPECT_EQ(prefetcher.next().next.batch, 2);
  expect_error([&] { prefetcher.next(); }, {"no more"});
  expect_error([&] { prefetcher.next(); }, {"no more"});
}

TEST(Prefetcher, RunsAheadToItsDepthAndStopsWhenFull) {
  int made = 0;
  std::promise<void> full;
  const auto produce = [&] {
    if (++made == 4) full.set_value();
    return Batch{};
  };
  {
    Prefetcher prefetcher(produce, 3);
    prefetcher.next();
    full.get_future().wait();
    // Time for a thread that ignored the depth to show it.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_EQ(made, 4);
  EXPECT_THROW(Prefetcher(produce, 0), std::invalid_argument);
}

TEST(Prefetcher, ReportsTimeSpentWaiting) {
  Prefetcher prefetcher(
      [] {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        return Batch{};
      },
      1);
  EXPECT_EQ(prefetcher.seconds_waited(), 0);
  for (int i = 0; i < 20; ++i) prefetcher.next();
  EXPECT_GT(prefetcher.seconds_waited(), 0);
}

}  // namespace
}  // namespace baton::data
