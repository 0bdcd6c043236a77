#include "layers/model/batch_packer.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "layers/model/length_classes.h"

namespace baton {
namespace {

// With few shapes, these are the steps in which sentences and softmax rows grow.
constexpr int kSentenceMultiple = 8;
constexpr int kTokenMultiple = 256;

/// The elements of an int vector in host memory.
std::span<std::int32_t> ints(const Tensor& tensor) {
  return {tensor.as<std::int32_t>(), static_cast<std::size_t>(tensor.cols)};
}

void fill(std::initializer_list<Tensor> tensors, std::int32_t value) {
  for (const Tensor& tensor : tensors) std::ranges::fill(ints(tensor), value);
}

[[noreturn]] void refuse_word(std::int32_t word, std::int64_t words) {
  throw std::invalid_argument(fmt::format("word {} lies outside a vocabulary of {}", word, words));
}

void write_source(std::span<const std::int32_t> words, int sentence, const BatchView& view) {
  const int batch = view.shape.sentences;
  const int length = static_cast<int>(words.size());
  ints(view.source_lengths)[sentence] = length;
  if (length == 0) return;
  for (int t = 0; t < length; ++t) {
    ints(view.source.words)[t * batch + sentence] = words[t];
    ints(view.reversed_rows)[t * batch + sentence] = (length - 1 - t) * batch + sentence;
  }
  const int last = (length - 1) * batch + sentence;
  ints(view.last_rows)[sentence] = last;
  ints(view.ending_here)[last] = sentence;
}

/// Writes the sentence's labels from `token` on, and moves `token` past them.
void write_target(std::span<const std::int32_t> words, int sentence, const ModelConfig& config,
                  const BatchView& view, int& token) {
  const int length = static_cast<int>(words.size());
  for (int t = 0; t <= length; ++t, ++token) {
    const int row = t * view.shape.sentences + sentence;
    ints(view.target.words)[row] = t == 0 ? config.start_word : words[t - 1];
    ints(view.labels)[token] = t == length ? config.end_word : words[t];
    ints(view.token_rows)[token] = row;
    ints(view.row_tokens)[row] = token;
  }
}

void write_sentences(std::span<const SentencePair> batch, const std::vector<std::int32_t>& members,
                     const ModelConfig& config, const BatchView& view) {
  fill({view.sentences, view.source_lengths}, 0);
  fill({view.source.words, view.reversed_rows, view.last_rows, view.ending_here, view.target.words,
        view.token_rows, view.row_tokens, view.labels},
       -1);
  int token = 0;
  const int passes = view.shape.passes;
  for (int sentence = 0; sentence < passes * std::ssize(members); ++sentence) {
    const std::int32_t place = members[sentence / passes];
    const SentencePair& pair = batch[place];
    ints(view.sentences)[sentence] = place_of_pass(place, sentence % passes);
    write_source(pair.source, sentence, view);
    write_target(pair.target, sentence, config, view, token);
  }
}

void write_slice_lengths(const BatchView& view, int slices) {
  for (int s = 0; s < slices; ++s) {
    const Interval positions = TimeSlice{s, slices}.positions(view.shape.source_length);
    std::ranges::transform(
        ints(view.source_lengths), ints(view.slice_lengths.slice_rows(s, 1)).begin(),
        [&](std::int64_t length) {
          return std::clamp<std::int64_t>(length - positions.begin, 0, positions.size());
        });
  }
}

/// Puts the tokens in the order of their positions, each in the first slice that may take it.
/// That also brings the passes over one token together.
void order_tokens_by_slice(const BatchView& view, int slices) {
  const auto by_token = ints(view.labels);
  const std::vector labels(by_token.begin(), by_token.end());
  fill({view.labels, view.token_rows}, -1);
  std::int64_t next = 0;
  for (int s = 0; s < slices; ++s) {
    const TimeSlice slice{s, slices};
    const Interval positions = slice.positions(view.shape.target_length);
    const std::int64_t batch = view.shape.sentences;
    next = std::max(next, slice.tokens(view.shape).begin);
    for (std::int64_t row = positions.begin * batch; row < positions.end * batch; ++row) {
      std::int32_t& token = ints(view.row_tokens)[row];
      if (token < 0) continue;
      by_token[next] = labels[token];
      ints(view.token_rows)[next] = row;
      token = next++;
    }
  }
}

void write_shard_rows(const SideView& side, std::int64_t vocabulary) {
  const int shards = side.shard_rows.rows;
  for (int s = 0; s < shards; ++s) {
    const Interval own = part_of(vocabulary, s, shards);
    std::ranges::transform(ints(side.kept), ints(side.shard_rows.slice_rows(s, 1)).begin(),
                           [&](std::int32_t word) {
                             return word >= own.begin && word < own.end ? word - own.begin : -1;
                           });
  }
}

}  // namespace

/// The block holds StepInputs, each table's touched rows, and then the micro-batches.
struct BatchPacker::Layout {
  const StepInputs* step = nullptr;
  std::vector<Tensor> table_rows;
  Arena views;  // Where the micro-batches begin, in the order of `own_`.
  std::size_t view_bytes = 0;
};

BatchPacker::BatchPacker(const Model& model, int micro_batches, std::vector<int> own,
                         bool few_shapes, bool pad_lengths, int time_slices)
    : config_(model.config()),
      own_(std::move(own)),
      few_shapes_(few_shapes),
      pad_lengths_(pad_lengths),
      time_slices_(time_slices),
      passes_(model.parts().passes),
      dealt_(micro_batches) {
  for (const Side side : {Side::kSource, Side::kTarget}) {
    const ParameterId id =
        side == Side::kSource ? model.parts().source_table : model.parts().target_table;
    if (tables_.empty() || tables_.back().id != id) {
      const ParameterSpec& spec = model.parameters()[id];
      const bool split = spec.whole_rows > 0;
      const std::int64_t words = split ? spec.whole_rows : spec.rows;
      tables_.push_back({.id = id,
                         .trainable_rows = spec.trainable_rows,
                         .dense_rows = spec.table ? 0 : std::max(spec.padded_rows, words),
                         .shards = split ? model.softmax_shards() : 1,
                         .seen = std::vector<std::uint64_t>(words / 64 + 1),
                         .place = std::vector<std::int32_t>(words, -1)});
      if (!spec.table) std::iota(tables_.back().place.begin(), tables_.back().place.end(), 0);
    }
    tables_.back().sides.push_back(side);
    tables_.back().frozen = model.parameters()[tables_.back().id].frozen;
  }
}

BatchPacker BatchPacker::for_inference(const Model& model, bool few_shapes) {
  BatchPacker packer(model, 1, {0}, few_shapes, true);
  packer.passes_ = 1;
  return packer;
}

BatchShape BatchPacker::largest_shape(const BatchLimits& limits) const {
  const int sentences = ceil_div(limits.sentences, static_cast<int>(dealt_.size()));
  const int positions = limits.target_words + 1;
  return rounded({sentences, limits.source_words, positions, sentences * positions});
}

std::size_t BatchPacker::bytes(const BatchShape& shape) const {
  const Layout layout = lay_out(shape, nullptr);
  return layout.views.used() + own_.size() * layout.view_bytes;
}

BatchShape BatchPacker::pack(std::span<const SentencePair> batch, const StepInputs& step,
                             void* host) {
  const BatchShape shape = deal(batch);
  Layout layout = lay_out(shape, host);
  *static_cast<StepInputs*>(host) = step;
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    find_touched_rows(batch, tables_[t]);
    fill({layout.table_rows[t]}, -1);
    std::ranges::copy(tables_[t].touched, ints(layout.table_rows[t]).begin());
  }
  for (const int micro_batch : own_) {
    const BatchView view = take_view(shape, layout.step, layout.views);
    write_sentences(batch, dealt_.at(micro_batch), config_, view);
    if (time_slices_ > 1) write_slice_lengths(view, time_slices_);
    if (time_slices_ > 1 || passes_ > 1) order_tokens_by_slice(view, time_slices_);
    for (const Side side : {Side::kSource, Side::kTarget}) {
      if (config_.word_dropout > 0) drop_words(side, view);
      group_by_word(view.side(side), table_of(side));
      write_shard_rows(view.side(side), config_.target_vocabulary);
    }
  }
  return shape;
}

std::int64_t BatchPacker::touched_rows(ParameterId table) const {
  const Table& found = tables_[index_of(table)];
  return found.dense_rows > 0 ? found.dense_rows : std::ssize(found.touched);
}

BatchView BatchPacker::view(const BatchShape& shape, void* block, int micro_batch) const {
  const auto found = std::ranges::lower_bound(own_, micro_batch);
  if (found == own_.end() || *found != micro_batch) {
    throw std::out_of_range("this micro-batch is not packed here");
  }
  Layout layout = lay_out(shape, block);
  layout.views.take_bytes((found - own_.begin()) * layout.view_bytes);
  return take_view(shape, layout.step, layout.views);
}

Tensor BatchPacker::table_rows(const BatchShape& shape, void* block, ParameterId table) const {
  return lay_out(shape, block).table_rows[index_of(table)];
}

const BatchPacker::Table& BatchPacker::table_of(Side side) const {
  return side == Side::kSource ? tables_.front() : tables_.back();
}

std::int64_t BatchPacker::capacity(const Table& table, const BatchShape& shape) const {
  if (table.dense_rows > 0) return table.dense_rows;
  std::int64_t positions = 0;
  for (const Side side : table.sides) {
    positions += side == Side::kSource ? shape.source_length : shape.target_length;
  }
  return std::min(table.trainable_rows,
                  positions * (shape.sentences / shape.passes) * std::ssize(dealt_));
}

std::size_t BatchPacker::index_of(ParameterId table) const {
  const auto found = std::ranges::find(tables_, table, &Table::id);
  if (found == tables_.end()) throw std::invalid_argument("this parameter is not a table");
  return found - tables_.begin();
}

/// From the size of one pass.
BatchShape BatchPacker::rounded(BatchShape shape) const {
  for (int* size : {&shape.sentences, &shape.source_length, &shape.target_length, &shape.tokens}) {
    *size = std::max(*size, 1);
  }
  shape.passes = passes_;
  shape.sentences *= passes_;
  shape.tokens *= passes_;
  if (few_shapes_) {
    if (pad_lengths_) {
      shape.source_length = padded_length(shape.source_length);
      shape.target_length = padded_length(shape.target_length);
    }
    shape.sentences = round_up(shape.sentences, kSentenceMultiple);
    shape.tokens =
        std::min(round_up(shape.tokens, kTokenMultiple), shape.sentences * shape.target_length);
  }
  return shape;
}

BatchShape BatchPacker::deal(std::span<const SentencePair> batch) {
  std::vector<std::int32_t> order(batch.size());
  std::iota(order.begin(), order.end(), 0);
  const std::size_t hands = dealt_.size();
  if (hands > 1) {
    // The rectangles are equal anyway, so it is the softmax's rows that have to be evened out.
    std::ranges::stable_sort(order, std::greater<>(),
                             [&](std::int32_t index) { return batch[index].target.size(); });
  }
  for (std::vector<std::int32_t>& hand : dealt_) hand.clear();
  for (std::size_t i = 0; i < order.size(); ++i) {
    const bool forth = i / hands % 2 == 0;
    dealt_[forth ? i % hands : hands - 1 - i % hands].push_back(order[i]);
  }

  BatchShape shape;
  for (const std::vector<std::int32_t>& hand : dealt_) {
    int tokens = 0;
    for (const std::int32_t index : hand) {
      const int positions = static_cast<int>(batch[index].target.size()) + 1;
      tokens += positions;
      shape.target_length = std::max(shape.target_length, positions);
      shape.source_length =
          std::max(shape.source_length, static_cast<int>(batch[index].source.size()));
    }
    shape.sentences = std::max(shape.sentences, static_cast<int>(hand.size()));
    shape.tokens = std::max(shape.tokens, tokens);
  }
  return rounded(shape);
}

/// Through a bitmap, which needs neither a sort nor a branch that depends on the word.
void BatchPacker::find_touched_rows(std::span<const SentencePair> batch, Table& table) const {
  std::ranges::fill(table.seen, 0);
  const std::int64_t words = std::ssize(table.place);
  const auto touch = [words, seen = table.seen.data()](std::int32_t word) {
    if (word < 0 || word >= words) refuse_word(word, words);
    seen[word >> 6] |= std::uint64_t{1} << (word & 63);
  };
  for (const Side side : table.sides) {
    if (side == Side::kTarget) touch(config_.start_word);
    for (const SentencePair& pair : batch) {
      std::ranges::for_each(side == Side::kSource ? pair.source : pair.target, touch);
    }
  }
  if (table.dense_rows > 0) return;

  for (const std::int32_t word : table.touched) table.place[word] = -1;
  table.touched.clear();
  for (int first = 0; first < table.trainable_rows; first += 64) {
    for (std::uint64_t bits = table.seen[first / 64]; bits != 0; bits &= bits - 1) {
      const std::int32_t word = first + std::countr_zero(bits);
      if (word >= table.trainable_rows) break;
      if (word < std::ssize(table.frozen) && table.frozen[word]) continue;
      table.place[word] = static_cast<std::int32_t>(table.touched.size());
      table.touched.push_back(word);
    }
  }
}

void BatchPacker::drop_words(Side side, const BatchView& view) const {
  const Dropout dropout{.rate = config_.word_dropout,
                        .step = view.step,
                        .sentences = view.sentences.as<std::int32_t>(),
                        .batch = view.shape.sentences,
                        .site = word_dropout_site(side)};
  const auto words = ints(view.side(side).words);
  const auto kept = ints(view.side(side).kept);
  const int spared = side == Side::kTarget ? view.shape.sentences : 0;  // The rows of <s>.
  for (int row = 0; row < std::ssize(words); ++row) {
    kept[row] = row >= spared && words[row] >= 0 && dropout.row(row)(0) == 0 ? -1 : words[row];
  }
}

/// A counting sort of the rows by their word's place among the touched ones.
void BatchPacker::group_by_word(const SideView& side, const Table& table) {
  const auto words = ints(side.kept);
  const auto starts = ints(side.starts);
  const auto place = [&](std::int32_t word) { return word < 0 ? -1 : table.place[word]; };
  fill({side.starts, side.order}, 0);
  for (const std::int32_t word : words) {
    if (place(word) >= 0) ++starts[place(word) + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  cursors_.assign(starts.begin(), starts.end());
  for (int row = 0; row < std::ssize(words); ++row) {
    if (const int group = place(words[row]); group >= 0) ints(side.order)[cursors_[group]++] = row;
  }
}

BatchPacker::Layout BatchPacker::lay_out(const BatchShape& shape, void* block) const {
  Arena arena = block != nullptr ? Arena(block, SIZE_MAX) : Arena::measuring();
  const auto* step = static_cast<const StepInputs*>(arena.take_bytes(sizeof(StepInputs)));
  std::vector<Tensor> table_rows;
  table_rows.reserve(tables_.size());
  for (const Table& table : tables_) {
    table_rows.push_back(
        arena.take(DType::kI32, 1, table.dense_rows > 0 ? 0 : capacity(table, shape)));
  }
  Arena one = Arena::measuring();
  take_view(shape, step, one);
  return {step, std::move(table_rows), arena, one.used()};
}

BatchView BatchPacker::take_view(const BatchShape& shape, const StepInputs* step,
                                 Arena& arena) const {
  const auto take = [&](std::int64_t count) { return arena.take(DType::kI32, 1, count); };
  const auto take_for_each = [&](int parts, std::int64_t count) {
    return parts > 1 ? arena.take(DType::kI32, parts, count) : Tensor{};
  };
  const auto take_side = [&](Side side, std::int64_t rows) {
    SideView view{take(rows), take(rows), take(capacity(table_of(side), shape) + 1)};
    view.kept = config_.word_dropout > 0 ? take(rows) : view.words;
    view.shard_rows = take_for_each(table_of(side).shards, rows);
    return view;
  };
  const std::int64_t source_rows = shape.sentences * shape.source_length;
  const std::int64_t target_rows = shape.sentences * shape.target_length;
  return {.shape = shape,
          .step = step,
          .sentences = take(shape.sentences),
          .source = take_side(Side::kSource, source_rows),
          .target = take_side(Side::kTarget, target_rows),
          .source_lengths = take(shape.sentences),
          .reversed_rows = take(source_rows),
          .last_rows = take(shape.sentences),
          .ending_here = take(source_rows),
          .token_rows = take(shape.tokens),
          .row_tokens = take(target_rows),
          .labels = take(shape.tokens),
          .slice_lengths = take_for_each(time_slices_, shape.sentences)};
}

}  // namespace baton
