#include "tests/layers/reference/naive_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string>

namespace baton::reference {
namespace {

using Vector = std::vector<double>;
using Sequence = std::vector<Vector>;

Vector join(Vector left, const Vector& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

/// As long as `left`.
Vector add(Vector left, const Vector& right) {
  for (std::size_t i = 0; i < left.size(); ++i) left[i] += right.at(i);
  return left;
}

double dot(const Vector& a, const Vector& b) {
  if (a.size() != b.size()) throw std::logic_error("a parameter has the wrong width");
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Vector row(const Matrix& matrix, std::int64_t index) {
  const auto first = matrix.values.begin() + index * matrix.cols;
  return {first, first + matrix.cols};
}

Vector times(const Matrix& matrix, const Vector& x) {
  Vector y;
  for (std::int64_t r = 0; r < matrix.rows; ++r) y.push_back(dot(row(matrix, r), x));
  return y;
}

Vector softmax(Vector x) {
  double sum = 0;
  for (double& value : x) sum += value = std::exp(value);
  for (double& value : x) value /= sum;
  return x;
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

/// Part `index` of `count` equal ones.
Vector part(const Vector& whole, int index, int count) {
  const std::int64_t size = std::ssize(whole) / count;
  return {whole.begin() + index * size, whole.begin() + (index + 1) * size};
}

struct State {
  Vector c;
  Vector h;
};

class NaiveModel {
 public:
  NaiveModel(const Model& model, const std::vector<Matrix>& parameters, std::int32_t sentence,
             const StepInputs* step)
      : config_(model.config()), zeros_(config_.units), sentence_(sentence), step_(step) {
    for (std::size_t id = 0; id < parameters.size(); ++id) {
      const std::string& name = model.parameters()[id].name;
      parameters_[name] = &parameters[id];
      // Dropout sites count the layers in the order of their parameters, then the softmax.
      if (name.starts_with("encoder/") || name.starts_with("decoder/")) {
        sites_.emplace(name.substr(0, name.rfind('/')), sites_.size());
      }
    }
  }

  /// The distribution of each target word.
  Sequence predict(const SentencePair& pair) {
    Sequence source;
    for (int s = 0; s < std::ssize(pair.source); ++s) {
      source.push_back(embed(Side::kSource, pair.source[s], s));
    }
    encode(source);
    start_decoder();
    Sequence distributions;
    for (int t = 0; t <= std::ssize(pair.target); ++t) {
      const Vector input =
          embed(Side::kTarget, t == 0 ? config_.start_word : pair.target[t - 1], t);
      const bool gnmt = attends() && config_.architecture != Architecture::kStandard;
      const Vector output = gnmt ? gnmt_step(input, t) : standard_step(input, t);
      const Matrix& weights =
          config_.tie_embeddings ? table(Side::kTarget) : matrix("softmax/weights");
      const Vector kept = dropped(output, config_.output_dropout, sites_.size(), t);
      distributions.push_back(softmax(times(weights, kept)));
    }
    return distributions;
  }

 private:
  bool attends() const { return config_.attention != AttentionType::kNone; }
  const Matrix& matrix(const std::string& name) const { return *parameters_.at(name); }

  const Matrix& table(Side side) const {
    if (config_.share_vocabulary) return matrix("embedding/shared");
    return matrix(side == Side::kSource ? "embedding/source" : "embedding/target");
  }

  Vector dropped(Vector values, float rate, std::uint32_t site, int position) const {
    const Dropout dropout{step_ != nullptr ? rate : 0, step_, &sentence_, 1, site};
    for (int i = 0; i < std::ssize(values); ++i) values[i] *= mask(dropout, position, i);
    return values;
  }

  Vector embed(Side side, std::int32_t word, int position) const {
    const bool lost = (side == Side::kSource || position > 0) &&
                      dropped({1}, config_.word_dropout, word_dropout_site(side), position)[0] == 0;
    return lost ? zeros_ : row(table(side), word);
  }

  void gru(const std::string& name, const Vector& x, Vector h, State& state) const {
    const auto layer = [&](const std::string& which) {
      return add(times(matrix(name + which + "_weights"), join(x, h)),
                 matrix(name + which + "_bias").values);
    };
    const Vector gates = layer("/gate");
    for (int u = 0; u < config_.units; ++u) h[u] *= sigmoid(gates[u]);
    const Vector candidate = layer("/candidate");
    for (int u = 0; u < config_.units; ++u) {
      const double update = sigmoid(gates[config_.units + u]);
      state.h[u] = update * state.h[u] + (1 - update) * std::tanh(candidate[u]);
    }
  }

  Vector normalised(const std::string& name, int index, Vector x) const {
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / x.size();
    for (double& value : x) value -= mean;
    const double deviation = std::sqrt(dot(x, x) / x.size() + 1e-12F);
    const Vector gain = part(matrix(name + "/gain").values, index, 5);
    for (std::size_t u = 0; u < x.size(); ++u) x[u] *= gain[u] / deviation;
    return add(x, part(matrix(name + "/shift").values, index, 5));
  }

  void lstm(const std::string& name, const Vector& x, const Vector& h, State& state) const {
    const bool normed = config_.unit_type == UnitType::kLayerNormLstm;
    const Vector sums = times(matrix(name + "/weights"), join(x, h));
    Sequence gates;
    for (int k = 0; k < 4; ++k) {
      gates.push_back(normed ? normalised(name, k, part(sums, k, 4))
                             : part(add(sums, matrix(name + "/bias").values), k, 4));
    }
    for (int u = 0; u < config_.units; ++u) {
      state.c[u] = sigmoid(gates[1][u] + config_.forget_bias) * state.c[u] +
                   sigmoid(gates[0][u]) * std::tanh(gates[2][u]);
    }
    if (normed) state.c = normalised(name, 4, state.c);
    for (int u = 0; u < config_.units; ++u)
      state.h[u] = sigmoid(gates[3][u]) * std::tanh(state.c[u]);
  }

  Vector cell(const std::string& name, const Vector& input, int position, bool residual,
              State& state) const {
    const std::uint32_t site = sites_.at(name);
    const Vector x = dropped(input, config_.dropout, site, position);
    const Vector h = dropped(state.h, config_.recurrent_dropout, recurrent_dropout_site(site), 0);
    if (config_.unit_type == UnitType::kGru) {
      gru(name, x, h, state);
    } else {
      lstm(name, x, h, state);
    }
    return residual ? add(state.h, input) : state.h;
  }

  /// Appends the layer's final state to `states_`.
  Sequence encoder_layer(const std::string& kind, int layer, Sequence words, bool residual) {
    State& state = states_.emplace_back(State{zeros_, zeros_});
    for (int i = 0; i < std::ssize(words); ++i) {
      const int s = kind == "backward" ? static_cast<int>(words.size()) - 1 - i : i;
      words[s] = cell("encoder/" + kind + std::to_string(layer), words[s], s,
                      config_.residual && residual, state);
    }
    return words;
  }

  /// Two stacks, which meet only at the top unless they are joined.
  Sequence both_ways(const Sequence& source, int depth, int residual_layers) {
    Sequence forward = source;
    Sequence backward = source;
    for (int l = 1; l <= depth; ++l) {
      for (std::size_t s = 0; s < source.size() && l > 1 && config_.join_directions; ++s) {
        const Vector ahead = forward[s];
        forward[s] = join(ahead, backward[s]);
        backward[s] = join(backward[s], ahead);
      }
      forward = encoder_layer("forward", l, forward, l > depth - residual_layers);
      backward = encoder_layer("backward", l, backward, l > depth - residual_layers);
    }
    for (std::size_t s = 0; s < source.size(); ++s) forward[s] = join(forward[s], backward[s]);
    return forward;
  }

  void encode(const Sequence& source) {
    const int depth = config_.encoder_layers;
    if (config_.encoder == EncoderType::kBi) {
      memory_ = both_ways(source, depth / 2, (depth - 1) / 2);
    } else if (config_.encoder == EncoderType::kGnmt) {
      memory_ = both_ways(source, 1, 0);
      states_.erase(states_.begin());
      for (int l = 2; l <= depth; ++l) memory_ = encoder_layer("layer", l, memory_, l >= 3);
    } else {
      memory_ = source;
      for (int l = 1; l <= depth; ++l) memory_ = encoder_layer("layer", l, memory_, l >= 2);
    }
  }

  bool equal_depths() const { return config_.encoder_layers == config_.decoder_layers; }

  void start_decoder() {
    if (!attends()) return;
    if (!equal_depths() || !config_.pass_hidden_state) {
      states_.assign(config_.decoder_layers, {zeros_, zeros_});
    }
    fed_ = config_.architecture == Architecture::kStandard ? zeros_ : Vector(memory_[0].size());
  }

  Vector decoder_layer(int layer, const Vector& input, int t) {
    const int first_residual = config_.encoder == EncoderType::kGnmt && equal_depths() ? 3 : 2;
    return cell("decoder/layer" + std::to_string(layer), input, t,
                config_.residual && layer >= first_residual, states_.at(layer - 1));
  }

  double score(const Vector& query, const Vector& key, int head) const {
    const auto dot = [&](const Vector& a, const Vector& b) {
      const int heads = config_.attention_heads;
      return reference::dot(part(a, head, heads), part(b, head, heads));
    };
    const AttentionType type = config_.attention;
    if (type == AttentionType::kLuong) return dot(query, key);
    if (type == AttentionType::kScaledLuong)
      return matrix("attention/gain")(0, 0) * dot(query, key);
    const bool normed = type == AttentionType::kNormedBahdanau;
    Vector sum = add(key, times(matrix("attention/query"), query));
    if (normed) sum = add(sum, matrix("attention/bias").values);
    for (double& value : sum) value = std::tanh(value);
    const Vector& v = matrix("attention/direction").values;
    return dot(v, sum) *
           (normed ? matrix("attention/gain")(0, 0) / std::sqrt(reference::dot(v, v)) : 1);
  }

  /// The memory under one head's alignment.
  Vector context_for(const Vector& query, int head) const {
    Vector scores;
    for (const Vector& word : memory_) {
      scores.push_back(score(query, times(matrix("attention/keys"), word), head));
    }
    const Vector alignment = softmax(scores);
    Vector context(memory_[0].size());
    for (std::size_t s = 0; s < memory_.size(); ++s) {
      for (std::size_t i = 0; i < context.size(); ++i) context[i] += alignment[s] * memory_[s][i];
    }
    return context;
  }

  /// Each head gives its own part of the context, or of what `mix` makes of that.
  Vector attend(const Vector& query, const Matrix* mix) const {
    Vector joined;
    for (int head = 0; head < config_.attention_heads; ++head) {
      const Vector context = context_for(query, head);
      joined = join(joined, part(mix != nullptr ? times(*mix, context) : context, head,
                                 config_.attention_heads));
    }
    return joined;
  }

  Vector standard_step(const Vector& embedding, int t) {
    Vector output = join(embedding, fed_);
    for (int l = 1; l <= config_.decoder_layers; ++l) output = decoder_layer(l, output, t);
    if (!attends()) return output;
    fed_ = add(times(matrix("attention/mix_state"), output),
               attend(output, &matrix("attention/mix_context")));
    return config_.output_attention ? fed_ : output;
  }

  Vector gnmt_step(const Vector& embedding, int t) {
    const Vector previous = fed_;
    Vector output = decoder_layer(1, join(embedding, previous), t);
    fed_ = attend(output, nullptr);
    const Vector& context = config_.architecture == Architecture::kGnmt ? previous : fed_;
    for (int l = 2; l <= config_.decoder_layers; ++l) {
      output = decoder_layer(l, join(output, context), t);
    }
    return output;
  }

  const ModelConfig& config_;
  Vector zeros_;
  std::int32_t sentence_;
  const StepInputs* step_;
  std::map<std::string, const Matrix*> parameters_;
  std::map<std::string, std::uint32_t> sites_;
  Sequence memory_;
  std::vector<State> states_;  // The encoder's final ones, and then the decoder's.
  Vector fed_;                 // What the next position reads beside its word.
};

}  // namespace

double naive_loss(const Model& model, const std::vector<Matrix>& parameters,
                  const SentencePair& pair, std::int32_t sentence, const StepInputs* step,
                  bool whole) {
  const ModelConfig& config = model.config();
  const double smoothing = whole ? config.label_smoothing : 0;
  const int count = config.consistency_weight > 0 ? 2 : 1;
  std::vector<Sequence> passes;
  passes.reserve(count);
  for (int pass = 0; pass < count; ++pass) {
    passes.push_back(
        NaiveModel(model, parameters, place_of_pass(sentence, pass), step).predict(pair));
  }
  double sum = 0;
  for (int pass = 0; pass < count; ++pass) {
    for (int t = 0; t <= std::ssize(pair.target); ++t) {
      const Vector& p = passes[pass][t];
      const Vector& q = passes[count - 1 - pass][t];
      const int label = t < std::ssize(pair.target) ? pair.target[t] : config.end_word;
      sum -= (1 - smoothing) * std::log(p.at(label));
      for (std::size_t w = 0; w < p.size() && whole; ++w) {
        sum -= smoothing * std::log(p[w]) / p.size();
        sum += config.consistency_weight * p[w] * std::log(p[w] / q[w]) / 2;
      }
    }
  }
  return sum / count;
}

}  // namespace baton::reference
