#include <cmath>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

/// One sentence's rows of a sequence `[time, batch, cols]`.
class Track {
 public:
  Track(const Tensor& sequence, std::int64_t batch, std::int64_t sentence)
      : first_(row_of(sequence, sentence)), stride_(batch * sequence.stride) {}

  float* operator[](std::int64_t position) const { return first_ + position * stride_; }

 private:
  float* first_;
  std::int64_t stride_;
};

/// One sentence's part of the memory.
struct Source {
  Source(const op::Memory& memory, std::int64_t sentence)
      : keys(memory.keys, memory.batch(), sentence),
        values(memory.values, memory.batch(), sentence),
        weights(memory.score_weights.as<float>()),
        length(std::min<std::int64_t>(ints_of(memory.lengths)[sentence], memory.length())),
        units(memory.keys.cols),
        width(memory.values.cols) {}

  Track keys;
  Track values;
  const float* weights;
  std::int64_t length;
  std::int64_t units;
  std::int64_t width;
};

std::int64_t cost_of_query(const op::Memory& memory) {
  return memory.length() * (memory.keys.cols * (memory.additive ? 8 : 1) + memory.values.cols);
}

/// to += the sum over i < count of factor(i) rows[i].
template <typename Factor>
void add_weighted(float* to, std::int64_t cols, const Track& rows, std::int64_t count,
                  const Factor& factor) {
  add_terms(to, cols, count, [&](std::int64_t i) {
    return [row = rows[i], by = factor(i)](std::int64_t j) { return by * row[j]; };
  });
}

float score(const Source& source, bool additive, const float* key, const float* query) {
  const float* w = source.weights;
  if (additive) {
    return sum_of(source.units,
                  [=](std::int64_t j) { return w[j] * fast_tanh(key[j] + query[j]); });
  }
  return sum_of(source.units, [=](std::int64_t j) { return w[j] * key[j] * query[j]; });
}

BATON_VECTORISED void attend_row(const op::Attend& attend, std::int64_t row) {
  const Source source(attend.memory, row / (attend.query.rows / attend.memory.batch()));
  const float* query = row_of(attend.query, row);
  float* alignment = row_of(attend.alignment, row);
  for (std::int64_t s = 0; s < source.length; ++s) {
    alignment[s] = score(source, attend.memory.additive, source.keys[s], query);
  }
  const float sum = exponentiate(alignment, source.length, max_of(alignment, source.length));
  scale(alignment, source.length, 1 / sum);
  std::fill(alignment + source.length, alignment + attend.alignment.cols, 0.0F);

  float* context = row_of(attend.context, row);
  combine(context, source.width, row_of(attend.addend, row));
  add_weighted(context, source.width, source.values, source.length,
               [=](std::int64_t s) { return alignment[s]; });
  if (attend.dropped) {
    combine(row_of(attend.dropped, row), source.width, nullptr, context, attend.dropout.row(row));
  }
}

void add_query_gradient(const Source& source, bool additive, const float* query,
                        const float* d_scores, float* d_query) {
  const float* w = source.weights;
  if (additive) {
    add_terms(d_query, source.units, source.length, [&](std::int64_t s) {
      return [w, query, key = source.keys[s], d_score = d_scores[s]](std::int64_t j) {
        const float squashed = fast_tanh(key[j] + query[j]);
        return d_score * w[j] * (1 - squashed * squashed);
      };
    });
  } else {
    add_terms(d_query, source.units, source.length, [&](std::int64_t s) {
      return [w, key = source.keys[s], d_score = d_scores[s]](std::int64_t j) {
        return d_score * w[j] * key[j];
      };
    });
  }
}

BATON_VECTORISED void attend_row_backward(const op::AttendBackward& backward, std::int64_t row) {
  const Source source(backward.memory, row);
  float* d_context = row_of(backward.d_context, row);
  combine(d_context, source.width, d_context, row_of(backward.d_dropped, row),
          backward.dropout.row(row));

  const float* alignment = row_of(backward.alignment, row);
  float* d_scores = row_of(backward.d_scores, row);
  float mean = 0;
  for (std::int64_t s = 0; s < source.length; ++s) {
    const float* value = source.values[s];
    d_scores[s] = sum_of(source.width, [=](std::int64_t j) { return d_context[j] * value[j]; });
    mean += alignment[s] * d_scores[s];
  }
  for (std::int64_t s = 0; s < source.length; ++s) {
    d_scores[s] = alignment[s] * (d_scores[s] - mean);
  }
  std::fill(d_scores + source.length, d_scores + backward.d_scores.cols, 0.0F);

  float* d_query = row_of(backward.d_query, row);
  combine(d_query, source.units, row_of(backward.addend, row));
  add_query_gradient(source, backward.memory.additive, row_of(backward.query, row), d_scores,
                     d_query);
}

/// What the T queries of one sentence sent back.
struct Queries {
  Track queries;
  Track d_scores;
  std::int64_t count;
};

/// Both of these fill `d_key`, which starts at zero, and add to `d_weights`.
void additive_key_gradient(const Source& source, const Queries& asked, std::int64_t s, float* d_key,
                           float* d_weights) {
  const float* key = source.keys[s];
  for (std::int64_t t = 0; t < asked.count; ++t) {
    const float d_score = asked.d_scores[t][s];
    if (d_score == 0) continue;  // As at every position of the target's padding.
    const float* query = asked.queries[t];
#pragma omp simd
    for (std::int64_t j = 0; j < source.units; ++j) {
      const float squashed = fast_tanh(key[j] + query[j]);
      d_key[j] += d_score * source.weights[j] * (1 - squashed * squashed);
      d_weights[j] += d_score * squashed;
    }
  }
}

void product_key_gradient(const Source& source, const Queries& asked, std::int64_t s, float* d_key,
                          float* d_weights) {
  const float* key = source.keys[s];
  add_weighted(d_key, source.units, asked.queries, asked.count,
               [&](std::int64_t t) { return asked.d_scores[t][s]; });
#pragma omp simd
  for (std::int64_t j = 0; j < source.units; ++j) {
    d_weights[j] += d_key[j] * key[j];
    d_key[j] *= source.weights[j];
  }
}

BATON_VECTORISED void sentence_backward(const op::MemoryBackward& backward, std::int64_t sentence) {
  const Source source(backward.memory, sentence);
  const std::int64_t batch = backward.memory.batch();
  const auto track = [&](const Tensor& sequence) { return Track(sequence, batch, sentence); };
  const Queries asked{track(backward.queries), track(backward.d_scores),
                      backward.queries.rows / batch};
  const Track alignments = track(backward.alignments);
  float* d_weights = row_of(backward.d_score_weights, sentence);
  std::fill_n(d_weights, source.units, 0.0F);
  for (std::int64_t s = 0; s < backward.memory.length(); ++s) {
    float* d_key = track(backward.d_keys)[s];
    float* d_value = track(backward.d_values)[s];
    std::fill_n(d_key, source.units, 0.0F);
    std::fill_n(d_value, source.width, 0.0F);
    if (s >= source.length) continue;
    add_weighted(d_value, source.width, track(backward.d_contexts), asked.count,
                 [&](std::int64_t t) { return alignments[t][s]; });
    if (backward.memory.additive) {
      additive_key_gradient(source, asked, s, d_key, d_weights);
    } else {
      product_key_gradient(source, asked, s, d_key, d_weights);
    }
  }
}

/// The factors of w = gain direction / norm, with 1 for what is absent.
struct ScoreFactors {
  ScoreFactors(const Tensor& direction, const Tensor& gain_tensor)
      : values(direction.as<float>()), gain(gain_tensor ? *gain_tensor.as<float>() : 1) {
    if (!direction || !gain_tensor) return;
    norm = std::sqrt(sum_of(direction.cols, [&](std::int64_t j) { return values[j] * values[j]; }));
  }

  float unit(std::int64_t j) const { return values != nullptr ? values[j] / norm : 1; }

  const float* values;
  float gain;
  float norm = 1;
};

}  // namespace

void run(const op::Attend& attend) {
  parallel_for(attend.query.rows, cost_of_query(attend.memory),
               [&](std::int64_t row) { attend_row(attend, row); });
}

void run(const op::AttendBackward& backward) {
  parallel_for(backward.query.rows, cost_of_query(backward.memory),
               [&](std::int64_t row) { attend_row_backward(backward, row); });
}

void run(const op::MemoryBackward& backward) {
  const std::int64_t batch = backward.memory.batch();
  parallel_for(batch, backward.queries.rows / batch * cost_of_query(backward.memory),
               [&](std::int64_t sentence) { sentence_backward(backward, sentence); });
}

void run(const op::MeanOfHeads& heads) {
  const std::int64_t length = heads.mean.cols;
  const std::int64_t count = heads.alignments.cols / length;
  for (std::int64_t row = 0; row < heads.mean.rows; ++row) {
    const float* all = row_of(heads.alignments, row);
    float* mean = row_of(heads.mean, row);
    for (std::int64_t head = 0; head < count; ++head) {
      combine(mean, length, head > 0 ? mean : nullptr, all + head * length);
    }
    scale(mean, length, 1 / static_cast<float>(count));
  }
}

void run(const op::ScoreWeights& score) {
  const ScoreFactors factors(score.direction, score.gain);
  for (std::int64_t j = 0; j < score.weights.cols; ++j) {
    score.weights.as<float>()[j] = factors.gain * factors.unit(j);
  }
}

void run(const op::ScoreWeightsBackward& backward) {
  const ScoreFactors factors(backward.direction, backward.gain);
  const std::int64_t units = backward.d_weights.cols;
  const float* d_weights = backward.d_weights.as<float>();
  const auto put = [&](float& to, float value) { to = backward.accumulate ? to + value : value; };
  const float along = sum_of(units, [&](std::int64_t j) { return d_weights[j] * factors.unit(j); });
  if (backward.gain) put(*backward.d_gain.as<float>(), along);
  if (!backward.direction) return;
  for (std::int64_t j = 0; j < units; ++j) {
    // A normalised direction has no gradient along itself.
    const float across = backward.gain ? d_weights[j] - along * factors.unit(j) : d_weights[j];
    put(backward.d_direction.as<float>()[j], factors.gain / factors.norm * across);
  }
}

}  // namespace baton::cpu
