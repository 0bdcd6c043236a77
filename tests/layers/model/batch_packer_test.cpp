#include "layers/model/batch_packer.h"

#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "tests/layers/harness/model_run.h"
#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using Ints = std::vector<std::int32_t>;

constexpr ModelConfig kConfig{.source_vocabulary = 50, .target_vocabulary = 40};
constexpr BatchLimits kLimits{.sentences = 37, .source_words = 12, .target_words = 9};

Ints ints(const Tensor& vector) {
  return {vector.as<std::int32_t>(), vector.as<std::int32_t>() + vector.cols};
}

/// A packer with room for any batch within kLimits, and guard bytes after it.
struct Packing {
  Packing(const Model& model, int micro_batches, const Ints& own, bool few_shapes = false)
      : packer(model, micro_batches, own, few_shapes),
        block(packer.bytes(packer.largest_shape(kLimits)) + kAlignment) {}

  void pack(std::span<const SentencePair> batch) {
    std::fill(block.begin(), block.end(), 0x55);
    shape = packer.pack(batch, {.dropout_key = 77}, block.data());
    EXPECT_THAT(std::vector(block.begin() + packer.bytes(shape), block.end()), Each(0x55));
  }

  BatchView view(int micro_batch) { return packer.view(shape, block.data(), micro_batch); }
  Ints rows(ParameterId table) { return ints(packer.table_rows(shape, block.data(), table)); }

  BatchPacker packer;
  std::vector<std::uint8_t> block;
  BatchShape shape;
};

std::vector<Sentences::Lengths> random_lengths(int seed) {
  std::vector<Sentences::Lengths> lengths(1 + below(kLimits.sentences, noise_at(seed, 2, 0)));
  for (int i = 0; i < std::ssize(lengths); ++i) {
    lengths[i] = {1 + below(kLimits.source_words, noise_at(seed, 0, i)),
                  below(kLimits.target_words + 1, noise_at(seed, 1, i))};
  }
  return lengths;
}

TEST(BatchPacker, LaysOutASmallBatch) {
  const Model model(kConfig);
  const Ints words{9, 8, 9, 5, 6, 7};
  const std::span all(words);
  const std::vector<SentencePair> batch{{all.subspan(0, 3), all.subspan(4, 1)},
                                        {all.subspan(3, 1), all.subspan(4, 2)}};
  Packing packing(model, 1, {0});
  packing.pack(batch);
  const BatchView view = packing.view(0);
  EXPECT_EQ(view.shape, (BatchShape{2, 3, 3, 5}));
  EXPECT_EQ(view.step->dropout_key, 77);
  EXPECT_THAT(ints(view.source.words), ElementsAre(9, 5, 8, -1, 9, -1));
  EXPECT_THAT(ints(view.source_lengths), ElementsAre(3, 1));
  EXPECT_THAT(ints(view.reversed_rows), ElementsAre(4, 1, 2, -1, 0, -1));
  EXPECT_THAT(ints(view.last_rows), ElementsAre(4, 1));
  EXPECT_THAT(ints(view.ending_here), ElementsAre(-1, 1, -1, -1, 0, -1));
  EXPECT_THAT(ints(view.target.words), ElementsAre(1, 1, 6, 6, -1, 7));
  EXPECT_THAT(ints(view.labels), ElementsAre(6, 2, 6, 7, 2));
  EXPECT_THAT(ints(view.token_rows), ElementsAre(0, 2, 1, 3, 5));
  EXPECT_THAT(ints(view.row_tokens), ElementsAre(0, 2, 1, 3, -1, 4));
  EXPECT_THAT(packing.rows(model.parts().source_table), ElementsAre(5, 8, 9, -1, -1, -1));
  EXPECT_THAT(ints(view.source.starts), ElementsAre(0, 1, 2, 4, 4, 4, 4));
  EXPECT_THAT(ints(view.source.order.slice_cols(0, 4)), ElementsAre(1, 2, 0, 4));
}

TEST(BatchPacker, DealsEverySentenceOnceAndEvenlyWithinTheLargestShape) {
  const Model model(kConfig);
  for (int seed = 0; seed < 60; ++seed) {
    const int count = 1 + seed % 5;
    Ints own(count);
    std::iota(own.begin(), own.end(), 0);
    const Sentences batch(kConfig, random_lengths(seed), seed);
    Packing packing(model, count, own, seed % 2 == 0);
    packing.pack(batch.pairs());
    const BatchShape most = packing.packer.largest_shape(kLimits);
    for (int BatchShape::*size : {&BatchShape::sentences, &BatchShape::source_length,
                                  &BatchShape::target_length, &BatchShape::tokens}) {
      EXPECT_LE(packing.shape.*size, most.*size);
    }

    Ints seen(batch.pairs().size());
    std::set<std::int64_t> tokens;
    for (const int index : own) {
      const BatchView view = packing.view(index);
      for (int b = 0; b < view.shape.sentences; ++b) {
        if (ints(view.source_lengths)[b] > 0) ++seen.at(ints(view.sentences)[b]);
      }
      const Ints labels = ints(view.labels);
      tokens.insert(std::ssize(labels) - std::count(labels.begin(), labels.end(), -1));
    }
    EXPECT_THAT(seen, Each(1)) << "seed " << seed;
    EXPECT_LE(*tokens.rbegin() - *tokens.begin(), kLimits.target_words + 1) << "seed " << seed;
  }
}

TEST(BatchPacker, GivesARankTheSameMicroBatchWhateverElseItPacks) {
  const Model model(kConfig);
  Packing all(model, 3, {0, 1, 2});
  Packing one(model, 3, {2});
  for (int seed = 0; seed < 10; ++seed) {
    const Sentences batch(kConfig, random_lengths(seed), seed);
    all.pack(batch.pairs());
    one.pack(batch.pairs());
    ASSERT_EQ(one.shape, all.shape);
    EXPECT_EQ(ints(one.view(2).source.words), ints(all.view(2).source.words));
    EXPECT_EQ(ints(one.view(2).target.starts), ints(all.view(2).target.starts));
    EXPECT_EQ(ints(one.view(2).labels), ints(all.view(2).labels));
    EXPECT_EQ(one.rows(model.parts().source_table), all.rows(model.parts().source_table));
  }
}

TEST(BatchPacker, ListsTheTrainableRowsThatEachBatchTouches) {
  for (const bool pretrained : {false, true}) {
    const ModelConfig config{.source_vocabulary = 200,
                             .target_vocabulary = 200,
                             .share_vocabulary = true,
                             .pretrained_source = pretrained};
    const Model model(config);
    Packing packing(model, 2, {1});
    for (int seed = 0; seed < 10; ++seed) {
      const Sentences batch(config, random_lengths(seed), seed);
      std::set<std::int32_t> words{config.start_word};
      for (const SentencePair& pair : batch.pairs()) {
        words.insert(pair.source.begin(), pair.source.end());
        words.insert(pair.target.begin(), pair.target.end());
      }
      Ints expected(words.begin(), pretrained ? words.lower_bound(3) : words.end());
      packing.pack(batch.pairs());
      const ParameterId table = model.parts().source_table;
      EXPECT_EQ(packing.packer.touched_rows(table), expected.size());
      expected.resize(packing.rows(table).size(), -1);
      EXPECT_THAT(packing.rows(table), ElementsAreArray(expected));
    }
  }
}

TEST(BatchPacker, RefusesAWordOutsideTheVocabularyAndGoesOn) {
  const Model model(kConfig);
  Packing packing(model, 1, {0});
  const Ints good{4, 3};
  for (const Ints& bad : {Ints{7, 40}, Ints{7, -1}}) {
    EXPECT_THROW(packing.pack(std::vector<SentencePair>{{good, bad}}), std::invalid_argument);
    packing.pack(std::vector<SentencePair>{{good, good}});
    EXPECT_THAT(packing.rows(model.parts().target_table), ElementsAre(1, 3, 4));
  }
}

}  // namespace
}  // namespace baton::testing
