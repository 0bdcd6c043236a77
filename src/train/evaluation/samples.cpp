#include "src/train/evaluation/samples.h"

#include <fmt/format.h>

#include <algorithm>

namespace baton::train {
namespace {

/// One line of bounded length, so that a sample cannot pass for another message.
std::string excerpt(std::string text) {
  constexpr std::size_t kMostBytes = 1000;
  std::ranges::replace(text, '\n', ' ');
  if (text.size() <= kMostBytes) return text;
  std::size_t end = kMostBytes;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Not inside a character.
  return text.substr(0, end) + "\u2026";
}

}  // namespace

std::vector<store::Record> pick_samples(const data::EvaluationSet& set,
                                        std::span<const std::string> outputs, int count,
                                        std::int64_t step) {
  std::vector<std::size_t> usable;
  for (std::size_t i = 0; i < set.size(); ++i) {
    if (!set.source.sentences[i].empty() && !set.target.sentences[i].empty()) usable.push_back(i);
  }
  std::vector<store::Record> samples(std::min<std::size_t>(count, usable.size()));
  for (std::size_t k = 0; k < samples.size(); ++k) {
    const std::size_t i = usable[(2 * k + 1) * usable.size() / (2 * samples.size())];
    samples[k] = {{"step", step},
                  {"line", static_cast<std::int64_t>(i) + 1},
                  {"source", excerpt(set.sources[i])},
                  {"reference", excerpt(set.references[i])},
                  {"output", excerpt(outputs[i])}};
  }
  return samples;
}

std::string describe_sample(const store::Record& sample) {
  return fmt::format("  dev sentence {}\n    src: {}\n    ref: {}\n    nmt: {}",
                     sample.count("line").value_or(0), sample.text("source"),
                     sample.text("reference"), sample.text("output"));
}

}  // namespace baton::train
