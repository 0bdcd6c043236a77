#include "src/decode/benchmark.h"

#include <algorithm>

#include "src/base/console.h"
#include "src/decode/input.h"

namespace baton::decode {
namespace {

constexpr int kWarmPasses = 3;

struct Timing {
  double seconds = 0;
  std::int64_t words = 0;
};

Timing time_lines(SavedModel& model, Input& input, std::span<const std::string> text,
                  std::size_t begin, std::size_t end) {
  const report::Stopwatch stopwatch;
  std::int64_t words = 0;
  while (begin < end) {
    Chunk chunk;
    for (; begin < end && chunk.sentences < model.chunk_size(); ++begin) {
      chunk.add(input.read(text[begin], static_cast<std::int64_t>(begin) + 1));
    }
    const std::vector<Answer> answers = input.answer(chunk);
    format_answers(answers, model.layout());
    for (const Answer& answer : answers) words += answer.words;
  }
  return {stopwatch.seconds(), words};
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
}

void time_throughput(SavedModel& model, std::span<const std::string> text, const std::string& name,
                     store::Record& record) {
  Timing first;
  std::vector<double> warm;
  for (int pass = 0; pass <= kWarmPasses; ++pass) {
    Input input(model, model.options(), name);
    const Timing timing = time_lines(model, input, text, 0, text.size());
    if (pass == 0) first = timing;
    if (pass > 0) warm.push_back(timing.words / timing.seconds);
  }
  record.set("words", first.words);
  record.set("seconds", first.seconds);
  record.set("words_per_second", first.words / first.seconds);
  record.set("warm_words_per_second", quantile(warm, 0.5));
}

void time_latency(SavedModel& model, std::span<const std::string> text, const std::string& name,
                  store::Record& record) {
  Input input(model, model.options(), name);
  std::vector<double> first;
  std::vector<double> warm;
  std::int64_t words = 0;
  for (int pass = 0; pass <= kWarmPasses; ++pass) {
    for (std::size_t line = 0; line < text.size(); ++line) {
      const Timing timing = time_lines(model, input, text, line, line + 1);
      (pass == 0 ? first : warm).push_back(1000 * timing.seconds);
      if (pass == 0) words += timing.words;
    }
  }
  record.set("words", words);
  record.set("first_line_ms", first.front());
  record.set("median_ms", quantile(warm, 0.5));
  record.set("p90_ms", quantile(warm, 0.9));
}

}  // namespace

store::Record benchmark(SavedModel& model, data::LineReader& input) {
  const std::vector<std::string> text = data::read_lines(input);
  if (text.empty()) throw data::InputError(input.name() + ": has no lines to time");
  store::Record record{{"method", model.method()}, {"lines", std::ssize(text)}};
  const auto time = model.settings().benchmark == "latency" ? time_latency : time_throughput;
  time(model, text, input.name(), record);
  return record;
}

}  // namespace baton::decode
