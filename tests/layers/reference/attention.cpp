#include <algorithm>
#include <cmath>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {
namespace {

/// One unit's share of a score before its weight, and the derivatives of that.
struct Term {
  double value;
  double by_key;
  double by_query;
};

Term term(const op::Memory& memory, double key, double query) {
  if (!memory.additive) return {key * query, query, key};
  const double value = std::tanh(key + query);
  return {value, 1 - value * value, 1 - value * value};
}

/// The length of the direction if it is to be normalised, or else 1.
double norm_of(const Tensor& direction, const Tensor& gain) {
  if (!direction || !gain) return 1;
  double squares = 0;
  for (const double value : Matrix(direction).values) squares += value * value;
  return std::sqrt(squares);
}

double factor(const Tensor& optional, std::int64_t col) {
  return optional ? get(optional, 0, col) : 1;
}

}  // namespace

void run(const op::Attend& attend) {
  const op::Memory& memory = attend.memory;
  const std::int64_t batch = memory.batch();
  for (std::int64_t r = 0; r < attend.query.rows; ++r) {
    const std::int64_t b = r / (attend.query.rows / batch);
    const std::int64_t length = get_int(memory.lengths, b);
    std::vector<double> scores(length);
    for (std::int64_t s = 0; s < length; ++s) {
      for (std::int64_t u = 0; u < memory.keys.cols; ++u) {
        scores[s] +=
            get(memory.score_weights, 0, u) *
            term(memory, get(memory.keys, s * batch + b, u), get(attend.query, r, u)).value;
      }
    }
    const double peak = length > 0 ? *std::max_element(scores.begin(), scores.end()) : 0;
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - peak);
    for (std::int64_t s = 0; s < memory.length(); ++s) {
      set(attend.alignment, r, s, s < length ? scores[s] / sum : 0);
    }
    for (std::int64_t w = 0; w < memory.values.cols; ++w) {
      double context = get(attend.addend, r, w);
      for (std::int64_t s = 0; s < length; ++s) {
        context += scores[s] / sum * get(memory.values, s * batch + b, w);
      }
      set(attend.context, r, w, context);
      set(attend.dropped, r, w, context * mask(attend.dropout, r, w));
    }
  }
}

void run(const op::AttendBackward& backward) {
  const op::Memory& memory = backward.memory;
  const std::int64_t batch = memory.batch();
  for (std::int64_t b = 0; b < batch; ++b) {
    const std::int64_t length = get_int(memory.lengths, b);
    std::vector<double> d_alignment(length);
    for (std::int64_t w = 0; w < memory.values.cols; ++w) {
      put(backward.d_context, b, w, get(backward.d_dropped, b, w) * mask(backward.dropout, b, w),
          true);
      for (std::int64_t s = 0; s < length; ++s) {
        d_alignment[s] += get(backward.d_context, b, w) * get(memory.values, s * batch + b, w);
      }
    }
    double mean = 0;
    for (std::int64_t s = 0; s < length; ++s)
      mean += get(backward.alignment, b, s) * d_alignment[s];
    for (std::int64_t s = 0; s < memory.length(); ++s) {
      set(backward.d_scores, b, s,
          s < length ? get(backward.alignment, b, s) * (d_alignment[s] - mean) : 0);
    }
    for (std::int64_t u = 0; u < memory.keys.cols; ++u) {
      double d_query = get(backward.addend, b, u);
      for (std::int64_t s = 0; s < length; ++s) {
        const Term share =
            term(memory, get(memory.keys, s * batch + b, u), get(backward.query, b, u));
        d_query += get(backward.d_scores, b, s) * get(memory.score_weights, 0, u) * share.by_query;
      }
      set(backward.d_query, b, u, d_query);
    }
  }
}

void run(const op::MemoryBackward& backward) {
  const op::Memory& memory = backward.memory;
  const std::int64_t batch = memory.batch();
  Matrix d_keys(memory.keys.rows, memory.keys.cols);
  Matrix d_values(memory.values.rows, memory.values.cols);
  Matrix d_weights(batch, memory.keys.cols);
  for (std::int64_t r = 0; r < backward.queries.rows; ++r) {
    const std::int64_t b = r % batch;
    for (std::int64_t s = 0; s < get_int(memory.lengths, b); ++s) {
      const std::int64_t row = s * batch + b;
      const double d_score = get(backward.d_scores, r, s);
      const double alignment = get(backward.alignments, r, s);
      for (std::int64_t u = 0; u < d_keys.cols; ++u) {
        const Term share = term(memory, get(memory.keys, row, u), get(backward.queries, r, u));
        d_keys(row, u) += d_score * get(memory.score_weights, 0, u) * share.by_key;
        d_weights(b, u) += d_score * share.value;
      }
      for (std::int64_t w = 0; w < d_values.cols; ++w) {
        d_values(row, w) += alignment * get(backward.d_contexts, r, w);
      }
    }
  }
  d_keys.store(backward.d_keys);
  d_values.store(backward.d_values);
  d_weights.store(backward.d_score_weights);
}

void run(const op::MeanOfHeads& heads) {
  Matrix mean(heads.mean.rows, heads.mean.cols);
  const double share = 1.0 * mean.cols / heads.alignments.cols;
  for (std::int64_t r = 0; r < mean.rows; ++r) {
    for (std::int64_t c = 0; c < heads.alignments.cols; ++c) {
      mean(r, c % mean.cols) += share * get(heads.alignments, r, c);
    }
  }
  mean.store(heads.mean);
}

void run(const op::ScoreWeights& score) {
  const double norm = norm_of(score.direction, score.gain);
  for (std::int64_t u = 0; u < score.weights.cols; ++u) {
    set(score.weights, 0, u, factor(score.gain, 0) * factor(score.direction, u) / norm);
  }
}

void run(const op::ScoreWeightsBackward& backward) {
  const double norm = norm_of(backward.direction, backward.gain);
  const double gain = factor(backward.gain, 0);
  double dot = 0;
  for (std::int64_t u = 0; u < backward.d_weights.cols; ++u) {
    dot += get(backward.d_weights, 0, u) * factor(backward.direction, u);
  }
  put(backward.d_gain, 0, 0, dot / norm, backward.accumulate);
  for (std::int64_t u = 0; u < backward.d_weights.cols; ++u) {
    double d_direction = gain * get(backward.d_weights, 0, u) / norm;
    if (backward.gain)
      d_direction -= gain * dot * get(backward.direction, 0, u) / std::pow(norm, 3);
    put(backward.d_direction, 0, u, d_direction, backward.accumulate);
  }
}

}  // namespace baton::reference
