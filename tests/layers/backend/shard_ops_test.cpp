#include <fmt/format.h>

#include <array>

#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

class ShardOps : public OpTest {};
BATON_TEST_ON(ShardOps, backends());

struct Size {
  std::int64_t rows;
  std::int64_t words;
  std::int64_t padded;
};

constexpr std::array<Size, 4> kSizes{{{1, 1, 1}, {5, 13, 64}, {37, 37, 37}, {4, 4298, 4352}}};

/// The middle one of three shards. Rows lie around 0, 120 and -120, where exponentials leave
/// fp32's range, and the padding would win any comparison.
op::LogitShard shard_of(OpCase& c, const Size& s) {
  const Tensor logits = c.given(
      "logits", c.work(s.rows, s.padded), [&](std::int64_t row, std::int64_t col, double noise) {
        return col >= s.words ? 500.0 : 120.0 * static_cast<double>((row + 1) % 3 - 1) + 4 * noise;
      });
  // The shard's first and last words, none, the word after them, and then any.
  const Tensor labels =
      c.given("labels", c.ints(1, s.rows), [&](auto, std::int64_t row, double noise) {
        const std::array<std::int64_t, 4> first{s.words, 2 * s.words - 1, -1, 2 * s.words};
        return row < 4 ? first.at(row) : below(3 * s.words, noise);
      });
  return {logits, s.words, s.words, labels};
}

TEST_P(ShardOps, ShardSums) {
  for (const Size& s : kSizes) {
    check(fmt::format("ShardSums words={}", s.words), 1, [&](OpCase& c) {
      c.run(op::ShardSums{shard_of(c, s), c.output("sums", c.fp32(s.rows, op::kRowSums))});
    });
  }
}

TEST_P(ShardOps, JoinShards) {
  for (const std::int64_t shards : {1, 3}) {
    check(fmt::format("JoinShards shards={}", shards), 1, [&](OpCase& c) {
      constexpr std::int64_t kRows = 300;
      const Tensor parts = c.given("parts", c.fp32(kRows, shards * op::kRowSums),
                                   [](auto, std::int64_t col, double noise) {
                                     return col % op::kRowSums == 1 ? 6 + 5 * noise : 100 * noise;
                                   });
      const Tensor labels = c.given("labels", c.ints(1, kRows),
                                    [](auto, auto, double noise) { return below(4, noise) - 1; });
      c.run(op::JoinShards{parts, labels, c.output("sums", c.fp32(kRows, op::kRowSums)),
                           c.output("losses", c.fp32(1, kRows))});
    });
  }
}

TEST_P(ShardOps, ShardGradient) {
  for (const Size& s : kSizes) {
    check(fmt::format("ShardGradient words={}", s.words), 2, [&](OpCase& c) {
      const Tensor sums = c.given(
          "sums", c.fp32(s.rows, op::kRowSums),
          [](std::int64_t row, std::int64_t col, double noise) {
            return col == 0 ? 120.0 * static_cast<double>((row + 1) % 3 - 1) + 5 : 3 + noise;
          });
      c.run(op::ShardGradient{.shard = shard_of(c, s),
                              .sums = sums,
                              .vocabulary = 3 * s.words,
                              .step = c.object("step", StepInputs{.loss_weight = 1.0F / 24}),
                              .state = c.object("state", TrainState{.loss_scale = 1024}),
                              .label_smoothing = c.option("smoothing") ? 0.25F : 0});
    });
  }
}

TEST_P(ShardOps, SumsAndGradientOfTwins) {
  for (const Size& one : kSizes) {
    const Size s{2 * one.rows, one.words, one.padded};
    check(fmt::format("twins words={}", s.words), 2, [&](OpCase& c) {
      const Tensor logits = c.given("logits", c.work(s.rows, s.padded),
                                    [&](std::int64_t row, std::int64_t col, double noise) {
                                      return col >= s.words ? 500.0 : 3 * (row % 3 + noise);
                                    });
      const Tensor labels = c.given("labels", c.ints(1, s.rows), [&](auto, std::int64_t row, auto) {
        return row / 2 == 1 ? -1 : below(s.words, noise_at(1, row / 2, 0));
      });
      const op::LogitShard shard{logits, 0, s.words, labels};
      const Tensor sums = c.output("sums", c.fp32(s.rows, op::kPairSums));
      c.run(op::ShardSums{shard, sums});
      c.run(op::JoinShards{sums, labels, sums, c.output("losses", c.fp32(1, s.rows))});
      c.run(op::PairGradient{
          {shard, sums, s.words, c.object("step", StepInputs{.loss_weight = 1.0F / 24}),
           c.object("state", TrainState{.loss_scale = 1024}), c.option("smoothing") ? 0.25F : 0},
          5});
    });
  }
}

}  // namespace
}  // namespace baton::testing
