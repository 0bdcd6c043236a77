#include "src/decode/search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace baton::decode {

Search::Search(std::vector<Member> members, const SearchOptions& options, const BatchView& batch,
               int steps, const Arena& arena, Stream& stream, DType work)
    : members_(std::move(members)),
      stream_(stream),
      arena_(arena),
      step_arena_(arena),
      work_(work),
      beam_(options.beam_width),
      rows_(batch.shape.sentences * beam_),
      sources_(batch) {
  const ModelConfig& config = members_.front().model->config();
  // A coverage penalty can push </s> out of its place, so then one more word is in the running.
  const int candidates = beam_ + (options.coverage_penalty != 0 ? 1 : 0);
  top_ = {.vocabulary = config.target_vocabulary,
          .words = arena_.take(DType::kI32, rows_, candidates),
          .log_probs = arena_.take(DType::kF32, rows_, candidates),
          .temperature = options.temperature,
          .key = random::key_for(options.seed, random::Use::kSampling, 0)};
  advance_ = {.candidate_words = top_.words,
              .candidate_log_probs = top_.log_probs,
              .end_word = config.end_word,
              .length_penalty = options.length_penalty,
              .coverage_penalty = options.coverage_penalty,
              .source_lengths = batch.source_lengths};
  if (options.coverage_penalty != 0) {
    coverage_ = arena_.take(DType::kF32, rows_, batch.shape.source_length);
    advance_.coverage = arena_.take(DType::kF32, rows_, batch.shape.source_length);
  }
  lay_out_beams(steps);
  if (options.temperature > 0) {
    top_.streams = streams_;
    top_.positions = advance_.positions;
  }
  batch_ = {.shape = {rows_, batch.shape.source_length, 1, 0},
            .target = {.words = advance_.words},
            .source_lengths = batch.source_lengths};
}

// The scores, the rest of what `send` sets, and the history lie in a row, so each moves in one
// copy.
void Search::lay_out_beams(int steps) {
  const int sentences = sources_.shape.sentences;
  advance_.log_probs = arena_.take(DType::kF32, 1, rows_);
  advance_.scores = arena_.take(DType::kF32, 1, rows_);
  advance_.finished = arena_.take(DType::kI32, 1, rows_);
  for (Tensor* tensor : {&advance_.caps, &advance_.positions, &streams_}) {
    *tensor = arena_.take(DType::kI32, 1, sentences);
  }
  for (Tensor* tensor : {&advance_.lengths, &advance_.words, &advance_.parents}) {
    *tensor = arena_.take(DType::kI32, 1, rows_);
  }
  advance_.word_history = arena_.take(DType::kI32, steps, rows_);
  advance_.parent_history = arena_.take(DType::kI32, steps, rows_);
  begin_ = advance_.log_probs.as<std::byte>();
  end_ = advance_.parent_history.as<std::byte>() + advance_.parent_history.bytes();
}

// Each sentence starts with one open hypothesis. Sentences that only fill the batch up have none.
void Search::send(std::span<const Request> requests, std::byte* mirror) {
  const auto ints = [&](const Tensor& tensor) { return mirrored<std::int32_t>(tensor, mirror); };
  const std::size_t bytes = offset_of(advance_.word_history);
  std::fill_n(mirror, bytes, std::byte{0});
  for (int row = 0; row < rows_; ++row) {
    const bool open = row % beam_ == 0 && row / beam_ < std::ssize(requests);
    mirrored<float>(advance_.log_probs, mirror)[row] = open ? 0 : -INFINITY;
    mirrored<float>(advance_.scores, mirror)[row] = open ? 0 : -INFINITY;
    ints(advance_.finished)[row] = open ? 0 : 1;
    ints(advance_.words)[row] = members_.front().model->config().start_word;
    ints(advance_.parents)[row] = row / beam_;  // The sentence whose state `start` gives it.
  }
  for (std::size_t b = 0; b < requests.size(); ++b) {
    ints(advance_.caps)[b] = requests[b].cap;
    ints(streams_)[b] = requests[b].stream;
  }
  stream_.copy_bytes(mirror, begin_, bytes);
}

void Search::start() {
  step_arena_ = arena_;
  values_.clear();
  for (const auto& [model, parameters, runner] : members_) {
    const ModelParts& parts = model->parts();
    Frame encoded = model->make_frame(sources_, step_arena_, false, nullptr);
    runner->forward({0, parts.first_decoder_block}, *parameters, encoded);
    std::vector<Tensor>& values = values_.emplace_back(encoded.values);
    for (const Carry& carry : parts.carries) {
      const Tensor state = parts.values[carry.first].take(step_arena_, {rows_}, work_);
      if (const Tensor& first = encoded.values[carry.first]) {
        stream_.run(op::Copy{.from = first, .to = state, .rows = advance_.parents});
      } else {
        stream_.run(op::Zero{state});
      }
      values[carry.first] = state;
    }
  }
  if (coverage_) stream_.run(op::Zero{coverage_});
}

Tensor Search::predict(std::span<const Frame> frames, Arena& arena) {
  const auto logits = [&](std::size_t m) {
    return frames[m].values[members_[m].model->parts().prediction];
  };
  if (frames.size() == 1) return logits(0);
  const Tensor mixture = arena.take(DType::kF32, logits(0).rows, logits(0).cols);
  for (std::size_t m = 0; m < frames.size(); ++m) {
    stream_.run(op::MixWords{.logits = logits(m),
                             .vocabulary = top_.vocabulary,
                             .weight = 1 / static_cast<float>(frames.size()),
                             .mixture = mixture,
                             .accumulate = m > 0});
  }
  return mixture;
}

void Search::step() {
  Arena rest = step_arena_;  // Every step uses the same room.
  std::vector<Frame> frames;
  for (std::size_t m = 0; m < members_.size(); ++m) {
    const auto& [model, parameters, runner] = members_[m];
    Frame& frame = frames.emplace_back(model->make_frame(batch_, rest, false, nullptr));
    frame.values = values_[m];
    runner->forward({model->parts().first_decoder_block, model->block_count()}, *parameters, frame);
  }
  top_.logits = predict(frames, rest);
  step_end_ = rest.used();

  stream_.run(top_);
  if (coverage_) {
    const Tensor& attention = frames.front().values[members_.front().model->parts().alignment];
    stream_.run(op::Copy{.from = attention, .to = advance_.coverage, .addend = coverage_});
  }
  stream_.run(advance_);
  const auto follow_parents = [&](const Tensor& from, const Tensor& to) {
    stream_.run(op::Copy{.from = from, .to = to, .rows = advance_.parents});
  };
  for (std::size_t m = 0; m < members_.size(); ++m) {
    for (const Carry& carry : members_[m].model->parts().carries) {
      follow_parents(frames[m].values[carry.last], values_[m][carry.first]);
    }
  }
  if (coverage_) follow_parents(advance_.coverage, coverage_);
}

void Search::ask_for_scores(std::byte* mirror) {
  stream_.copy_bytes(begin_, mirror, score_bytes());
}

// An open hypothesis can only lose probability, and at best gets the length penalty of the cap.
bool Search::settled(std::span<const Request> requests, int wanted, std::byte* mirror) const {
  constexpr float kRoundingMargin = 1.0001F;
  const auto log_probs = mirrored<float>(advance_.log_probs, mirror);
  const auto scores = mirrored<float>(advance_.scores, mirror);
  const auto finished = mirrored<std::int32_t>(advance_.finished, mirror);
  for (int b = 0; b < std::ssize(requests); ++b) {
    const float divisor =
        kRoundingMargin * length_divisor(requests[b].cap, advance_.length_penalty);
    const float to_beat = scores[b * beam_ + wanted - 1];
    for (int k = 0; k < beam_; ++k) {
      if (finished[b * beam_ + k] != 0) continue;
      if (k < wanted || log_probs[b * beam_ + k] / divisor >= to_beat) return false;
    }
  }
  return true;
}

std::vector<std::vector<Hypothesis>> Search::results(int requests, int wanted, int steps_taken,
                                                     std::byte* mirror) {
  const auto taken = std::min<std::size_t>(steps_taken, advance_.word_history.rows);
  const auto fetch = [&](const Tensor& history) {
    const std::span<std::int32_t> values = mirrored<std::int32_t>(history, mirror);
    stream_.copy_bytes(history.data, values.data(), values.first(taken * rows_).size_bytes());
    return values;
  };
  const auto words = fetch(advance_.word_history);
  const auto parents = fetch(advance_.parent_history);
  ask_for_scores(mirror);
  stream_.synchronize();

  std::vector beams(requests, std::vector<Hypothesis>(wanted));
  for (int index = 0; index < requests * wanted; ++index) {
    Hypothesis& hypothesis = beams[index / wanted][index % wanted];
    std::size_t row = index / wanted * beam_ + index % wanted;
    hypothesis.score = mirrored<float>(advance_.scores, mirror)[row];
    hypothesis.log_prob = mirrored<float>(advance_.log_probs, mirror)[row];
    if (hypothesis.score == -INFINITY) continue;  // The beam is wider than the choice of sentences.
    for (std::size_t step = taken; step-- > 0; row = parents[step * rows_ + row]) {
      const std::int32_t word = words[step * rows_ + row];
      if (word != advance_.end_word) hypothesis.words.push_back(word);
    }
    std::ranges::reverse(hypothesis.words);
  }
  return beams;
}

}  // namespace baton::decode
