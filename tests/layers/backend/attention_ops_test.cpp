#include <fmt/format.h>

#include <cmath>

#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

class AttentionOps : public OpTest {};
BATON_TEST_ON(AttentionOps, backends());

struct Size {
  std::int64_t batch;
  std::int64_t length;
  std::int64_t units;
  std::int64_t width;
  std::int64_t time;  // For MemoryBackward.
  int variants;
  bool additive = false;

  std::string name(const char* op) const {
    return fmt::format("{} {} B={} S={} H={} W={}", op, additive ? "additive" : "multiplicative",
                       batch, length, units, width);
  }
};

std::vector<Size> sizes() {
  std::vector<Size> list;
  for (Size size : std::initializer_list<Size>{{1, 1, 1, 1, 1, 2},
                                               {3, 5, 37, 74, 3, 6},
                                               {37, 7, 3, 3, 5, 2},
                                               {5, 33, 64, 128, 9, 4},
                                               {4, 300, 128, 128, 2, 2},
                                               {5, 19, 320, 64, 37, 1},
                                               {2, 1100, 8, 16, 70, 1},
                                               {2, 9, 1024, 2048, 4, 1},
                                               {32, 20, 256, 256, 3, 1},
                                               {128, 6, 512, 1024, 2, 1}}) {
    list.push_back(size);
    size.additive = true;
    list.push_back(size);
  }
  return list;
}

op::Memory memory_of(OpCase& c, const Size& s, double sharpness = 4) {
  return {.keys = c.given("keys", c.work(s.length * s.batch, s.units)),
          .values = c.given("values", c.work(s.length * s.batch, s.width)),
          .lengths = c.given("lengths", ragged_lengths(s.batch, s.length)),
          .score_weights = c.given("score_weights", c.fp32(1, s.units),
                                   sharpness / std::sqrt(static_cast<double>(s.units))),
          .additive = s.additive};
}

/// An fp32 [time B, S] that is zero past each length. Its rows sum to 1 if it is an `alignment`.
Tensor over_source(OpCase& c, const char* name, const Size& s, std::int64_t time, bool alignment) {
  const std::vector<std::int32_t> lengths = ragged_lengths(s.batch, s.length);
  return c.given(name, c.fp32(time * s.batch, s.length),
                 [&](std::int64_t row, std::int64_t col, double noise) {
                   const std::int64_t length = lengths[row % s.batch];
                   if (col >= length) return 0.0;
                   const auto rank = static_cast<double>((col + row) % length + 1);
                   return alignment ? 2 * rank / static_cast<double>(length * (length + 1)) : noise;
                 });
}

void attend_case(OpCase& c, const Size& s, std::int64_t beam) {
  const std::int64_t rows = s.batch * beam;
  const Shape context = c.work(rows, s.width);
  op::Attend attend{.memory = memory_of(c, s),
                    .query = c.given("query", c.work(rows, s.units)),
                    .alignment = c.output("alignment", c.fp32(rows, s.length)),
                    .addend = c.maybe_given("addend", context),
                    .dropped = c.maybe_output("dropped", context)};
  attend.context =
      attend.addend && c.option("in_place") ? attend.addend : c.output("context", context);
  if (attend.dropped) attend.dropout = c.dropout(rows);
  c.run(attend);
}

TEST_P(AttentionOps, Attend) {
  for (const Size& size : sizes()) {
    check(size.name("Attend"), size.variants, [&](OpCase& c) { attend_case(c, size, 1); });
    if (size.batch > 5 || size.variants < 2) continue;
    check(size.name("Attend with a beam of 3"), 2, [&](OpCase& c) { attend_case(c, size, 3); });
  }
}

TEST_P(AttentionOps, AttendForManyHypotheses) {
  for (const auto& [size, beam] :
       {std::pair(Size{67, 5, 32, 64, 1, 6}, 2), std::pair(Size{14, 75, 96, 192, 1, 4}, 10),
        std::pair(Size{9, 17, 544, 576, 1, 2}, 16), std::pair(Size{4, 33, 64, 64, 1, 2}, 37)}) {
    check(size.name("Attend with fp32 beams"), size.variants,
          [&, s = size, width = beam](OpCase& c) { attend_case(c, s, width); });
  }
}

TEST_P(AttentionOps, AttendSurvivesScoresWhoseExponentialOverflows) {
  const Size size{.batch = 4, .length = 6, .units = 1, .width = 8};
  check(size.name("Attend with large scores"), 1, [&](OpCase& c) {
    op::Memory memory = memory_of(c, size);
    memory.keys = c.given("whole keys", c.work(24, 1),
                          [](auto, auto, double noise) { return 200 + below(4, noise); });
    memory.score_weights = c.given("one", c.fp32(1, 1), [](auto, auto, auto) { return 1; });
    const auto sign = [](std::int64_t row, auto, auto) { return row == 0 ? 1 : -1; };
    c.run(op::Attend{.memory = memory,
                     .query = c.given("query", c.work(4, 1), sign),
                     .alignment = c.output("alignment", c.fp32(4, 6)),
                     .context = c.output("context", c.work(4, 8))});
  });
}

TEST_P(AttentionOps, AttendBackward) {
  for (const Size& s : sizes()) {
    check(s.name("AttendBackward"), s.variants, [&](OpCase& c) {
      op::AttendBackward backward{.memory = memory_of(c, s),
                                  .query = c.given("query", c.work(s.batch, s.units)),
                                  .alignment = over_source(c, "alignment", s, 1, true),
                                  .d_context = c.given("d_context", c.work(s.batch, s.width)),
                                  .d_dropped = c.maybe_given("d_dropped", c.work(s.batch, s.width)),
                                  .d_scores = c.output("d_scores", c.fp32(s.batch, s.length)),
                                  .addend = c.maybe_given("addend", c.work(s.batch, s.units)),
                                  .d_query = c.output("d_query", c.work(s.batch, s.units))};
      if (backward.d_dropped) backward.dropout = c.dropout(s.batch);
      c.run(backward);
    });
  }
}

TEST_P(AttentionOps, MemoryBackward) {
  for (const Size& s : sizes()) {
    check(fmt::format("{} T={}", s.name("MemoryBackward"), s.time), 1, [&](OpCase& c) {
      c.run(op::MemoryBackward{
          .memory = memory_of(c, s),
          .queries = c.given("queries", c.work(s.time * s.batch, s.units)),
          .alignments = over_source(c, "alignments", s, s.time, true),
          .d_scores = over_source(c, "d_scores", s, s.time, false),
          .d_contexts = c.given("d_contexts", c.work(s.time * s.batch, s.width)),
          .d_keys = c.output("d_keys", c.work(s.length * s.batch, s.units)),
          .d_values = c.output("d_values", c.work(s.length * s.batch, s.width)),
          .d_score_weights = c.output("d_score_weights", c.fp32(s.batch, s.units))});
    });
  }
}

void score_weights_case(OpCase& c, std::int64_t units, bool with_direction, bool with_gain) {
  const auto away_from_zero = [](auto, auto, double noise) { return noise + (noise < 0 ? -1 : 1); };
  op::ScoreWeightsBackward backward{.d_weights = c.given("d_weights", c.fp32(1, units)),
                                    .accumulate = c.option("accumulate")};
  const auto sum = [&](const char* name, std::int64_t cols) {
    return backward.accumulate ? c.given(name, c.fp32(1, cols)) : c.output(name, c.fp32(1, cols));
  };
  if (with_direction) {
    backward.direction = c.given("direction", c.work(1, units), away_from_zero);
    backward.d_direction = sum("d_direction", units);
  }
  if (with_gain) {
    backward.gain = c.given("gain", c.work(1, 1), away_from_zero);
    backward.d_gain = sum("d_gain", 1);
  }
  c.run(op::ScoreWeights{backward.direction, backward.gain, c.output("weights", c.fp32(1, units))});
  c.run(backward);
}

TEST_P(AttentionOps, ScoreWeightsAndTheirGradient) {
  for (const std::int64_t units : {1, 37, 512, 1500}) {
    for (const bool direction : {false, true}) {
      for (const bool gain : {false, true}) {
        check(fmt::format("ScoreWeights H={} direction={} gain={}", units, direction, gain), 2,
              [&](OpCase& c) { score_weights_case(c, units, direction, gain); });
      }
    }
  }
}

TEST_P(AttentionOps, MeanOfHeads) {
  for (const std::int64_t length : {1, 7, 300}) {
    check(fmt::format("MeanOfHeads S={}", length), 1, [&](OpCase& c) {
      c.run(op::MeanOfHeads{c.given("alignments", c.fp32(5, 3 * length)),
                            c.output("mean", c.fp32(5, length))});
    });
  }
}

}  // namespace
}  // namespace baton::testing
