#include "src/decode/search.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace baton::decode {
namespace {

template <typename T>
std::vector<T> start_download(Stream& stream, const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  stream.copy_bytes(tensor.data, values.data(), tensor.bytes());
  return values;
}

}  // namespace

Search::Search(const Model& model, const SearchOptions& options, std::span<const Request> requests,
               const SearchShape& shape, const Frame& encoded, Stream& stream, DType work)
    : model_(model),
      stream_(stream),
      arena_(*encoded.arena),
      work_(work),
      requests_(static_cast<int>(requests.size())),
      beam_(options.beam_width),
      rows_(shape.sentences * beam_),
      values_(encoded.values) {
  // A coverage penalty can push </s> out of its place, so then one more word is in the running.
  const int candidates = beam_ + (options.coverage_penalty != 0 ? 1 : 0);
  top_ = {.vocabulary = model.config().target_vocabulary,
          .words = arena_.take(DType::kI32, rows_, candidates),
          .log_probs = arena_.take(DType::kF32, rows_, candidates),
          .temperature = options.temperature,
          .key = random::key_for(options.seed, random::Use::kSampling, 0)};
  advance_ = {.candidate_words = top_.words,
              .candidate_log_probs = top_.log_probs,
              .end_word = model.config().end_word,
              .length_penalty = options.length_penalty,
              .coverage_penalty = options.coverage_penalty,
              .source_lengths = encoded.batch.source_lengths,
              .word_history = arena_.take(DType::kI32, shape.steps, rows_),
              .parent_history = arena_.take(DType::kI32, shape.steps, rows_)};
  if (options.coverage_penalty != 0) {
    coverage_ = arena_.take(DType::kF32, rows_, shape.source_length);
    advance_.coverage = arena_.take(DType::kF32, rows_, shape.source_length);
    stream.run(op::Zero{coverage_});
  }
  start_beams(requests);
  start_carries(encoded);
  batch_ = {.shape = {rows_, shape.source_length, 1, 0},
            .target = {.words = advance_.words},
            .source_lengths = encoded.batch.source_lengths};
}

Tensor Search::take_ints(const std::vector<std::int32_t>& values) {
  const Tensor tensor = arena_.take(DType::kI32, 1, std::ssize(values));
  stream_.copy_bytes(uploads_.emplace_back(values).data(), tensor.data, tensor.bytes());
  return tensor;
}

Tensor Search::take_floats(const std::vector<float>& values) {
  std::vector<std::int32_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), std::bit_cast<std::int32_t, float>);
  Tensor tensor = take_ints(bits);
  tensor.type = DType::kF32;
  return tensor;
}

/// Each sentence starts with one open hypothesis. Sentences that only fill the batch up have none.
void Search::start_beams(std::span<const Request> requests) {
  const int sentences = rows_ / beam_;
  std::vector<std::int32_t> caps(sentences);
  std::vector<std::int32_t> streams(sentences);
  std::vector<std::int32_t> finished(rows_, 1);
  std::vector<float> log_probs(rows_, -INFINITY);
  for (int b = 0; b < requests_; ++b) {
    caps[b] = requests[b].cap;
    streams[b] = requests[b].stream;
    finished[b * beam_] = 0;
    log_probs[b * beam_] = 0;
  }
  advance_.caps = take_ints(caps);
  advance_.positions = take_ints(std::vector<std::int32_t>(sentences));
  advance_.log_probs = take_floats(log_probs);
  advance_.scores = take_floats(log_probs);
  advance_.lengths = take_ints(std::vector<std::int32_t>(rows_));
  advance_.finished = take_ints(finished);
  advance_.words = take_ints(std::vector<std::int32_t>(rows_, model_.config().start_word));
  if (top_.temperature > 0) {
    top_.streams = take_ints(streams);
    top_.positions = advance_.positions;
  }
}

void Search::start_carries(const Frame& encoded) {
  std::vector<std::int32_t> sentence_of_row(rows_);
  for (int row = 0; row < rows_; ++row) sentence_of_row[row] = row / beam_;
  advance_.parents = take_ints(sentence_of_row);
  for (const Carry& carry : model_.parts().carries) {
    const Tensor state = model_.parts().values[carry.first].take(arena_, {rows_}, work_);
    if (const Tensor& first = encoded.values[carry.first]) {
      stream_.run(op::Copy{.from = first, .to = state, .rows = advance_.parents});
    } else {
      stream_.run(op::Zero{state});
    }
    values_[carry.first] = state;
  }
}

void Search::step(Runner& runner, ParameterViews& parameters) {
  const ModelParts& parts = model_.parts();
  Arena rest = arena_;  // Every step uses the same room, behind all that lasts.
  Frame frame = model_.make_frame(batch_, rest, false, nullptr);
  frame.values = values_;
  runner.forward({parts.first_decoder_block, model_.block_count()}, parameters, frame);
  step_end_ = rest.used();

  top_.logits = frame.values[parts.prediction];
  stream_.run(top_);
  if (coverage_) {
    stream_.run(op::Copy{
        .from = frame.values[parts.alignment], .to = advance_.coverage, .addend = coverage_});
  }
  stream_.run(advance_);
  const auto follow_parents = [&](const Tensor& from, const Tensor& to) {
    stream_.run(op::Copy{.from = from, .to = to, .rows = advance_.parents});
  };
  for (const Carry& carry : parts.carries) {
    follow_parents(frame.values[carry.last], values_[carry.first]);
  }
  if (coverage_) follow_parents(advance_.coverage, coverage_);
}

std::vector<std::vector<Hypothesis>> Search::results(int steps_taken) const {
  const auto words =
      start_download<std::int32_t>(stream_, advance_.word_history.slice_rows(0, steps_taken));
  const auto parents =
      start_download<std::int32_t>(stream_, advance_.parent_history.slice_rows(0, steps_taken));
  const auto scores = start_download<float>(stream_, advance_.scores);
  stream_.synchronize();

  std::vector<std::vector<Hypothesis>> beams(requests_);
  for (int row = 0; row < requests_ * beam_; ++row) {
    Hypothesis& hypothesis = beams[row / beam_].emplace_back();
    hypothesis.score = scores[row];
    if (scores[row] == -INFINITY) continue;  // The beam is wider than the choice of sentences.
    std::size_t place = row;
    for (std::size_t step = steps_taken; step-- > 0; place = parents[step * rows_ + place]) {
      const std::int32_t word = words[step * rows_ + place];
      if (word != advance_.end_word) hypothesis.words.push_back(word);
    }
    std::ranges::reverse(hypothesis.words);
  }
  return beams;
}

}  // namespace baton::decode
