#pragma once

#include <cmath>
#include <cstdint>

#include "layers/backend/ops.h"
#include "layers/backend/random.h"

// The rules of op::SteerWords and op::ShareBeams, which the CPU and the GPU kernels both follow.

namespace baton::steering {

inline constexpr int kNoWord = -1;

template <typename T>
BATON_SHARED T& element(const Tensor& tensor, std::int64_t row, std::int64_t col) {
  return static_cast<T*>(tensor.data)[row * tensor.stride + col];
}

/// A hypothesis, perhaps with one more word.
struct Words {
  const int* written = nullptr;
  int length = 0;
  int next = kNoWord;

  BATON_SHARED int size() const { return length + (next != kNoWord ? 1 : 0); }
  BATON_SHARED int operator[](int i) const { return i < length ? written[i] : next; }
  /// Whether the `count` words that end before `end` are the first of `phrase`.
  BATON_SHARED bool match(int end, const int* phrase, int count) const {
    for (int i = 0; i < count; ++i) {
      if ((*this)[end - count + i] != phrase[i]) return false;
    }
    return true;
  }
  /// All of `count` if the phrase is anywhere, and else how much of its start is at the end.
  BATON_SHARED int progress(const int* phrase, int count) const {
    for (int end = count; end <= size(); ++end) {
      if (match(end, phrase, count)) return count;
    }
    int start = count - 1 < size() ? count - 1 : size();
    while (!match(size(), phrase, start)) --start;
    return start;
  }
};

/// How a hypothesis stands with its terms.
struct Standing {
  int met = 0;         ///< Words of the terms that it holds.
  int unmet = 0;       ///< Words of the others.
  int started = 0;     ///< The longest start of one of those that ends it.
  int next = kNoWord;  ///< The word that would carry that one on.
};

/// One row of op::SteerWords.
class Row {
 public:
  BATON_SHARED Row(const op::SteerWords& op, int row) : op_(op), row_(row) {
    const std::int64_t sentence = row / (op.lengths.cols / op.caps.cols);
    words_ = {&element<int>(op.history, row, 0), element<int>(op.lengths, 0, row)};
    cap_ = element<int>(op.caps, 0, sentence);
    if (op.requirements.data == nullptr) return;
    const int* const first = &element<int>(op.requirements, sentence, 0);
    prefix_length_ = first[0];
    prefix_ = first + 1;
    end_ = first + op.requirements.cols;
  }

  /// Comes before all else.
  BATON_SHARED void record_last_word() const {
    if (words_.length == 0) return;
    element<int>(op_.history, row_, words_.length - 1) = element<int>(op_.last_words, 0, row_);
  }

  BATON_SHARED int length() const { return words_.length; }

  /// The only candidate, or kNoWord.
  BATON_SHARED int forced_word() const {
    if (words_.length < prefix_length_) return prefix_[words_.length];
    const Standing now = standing(words_);
    return cap_ <= words_.length + now.unmet + 1 ? now.next : kNoWord;
  }

  BATON_SHARED bool may_end() const {
    return words_.length >= op_.min_length && standing(words_).unmet == 0;
  }

  /// The word at `position` if writing it again would repeat an n-gram, and else kNoWord.
  BATON_SHARED int repeat_at(int position) const {
    const int context = op_.ngram - 1;
    if (context < 0 || position < context) return kNoWord;
    const int* const last = words_.written + words_.length - context;
    return words_.match(position, last, context) ? words_[position] : kNoWord;
  }

  /// kNoWord if the term is met, or the sentence has fewer.
  BATON_SHARED int next_word_of(int index) const {
    for (const int* term = first_term(); is_term(term); term += 1 + *term) {
      if (index-- > 0) continue;
      const int done = words_.progress(term + 1, *term);
      return done < *term ? term[1 + done] : kNoWord;
    }
    return kNoWord;
  }

  BATON_SHARED int bank_with(int word) const {
    const Standing then = standing({words_.written, words_.length, word});
    return then.met + then.started;
  }

  BATON_SHARED void offer(int col, int word, float log_prob) const {
    element<int>(op_.top.words, row_, col) = word;
    element<float>(op_.top.log_probs, row_, col) = log_prob;
  }
  BATON_SHARED void offer_nothing(int col) const { offer(col, 0, -INFINITY); }

  /// Withdraws each word of a term that an earlier column offers.
  BATON_SHARED void withdraw_duplicates() const {
    const int cols = static_cast<int>(op_.top.words.cols);
    const int* const words = &element<int>(op_.top.words, row_, 0);
    const float* const log_probs = &element<float>(op_.top.log_probs, row_, 0);
    for (int col = cols - op_.terms; col < cols; ++col) {
      for (int earlier = 0; earlier < col; ++earlier) {
        if (words[earlier] == words[col] && log_probs[earlier] > -INFINITY) offer_nothing(col);
      }
    }
  }

  BATON_SHARED void write_bank(int col) const {
    element<int>(op_.banks, row_, col) = bank_with(element<int>(op_.top.words, row_, col));
  }

  /// What a word is ranked by.
  BATON_SHARED float rank_of(float logit, int word) const {
    const op::TopWords& top = op_.top;
    if (top.temperature == 0) return logit;
    const std::uint64_t key =
        random::derive(random::derive(top.key, element<int>(top.streams, 0, row_)),
                       element<int>(top.positions, 0, row_));
    return logit / top.temperature + random::gumbel(key, word);
  }

 private:
  BATON_SHARED const int* first_term() const { return prefix_ + prefix_length_; }
  BATON_SHARED bool is_term(const int* term) const { return term<end_&& * term> 0; }

  BATON_SHARED Standing standing(const Words& words) const {
    Standing all;
    for (const int* term = first_term(); is_term(term); term += 1 + *term) {
      const int done = words.progress(term + 1, *term);
      (done == *term ? all.met : all.unmet) += *term;
      if (done == *term || (all.next != kNoWord && done <= all.started)) continue;
      all.started = done;
      all.next = term[1 + done];
    }
    return all;
  }

  const op::SteerWords& op_;
  int row_;
  Words words_;
  int cap_ = 0;
  int prefix_length_ = 0;
  const int* prefix_ = nullptr;
  const int* end_ = nullptr;
};

/// One offer of op::ShareBeams, by its place among those of its sentence.
class Offer {
 public:
  static constexpr int kFinishedBank = op::ShareBeams::kMaxBank + 1;

  BATON_SHARED Offer(const op::ShareBeams& op, int sentence, int index)
      : op_(op),
        row_(sentence * (op.banks.rows / op.sentences) + index / op.banks.cols),
        col_(index % op.banks.cols),
        finished_(element<int>(op.finished, 0, row_) != 0) {}

  BATON_SHARED bool kept() const { return element<int>(op_.banks, row_, col_) < 0; }
  BATON_SHARED int bank() const {
    return finished_ ? kFinishedBank : element<int>(op_.banks, row_, col_);
  }
  /// A finished hypothesis offers itself in its first column, and nothing in the others.
  BATON_SHARED float score() const {
    if (finished_) return col_ == 0 ? element<float>(op_.scores, 0, row_) : -INFINITY;
    const auto positions = static_cast<float>(5 + element<int>(op_.lengths, 0, row_) + 1);
    return (element<float>(op_.log_probs, 0, row_) +
            element<float>(op_.candidate_log_probs, row_, col_)) /
           powf(positions / 6, op_.length_penalty);
  }

  BATON_SHARED void keep() const { element<int>(op_.banks, row_, col_) = -1; }
  BATON_SHARED void drop_unless_kept() const {
    if (kept()) return;
    element<float>(op_.candidate_log_probs, row_, col_) = -INFINITY;
    if (!finished_ || col_ > 0) return;
    element<float>(op_.scores, 0, row_) = -INFINITY;
    element<float>(op_.log_probs, 0, row_) = -INFINITY;
  }

 private:
  const op::ShareBeams& op_;
  std::int64_t row_;
  std::int64_t col_;
  bool finished_;
};

}  // namespace baton::steering
