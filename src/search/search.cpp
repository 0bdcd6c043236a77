#include "src/search/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace baton::decode {
namespace {

constexpr int kMostChoicesWithTerms = 16;

/// All from the start of `first` to the end of `last`, as one row of ints.
Tensor run_of(const Tensor& first, const Tensor& last) {
  return Tensor::dense(first.data, DType::kI32, 1,
                       last.as<std::int32_t>() + last.size() - first.as<std::int32_t>());
}

std::ptrdiff_t place_in(const Tensor& run, const Tensor& part) {
  return part.as<std::int32_t>() - run.as<std::int32_t>();
}

/// A part of a run, in the host's copy of that run.
template <typename T = std::int32_t>
std::span<T> mirrored(const Tensor& run, const Tensor& part, std::byte* host) {
  return {reinterpret_cast<T*>(host) + place_in(run, part), static_cast<std::size_t>(part.size())};
}

Tensor as_column(const Tensor& row) {
  return row.reshape(row.cols, 1);
}

bool is_memory(const Model& model, ValueId id) {
  return model.parts().values[id].extent == ValueSpec::Extent::kSource;
}

}  // namespace

Search::Search(std::vector<Member> members, const SearchOptions& options, const Size& size,
               const Arena& arena, Stream& stream, DType work)
    : members_(std::move(members)),
      stream_(stream),
      arena_(arena),
      size_(size),
      beam_(options.beam_width),
      rows_(size.slots * beam_) {
  const ModelConfig& config = members_.front().model->config();
  // A coverage penalty can push </s> out of its place, so then one more word is in the running.
  // Terms bring a wide beam, of which each bank gets only a few places.
  const int choices = size.terms > 0 ? std::min(beam_, kMostChoicesWithTerms) : beam_;
  const int candidates = choices + (options.coverage_penalty != 0 ? 1 : 0) + size.terms;
  top_ = {.vocabulary = config.target_vocabulary,
          .words = arena_.take(DType::kI32, rows_, candidates),
          .log_probs = arena_.take(DType::kF32, rows_, candidates),
          .temperature = options.temperature,
          .key = random::key_for(options.seed, random::Use::kSampling, 0)};
  advance_ = {.candidate_words = top_.words,
              .candidate_log_probs = top_.log_probs,
              .end_word = config.end_word,
              .length_penalty = options.length_penalty,
              .coverage_penalty = options.coverage_penalty};
  if (options.coverage_penalty != 0) {
    coverage_ = arena_.take(DType::kF32, rows_, size.source_length);
    advance_.coverage = arena_.take(DType::kF32, rows_, size.source_length);
  }
  lay_out_beams();
  lay_out_order();
  if (options.temperature > 0) {
    top_.streams = streams_;
    top_.positions = advance_.lengths;
  }
  if (size.target_length > 0) lay_out_steering(options);
  batch_ = {.shape = {rows_, size.source_length, 1, 0},
            .target = {.words = advance_.words},
            .source_lengths = advance_.source_lengths};

  std::int64_t widest = std::max(coverage_.cols, history_.cols);
  for (const Member& member : members_) {
    lay_out_values(*member.model, work);
    for (const Tensor& value : values_.back()) widest = std::max(widest, value.cols);
  }
  zeros_ = arena_.take(accumulator_of(work), 1, widest);
}

void Search::lay_out_beams() {
  advance_.positions = arena_.take(DType::kI32, 1, size_.slots);
  advance_.parents = arena_.take(DType::kI32, 1, rows_);
  advance_.word_history = arena_.take(DType::kI32, size_.steps, rows_);
  advance_.parent_history = arena_.take(DType::kI32, size_.steps, rows_);
  advance_.log_probs = arena_.take(DType::kF32, 1, rows_);
  advance_.scores = arena_.take(DType::kF32, 1, rows_);
  for (Tensor* tensor : {&advance_.finished, &advance_.lengths, &advance_.words}) {
    *tensor = arena_.take(DType::kI32, 1, rows_);
  }
  for (Tensor* tensor : {&advance_.caps, &advance_.source_lengths, &streams_}) {
    *tensor = arena_.take(DType::kI32, 1, size_.slots);
  }
  report_ = run_of(advance_.word_history, advance_.finished);
  if (size_.requirements > 0) {
    steer_.requirements = arena_.take(DType::kI32, size_.slots, size_.requirements);
  }
  beams_ = run_of(advance_.log_probs, steer_.requirements ? steer_.requirements : streams_);
}

void Search::lay_out_steering(const SearchOptions& options) {
  history_ = arena_.take(DType::kI32, rows_, size_.target_length);
  steer_ = {.lengths = advance_.lengths,
            .last_words = advance_.words,
            .history = arena_.take(DType::kI32, rows_, size_.target_length),
            .caps = advance_.caps,
            .requirements = steer_.requirements,
            .terms = size_.terms,
            .end_word = advance_.end_word,
            .min_length = options.min_length,
            .ngram = options.no_repeat_ngram,
            .top_k = options.top_k,
            .top_p = options.top_p};
  if (size_.terms == 0) return;
  steer_.banks = arena_.take(DType::kI32, rows_, top_.words.cols);
  share_ = {.sentences = size_.slots,
            .candidate_log_probs = top_.log_probs,
            .banks = steer_.banks,
            .log_probs = advance_.log_probs,
            .scores = advance_.scores,
            .lengths = advance_.lengths,
            .finished = advance_.finished,
            .length_penalty = options.length_penalty};
}

void Search::lay_out_order() {
  new_beams_ = arena_.take(DType::kI32, 1, beams_.cols);
  beam_sources_ = arena_.take(DType::kI32, 1, beams_.cols);
  state_sources_ = arena_.take(DType::kI32, 1, rows_);
  memory_sources_ = arena_.take(DType::kI32, 1, std::int64_t{size_.source_length} * size_.slots);
  order_ = run_of(new_beams_, memory_sources_);
}

void Search::lay_out_values(const Model& model, DType work) {
  const ModelParts& parts = model.parts();
  std::vector<Tensor>& values = values_.emplace_back(parts.values.size());
  for (const ValueId id : model.live_values(parts.first_decoder_block)) {
    if (!is_memory(model, id)) continue;
    values[id] = parts.values[id].take(arena_, {size_.slots, size_.source_length}, work);
  }
  for (const Carry& carry : parts.carries) {
    values[carry.first] = parts.values[carry.first].take(arena_, {rows_}, work);
  }
}

// A sentence starts with one open hypothesis. An idle slot has none.
void Search::order_beams(int slot, const SlotRequest& request, std::byte* host) const {
  const auto values = mirrored(order_, new_beams_, host);
  const auto sources = mirrored(order_, beam_sources_, host);
  const auto set = [&](const Tensor& part, int index, auto value) {
    const std::ptrdiff_t place = place_in(beams_, part) + index;
    values[place] = std::bit_cast<std::int32_t>(value);
    sources[place] = static_cast<std::int32_t>(place);
  };
  for (int row = slot * beam_; row < (slot + 1) * beam_; ++row) {
    const bool open = row == slot * beam_ && !request.words.empty();
    set(advance_.log_probs, row, open ? 0 : -INFINITY);
    set(advance_.scores, row, open ? 0 : -INFINITY);
    set(advance_.finished, row, open ? 0 : 1);
    set(advance_.lengths, row, 0);
    set(advance_.words, row, members_.front().model->config().start_word);
  }
  set(advance_.caps, slot, request.cap);
  set(advance_.source_lengths, slot, static_cast<std::int32_t>(request.words.size()));
  set(streams_, slot, request.stream);
  if (size_.requirements == 0) return;
  std::vector<std::int32_t> row;
  if (request.requirements != nullptr) row = request.requirements->row();
  row.resize(size_.requirements);
  for (int i = 0; i < size_.requirements; ++i) {
    set(steer_.requirements, slot * size_.requirements + i, row[i]);
  }
}

void Search::order_memory(int slot, int words, int sentence, int sentences, std::byte* host) const {
  const auto memory = mirrored(order_, memory_sources_, host);
  for (int s = 0; s < words; ++s) {
    memory[std::int64_t{s} * size_.slots + slot] = s * sentences + sentence;
  }
}

void Search::order(std::span<const Arrival> arrivals, const BatchShape& encoded, bool afresh,
                   std::byte* host) {
  const std::int64_t memory_rows = std::int64_t{encoded.source_length} * size_.slots;
  const Tensor used = run_of(order_, memory_sources_.slice_cols(0, memory_rows));
  std::ranges::fill(mirrored(order_, used, host), -1);
  const auto states = mirrored(order_, state_sources_, host);
  if (afresh) {
    for (int slot = 0; slot < size_.slots; ++slot) order_beams(slot, {}, host);
    std::ranges::fill(states, 0);  // Idle slots compute too, so they need numbers.
  }
  for (const auto& [slot, sentence, request] : arrivals) {
    order_beams(slot, request, host);
    std::fill_n(&states[std::int64_t{slot} * beam_], beam_, sentence);
    order_memory(slot, static_cast<int>(request.words.size()), sentence, encoded.sentences, host);
  }
  stream_.copy_bytes(host, used.data, used.bytes());
}

void Search::admit(const Encoded& encoded) {
  move_in(new_beams_, encoded, {}, {});
}

std::array<Tensor, 9> Search::parts_of_beams() const {
  return {advance_.log_probs,      advance_.scores, advance_.finished,
          advance_.lengths,        advance_.words,  advance_.caps,
          advance_.source_lengths, streams_,        steer_.requirements};
}

void Search::take_over(const Search& wider, std::span<const Transfer> transfers, std::byte* host) {
  std::ranges::fill(mirrored(order_, order_, host), -1);
  const auto beams = mirrored(order_, beam_sources_, host);
  const auto states = mirrored(order_, state_sources_, host);
  const auto parts = parts_of_beams();
  const auto wider_parts = wider.parts_of_beams();
  for (int slot = 0; slot < size_.slots; ++slot) {
    const int from = transfers[slot].slot;
    const auto number = [&](std::int32_t* sources, const Tensor& part, auto start) {
      const std::int64_t share = part.size() / size_.slots;
      std::iota(sources + slot * share, sources + (slot + 1) * share, start + from * share);
    };
    for (std::size_t p = 0; p < parts.size(); ++p) {
      if (!parts[p]) continue;
      number(&beams[place_in(beams_, parts[p])], parts[p], place_in(wider.beams_, wider_parts[p]));
    }
    number(states.data(), state_sources_, 0);
    order_memory(slot, transfers[slot].words, from, wider.size_.slots, host);
  }
  stream_.copy_bytes(host, order_.data, order_.bytes());
  move_in(wider.beams_, {{wider.size_.slots, size_.source_length}, wider.values_}, wider.coverage_,
          wider.history_);
}

void Search::move_in(const Tensor& beams, const Encoded& encoded, const Tensor& coverage,
                     const Tensor& history) {
  std::vector<op::Any> copies;
  const auto copy = [&](const Tensor& from, const Tensor& to, const Tensor& rows) {
    copies.emplace_back(op::Copy{.from = from, .to = to, .rows = rows, .sparse = true});
  };
  const auto copy_state = [&](const Tensor& from, const Tensor& to) {
    const Tensor zeros = Tensor::dense(zeros_.data, to.type, 1, to.cols);
    copy(from ? from : zeros.repeat_row(encoded.shape.sentences), to, state_sources_);
  };
  const std::int64_t memory_rows = std::int64_t{encoded.shape.source_length} * size_.slots;
  copy(as_column(beams), as_column(beams_), beam_sources_);
  if (coverage_) copy_state(coverage, coverage_);
  if (history_) copy_state(history, history_);
  for (std::size_t m = 0; m < members_.size(); ++m) {
    for (ValueId id = 0; id < std::ssize(values_[m]); ++id) {
      const Tensor& to = values_[m][id];
      if (!to) continue;
      if (is_memory(*members_[m].model, id)) {
        copy(encoded.values[m][id], to.slice_rows(0, memory_rows),
             memory_sources_.slice_cols(0, memory_rows));
      } else {
        copy_state(encoded.values[m][id], to);
      }
    }
  }
  stream_.run(op::Zero{zeros_});
  stream_.run_together(copies);
}

void Search::advance() {
  stream_.run(op::Zero{advance_.positions});
  for (int i = 0; i < size_.steps; ++i) step();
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

void Search::choose_words() {
  if (!history_) return stream_.run(top_);
  stream_.run(op::Copy{.from = history_, .to = steer_.history});
  steer_.top = top_;
  stream_.run(steer_);
  if (size_.terms > 0) stream_.run(share_);
}

void Search::step() {
  Arena rest = arena_;  // Every step uses the same room.
  std::vector<Frame> frames;
  for (std::size_t m = 0; m < members_.size(); ++m) {
    const auto& [model, parameters, runner] = members_[m];
    Frame& frame = frames.emplace_back(model->make_frame(batch_, rest, false, nullptr));
    frame.values = values_[m];
    runner->forward({model->parts().first_decoder_block, model->block_count()}, *parameters, frame);
  }
  top_.logits = predict(frames, rest);
  step_end_ = rest.used();

  choose_words();
  if (coverage_) {
    const Tensor& attention = frames.front().values[members_.front().model->parts().alignment];
    stream_.run(op::Copy{.from = attention, .to = advance_.coverage, .addend = coverage_});
  }
  stream_.run(advance_);
  std::vector<op::Any> copies;
  const auto follow_parents = [&](const Tensor& from, const Tensor& to) {
    copies.emplace_back(op::Copy{.from = from, .to = to, .rows = advance_.parents});
  };
  for (std::size_t m = 0; m < members_.size(); ++m) {
    for (const Carry& carry : members_[m].model->parts().carries) {
      follow_parents(frames[m].values[carry.last], values_[m][carry.first]);
    }
  }
  if (coverage_) follow_parents(advance_.coverage, coverage_);
  if (history_) follow_parents(steer_.history, history_);
  stream_.run_together(copies);
}

void Search::ask_for_report(std::byte* host) {
  stream_.copy_bytes(report_.data, host, report_.bytes());
}

Progress Search::progress(int slot, std::byte* host) const {
  const int first = slot * beam_;
  const auto history = [&](Tensor tensor) {
    tensor.data = mirrored(report_, tensor, host).data();
    return tensor.slice_cols(first, beam_);
  };
  return {.log_probs = mirrored<float>(report_, advance_.log_probs, host).subspan(first, beam_),
          .scores = mirrored<float>(report_, advance_.scores, host).subspan(first, beam_),
          .finished = mirrored(report_, advance_.finished, host).subspan(first, beam_),
          .words = history(advance_.word_history),
          .parents = history(advance_.parent_history),
          .first_row = first};
}

}  // namespace baton::decode
