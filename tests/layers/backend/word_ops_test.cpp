#include <fmt/format.h>

#include <array>
#include <cmath>

#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

class WordOps : public OpTest {};
BATON_TEST_ON(WordOps, backends());

struct Size {
  std::int64_t rows;
  std::int64_t vocabulary;
  std::int64_t padded;

  std::string name(const char* op) const {
    return fmt::format("{} rows={} vocabulary={} of {}", op, rows, vocabulary, padded);
  }
};

constexpr std::array<Size, 8> kSizes{{{1, 5, 5},
                                      {3, 5, 8},
                                      {37, 37, 37},
                                      {100, 1000, 1024},
                                      {5, 7709, 7712},
                                      {4, 17191, 17216},
                                      {3, 32768, 32768},
                                      {3, 70000, 70016}}};

/// Rows lie around 0, 120 and -120, where exponentials leave fp32's range. The padding would win
/// any comparison.
Tensor logits_of(OpCase& c, const Size& s) {
  return c.given("logits", c.work(s.rows, s.padded),
                 [&](std::int64_t row, std::int64_t col, double noise) {
                   if (col >= s.vocabulary) return 500.0;
                   return 120.0 * static_cast<double>((row + 1) % 3 - 1) + 12 * std::pow(noise, 9);
                 });
}

/// The last word, the first, none, and then any.
Tensor labels_of(OpCase& c, const Size& s) {
  return c.given("labels", c.ints(1, s.rows), [&](auto, std::int64_t row, double noise) {
    const std::array<std::int64_t, 3> first{s.vocabulary - 1, 0, -1};
    return row < 3 ? first.at(row) : below(s.vocabulary + 1, noise) - 1;
  });
}

TEST_P(WordOps, CrossEntropy) {
  for (const Size& s : kSizes) {
    check(s.name("CrossEntropy"), 4, [&](OpCase& c) {
      op::CrossEntropy loss{logits_of(c, s), s.vocabulary, labels_of(c, s),
                            c.output("losses", c.fp32(1, s.rows))};
      if (c.option("gradient")) {
        loss.step = c.object("step", StepInputs{.loss_weight = 1.0F / 24});
        loss.state = c.object("state", TrainState{.loss_scale = 1024});
      }
      if (c.option("smoothing")) loss.label_smoothing = 0.25F;
      c.run(loss);
    });
  }
}

TEST_P(WordOps, CrossEntropyCarriesNaN) {
  const Size size{2, 100, 104};
  check(size.name("CrossEntropy with NaN"), 1, [&](OpCase& c) {
    const auto fill = [](std::int64_t row, std::int64_t col, double noise) {
      return row == 1 && col == 50 ? NAN : noise;
    };
    c.run(op::CrossEntropy{c.given("logits", c.work(2, size.padded), fill), size.vocabulary,
                           labels_of(c, size), c.given("losses", c.fp32(1, 2))});
  });
}

TEST_P(WordOps, MixWords) {
  for (const Size& s : kSizes) {
    check(s.name("MixWords"), 2, [&](OpCase& c) {
      const Tensor mixture = c.output("mixture", c.fp32(s.rows, s.padded));
      c.run(op::MixWords{logits_of(c, s), s.vocabulary, 0.25F, mixture});
      if (!c.option("second")) return;
      c.run(op::MixWords{c.given("others", c.work(s.rows, s.padded), 4), s.vocabulary, 0.75F,
                         mixture, true});
    });
  }
}

op::TopWords top_words(OpCase& c, const Tensor& logits, std::int64_t vocabulary, std::int64_t k) {
  return {logits, vocabulary, c.output("words", c.ints(logits.rows, k)),
          c.output("log_probs", c.fp32(logits.rows, k))};
}

TEST_P(WordOps, TopWords) {
  for (const Size& s : kSizes) {
    for (const std::int64_t k : {1, s.vocabulary > 10000 ? 10 : 40}) {
      check(fmt::format("{} k={}", s.name("TopWords"), k), 1,
            [&](OpCase& c) { c.run(top_words(c, logits_of(c, s), s.vocabulary, k)); });
    }
  }
}

TEST_P(WordOps, TopWordsBreaksTiesByIdAndFindsNeighbours) {
  check("TopWords with ties", 1, [](OpCase& c) {
    // Rows: all equal, few values, the best side by side, and the best 256 apart.
    const auto fill = [](std::int64_t row, std::int64_t col, double noise) -> double {
      if (row < 2) return row == 0 ? 1 : below(200, noise) / 16.0;
      return (row == 2 ? col / 16 == 100 : col % 256 == 7) ? 3 + noise : noise;
    };
    c.run(top_words(c, c.given("logits", c.work(4, 4096), fill), 4096, 12));
  });
}

TEST_P(WordOps, TopWordsSamples) {
  for (const Size& s : {kSizes[1], kSizes[3], kSizes[5]}) {
    check(s.name("TopWords with a temperature"), 2, [&](OpCase& c) {
      const auto any = [](auto, auto, double noise) { return below(1000, noise); };
      op::TopWords top = top_words(c, c.given("logits", c.work(s.rows, s.padded), 2), s.vocabulary,
                                   c.option("several") ? 3 : 1);
      top.temperature = 0.7F;
      top.key = random::key_for(5, random::Use::kSampling, 0);
      top.streams = c.given("streams", c.ints(1, s.rows), any);
      top.positions = c.given("positions", c.ints(1, s.rows), any);
      c.run(top);
    });
  }
}

struct Search {
  std::int64_t batch;
  std::int64_t beam;
  std::int64_t candidates;
};

constexpr std::int64_t kHistory = 6;
constexpr std::int64_t kSourceLength = 5;

/// A search at its start, with one hypothesis in use for each sentence.
op::AdvanceBeams start_search(OpCase& c, const Search& s) {
  const std::int64_t rows = s.batch * s.beam;
  const auto first_only = [&](auto, std::int64_t row, auto) {
    return row % s.beam == 0 ? 0 : -HUGE_VAL;
  };
  const auto cap = [](auto, std::int64_t b, auto) { return b == 0 ? 100 : 1 + b % 7; };
  op::AdvanceBeams advance{.caps = c.given("caps", c.ints(1, s.batch), cap),
                           .end_word = 2,
                           .length_penalty = c.option("length_penalty") ? 0.8F : 0,
                           .positions = c.given("positions", c.ints(1, s.batch), 0),
                           .log_probs = c.given("log_probs", c.fp32(1, rows), first_only),
                           .scores = c.given("scores", c.fp32(1, rows), first_only),
                           .lengths = c.given("lengths", c.ints(1, rows), 0),
                           .finished = c.given("finished", c.ints(1, rows), 0),
                           .words = c.output("words", c.ints(1, rows)),
                           .parents = c.output("parents", c.ints(1, rows)),
                           .word_history = c.output("word_history", c.ints(kHistory, rows)),
                           .parent_history = c.output("parent_history", c.ints(kHistory, rows))};
  if (c.option("coverage_penalty")) {
    advance.coverage_penalty = 0.05F;
    advance.source_lengths = c.given("source_lengths", ragged_lengths(s.batch, kSourceLength));
  }
  return advance;
}

void search_case(OpCase& c, const Search& s, std::int64_t steps) {
  op::AdvanceBeams advance = start_search(c, s);
  const std::int64_t rows = s.batch * s.beam;
  // Without penalties, quarters add up exactly and give many ties.
  const bool coarse = advance.length_penalty == 0 && advance.coverage_penalty == 0;
  const auto descending = [&](auto, std::int64_t k, double noise) {
    const double log_prob = (noise - 1) / 2 - static_cast<double>(k);
    return coarse ? std::round(4 * log_prob) / 4 : log_prob;
  };
  const auto word = [](auto, auto, double noise) { return below(9, noise); };
  const auto attention = [](auto, auto, double noise) { return std::max(noise + 0.9, 0.0); };
  for (std::int64_t step = 0; step < steps; ++step) {
    const auto name = [=](const char* base) { return fmt::format("{} {}", base, step); };
    advance.candidate_words = c.given(name("candidates"), c.ints(rows, s.candidates), word);
    advance.candidate_log_probs =
        c.given(name("candidate_log_probs"), c.fp32(rows, s.candidates), descending);
    if (advance.coverage_penalty != 0) {
      advance.coverage = c.given(name("coverage"), c.fp32(rows, kSourceLength), attention);
    }
    c.run(advance);
  }
}

TEST_P(WordOps, AdvanceBeams) {
  for (const Search& s : std::initializer_list<Search>{
           {1, 1, 1}, {37, 1, 1}, {3, 3, 3}, {5, 7, 2}, {32, 10, 10}, {2, 40, 40}}) {
    // The longest search runs past the end of its history.
    for (const std::int64_t steps : {std::int64_t{1}, std::int64_t{3}, kHistory + 1}) {
      check(
          fmt::format("AdvanceBeams B={} K={} k={} steps={}", s.batch, s.beam, s.candidates, steps),
          steps == 3 ? 4 : 2, [&](OpCase& c) { search_case(c, s, steps); });
    }
  }
}

/// Hypotheses, prefixes and terms are all drawn from three words, so that they often match.
op::SteerWords steer_words(OpCase& c, const Size& s, std::int64_t sentences, int choices,
                           int terms) {
  constexpr std::int64_t kLongest = 9;
  const auto word = [](auto, auto, double noise) { return 2 + below(3, noise); };
  const auto count = [](std::int64_t bound) {
    return [bound](auto, auto, double noise) { return below(bound + 1, noise); };
  };
  // Phrases of 2, 1, 3 and 2 words fill an odd sentence's row. An even one has one term of two.
  const auto phrases = [](std::int64_t b, std::int64_t col, double noise) {
    constexpr std::array<std::array<int, 12>, 2> kLengths{
        {{0, 2, -1, -1, 0, -1, -1, -1, -1, -1, -1, -1},
         {2, -1, -1, 1, -1, 3, -1, -1, -1, 2, -1, -1}}};
    const int length = kLengths.at(b % 2).at(col);
    return length >= 0 ? length : 2 + below(3, noise);
  };
  const Tensor logits = c.given("logits", c.work(s.rows, s.padded), 3);
  op::SteerWords steer{.top = top_words(c, logits, s.vocabulary, choices + terms),
                       .lengths = c.given("lengths", c.ints(1, s.rows), count(kLongest)),
                       .last_words = c.given("last_words", c.ints(1, s.rows), word),
                       .history = c.given("history", c.ints(s.rows, kLongest), word),
                       .caps = c.given("caps", c.ints(1, sentences), count(3 * kLongest)),
                       .terms = terms,
                       .end_word = 1,
                       .min_length = c.option("min_length") ? 5 : 0,
                       .ngram = c.option("no_repeats") ? 1 + choices % 3 : 0};
  if (terms > 0) {
    steer.requirements = c.given("requirements", c.ints(sentences, 12), phrases);
    steer.banks = c.output("banks", c.ints(s.rows, choices + terms));
  }
  return steer;
}

TEST_P(WordOps, SteerWords) {
  for (const Size& s : {Size{60, 5, 8}, Size{24, 37, 37}, Size{12, 700, 704}}) {
    for (const int choices : {1, 2, 6}) {
      for (const int terms : {0, 3}) {
        check(fmt::format("{} k={} terms={}", s.name("SteerWords"), choices, terms), 2,
              [&](OpCase& c) { c.run(steer_words(c, s, s.rows / 2, choices, terms)); });
      }
    }
  }
}

TEST_P(WordOps, SteerWordsSamplesFromTheTop) {
  for (const Size& s : {Size{40, 5, 8}, Size{12, 700, 704}}) {
    for (const int top_k : {0, 3, 20}) {
      check(fmt::format("{} top_k={}", s.name("SteerWords"), top_k), 3, [&](OpCase& c) {
        const auto any = [](auto, auto, double noise) { return below(1000, noise); };
        op::SteerWords steer = steer_words(c, s, s.rows, 4, 0);
        steer.top.temperature = 0.7F;
        steer.top.key = random::key_for(5, random::Use::kSampling, 0);
        steer.top.streams = c.given("streams", c.ints(1, s.rows), any);
        steer.top.positions = steer.lengths;
        steer.top_k = top_k;
        steer.top_p = c.option("top_p") ? 0.6F : 1;
        c.run(steer);
      });
    }
  }
}

TEST_P(WordOps, ShareBeams) {
  for (const Search& s : {Search{9, 1, 2}, Search{6, 4, 5}, Search{2, 32, 19}}) {
    check(
        fmt::format("ShareBeams B={} K={} k={}", s.batch, s.beam, s.candidates), 2, [&](OpCase& c) {
          const std::int64_t rows = s.batch * s.beam;
          const bool penalty = c.option("length_penalty");
          // Without a penalty, quarters add up exactly and give many ties.
          const auto log_prob = [&](auto, auto, double noise) {
            if (noise > 0.6) return -HUGE_VAL;
            return penalty ? noise - 1 : std::round(8 * noise) / 4 - 2;
          };
          const auto up_to = [](int bound) {
            return [bound](auto, auto, double noise) { return below(bound + 1, noise); };
          };
          c.run(op::ShareBeams{s.batch, c.given("candidates", c.fp32(rows, s.candidates), log_prob),
                               c.given("banks", c.ints(rows, s.candidates), up_to(4)),
                               c.given("log_probs", c.fp32(1, rows), log_prob),
                               c.given("scores", c.fp32(1, rows), log_prob),
                               c.given("lengths", c.ints(1, rows), up_to(20)),
                               c.given("finished", c.ints(1, rows), up_to(1)), penalty ? 0.8F : 0});
        });
  }
}

}  // namespace
}  // namespace baton::testing
