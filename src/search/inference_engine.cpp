#include "src/search/inference_engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "src/search/searcher.h"

namespace baton::decode {
namespace {

/// A batch ends early rather than pad to more positions than this for each sentence it may hold.
/// That keeps a few very long lines from multiplying its memory.
constexpr std::size_t kPositionsPerSentence = 64;
constexpr int kMostBatchDivisor = 4;

/// Indices in batches of similar length, the longest first, so that memory is claimed once.
std::vector<std::vector<std::size_t>> batches_by_length(const std::vector<std::size_t>& lengths,
                                                        std::size_t batch_size) {
  std::vector<std::size_t> order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](std::size_t i) { return lengths[i]; });
  std::vector<std::vector<std::size_t>> batches;
  std::size_t room = 0;
  for (const std::size_t index : order) {
    if (room == 0) {
      const std::size_t longest = std::max(lengths[index], kPositionsPerSentence);
      room = std::max<std::size_t>(1, batch_size * kPositionsPerSentence / longest);
      batches.emplace_back();
    }
    batches.back().push_back(index);
    --room;
  }
  return batches;
}

void validate(const SearchOptions& options, const ModelConfig& config) {
  const auto require = [](bool holds, const std::string& message) {
    if (!holds) throw std::invalid_argument(message);
  };
  require(options.beam_width >= 1 && options.beam_width <= kMaxBeamWidth,
          fmt::format("--beam_width must be at most {}", kMaxBeamWidth));
  require(options.batch_size >= 1, "--infer_batch_size must be at least 1");
  require(options.temperature >= 0, "--sampling_temperature must not be negative");
  require(options.temperature == 0 || options.beam_width == 1, "sampling does not use a beam");
  require(
      options.results >= 1 && (options.temperature > 0 || options.results <= options.beam_width),
      "--num_translations_per_input must lie between 1 and --beam_width");
  require(options.coverage_penalty == 0 || config.attention != AttentionType::kNone,
          "--coverage_penalty_weight needs a model with attention");
}

/// The most words to write.
int cap_for(const Source& source, const SearchOptions& options) {
  const int required = source.requirements != nullptr ? source.requirements->words() : 0;
  if (options.max_length > 0) return std::max(options.max_length, required + 1);
  const int length = static_cast<int>(source.words.size());
  return required +
         std::max(options.length_ratio * length + options.extra_length, 2 * options.min_length);
}

/// Terms divide the beam into a bank for each count of their words and one for finished
/// hypotheses. The width depends on the sentence alone, so its neighbours change nothing.
int beam_width_for(const Source& source, const SearchOptions& options) {
  constexpr unsigned kWidest = 128;
  if (source.requirements == nullptr || source.requirements->terms.empty()) {
    return options.beam_width;
  }
  if (options.temperature > 0) throw std::invalid_argument("sampling cannot require terms");
  const unsigned wanted = (source.requirements->term_words() + 2) * std::max(options.results, 2);
  return std::max(options.beam_width, static_cast<int>(std::min(std::bit_ceil(wanted), kWidest)));
}

/// Moves `mean`, which is over `count - 1` members, to the mean of the probabilities with `next`.
float mix(float mean, float next, int count) {
  if (count == 1) return next;
  const float top = std::max(mean, next);
  const auto others = static_cast<float>(count - 1);
  return top + std::log((others * std::exp(mean - top) + std::exp(next - top)) / (others + 1));
}

bool has_attention(const Member& member) {
  return member.model->config().attention != AttentionType::kNone;
}

}  // namespace

double Judgement::log_prob() const {
  return std::accumulate(log_probs.begin(), log_probs.end(), 0.0);
}

float length_divisor(int positions, float length_penalty) {
  return std::pow(static_cast<float>(5 + positions) / 6, length_penalty);
}

class InferenceEngine::Impl {
 public:
  Impl(const Model& model, Device& device, DType work, std::function<void()> on_batch)
      : model_(model),
        on_batch_(std::move(on_batch)),
        workspace_(model, device, work),
        parameters_(workspace_.add(model)),
        searcher_(workspace_, on_batch_) {}

  void load(const std::vector<HostTensor>& weights) { upload_all(model_, parameters_, weights); }

  void load_resident(std::span<const Tensor> weights) {
    for (std::size_t id = 0; id < model_.parameters().size(); ++id) {
      const Tensor to = parameters_.weights[id].slice_rows(0, model_.parameters()[id].rows);
      workspace_.stream().run(op::Copy{.from = weights[id], .to = to});
    }
    workspace_.stream().synchronize();
  }

  void add_member(const Model& model, const std::vector<HostTensor>& weights) {
    const auto words = [](const ModelConfig& c) {
      return std::array{c.source_vocabulary, c.target_vocabulary, c.start_word, c.end_word};
    };
    if (words(model.config()) != words(model_.config())) {
      throw std::invalid_argument("the members of an ensemble must have the same vocabularies");
    }
    searcher_.forget();
    upload_all(model, workspace_.add(model), weights);
  }

  bool use_int8() { return workspace_.pack_as_int8(); }

  void warm_up(const SearchOptions& options) {
    if (!workspace_.device().info().asynchronous) return;
    validate(options, model_.config());
    constexpr int kSteps = 4;  // Enough to record a graph.
    constexpr int kLongLine = 128;
    const std::vector<std::int32_t> words(kLongLine);
    const SlotRequest request{words, std::min(kSteps, cap_for({words}, options))};
    try {
      for (int sentences = options.batch_size; sentences > 0; sentences /= 4) {
        search(std::vector(sentences, request), options, 1);
      }
    } catch (const OutOfMemory&) {
      searcher_.forget();  // The real input may need less.
    }
  }

  std::vector<std::vector<Hypothesis>> translate(std::span<const Source> sources,
                                                 const SearchOptions& options) {
    validate(options, model_.config());

    struct Group {
      std::vector<SlotRequest> requests;
      std::vector<std::pair<std::size_t, int>> origins;
    };
    std::map<std::pair<bool, int>, Group> groups;  // By having requirements, and by beam width.
    // Each sample is a search of its own.
    const int searches = options.temperature > 0 ? options.results : 1;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Source& source = sources[i];
      if (source.words.empty()) continue;
      Group& group = groups[{source.requirements != nullptr, beam_width_for(source, options)}];
      for (int n = 0; n < searches; ++n) {
        const std::uint64_t stream = random::derive(random::derive(0, source.index), n);
        group.requests.push_back({source.words, cap_for(source, options),
                                  static_cast<std::int32_t>(stream >> 33), source.requirements});
        group.origins.emplace_back(i, n);
      }
    }

    std::vector results(sources.size(), std::vector<Hypothesis>(options.results));
    for (const auto& entry : groups) {
      const Group& group = entry.second;
      SearchOptions fitted = options;
      fitted.beam_width = entry.first.second;
      const auto rows = std::int64_t{options.batch_size} * options.beam_width;
      const auto sentences = static_cast<int>(ceil_div(rows, std::int64_t{fitted.beam_width}));
      Searcher::Results found = within_memory(sentences, [&](int batch_size) {
        fitted.batch_size = batch_size;
        return search(group.requests, fitted, options.results / searches);
      });
      for (std::size_t r = 0; r < found.size(); ++r) {
        const auto [source, n] = group.origins[r];
        std::ranges::move(found[r], results[source].begin() + n);
      }
    }
    return results;
  }

  std::vector<Judgement> judge(std::span<const SentencePair> pairs, int batch_size,
                               bool with_attention) {
    return within_memory(
        batch_size, [&](int fitted) { return judge_in_batches(pairs, fitted, with_attention); });
  }

 private:
  /// Returns `work(batch size)`. What earlier work has kept, or a few long lines, may leave too
  /// little room for the size that was asked for, so smaller ones are tried before that is an
  /// error.
  template <typename Work>
  std::invoke_result_t<Work, int> within_memory(int batch_size, const Work& work) {
    for (int divisor = 1;; divisor *= 2) {
      try {
        return work(std::max(batch_size / divisor, 1));
      } catch (const OutOfMemory&) {
        searcher_.forget();
        if (divisor == kMostBatchDivisor) throw;
      }
    }
  }

  std::vector<Judgement> judge_in_batches(std::span<const SentencePair> pairs, int batch_size,
                                          bool with_attention) {
    std::vector<std::size_t> lengths(pairs.size());
    std::ranges::transform(pairs, lengths.begin(), [](const SentencePair& pair) {
      return std::max(pair.source.size(), pair.target.size() + 1);
    });
    std::vector<Judgement> all(pairs.size());
    for (const auto& members : batches_by_length(lengths, batch_size)) {
      std::vector<SentencePair> batch(members.size());
      std::ranges::transform(members, batch.begin(), [&](std::size_t i) { return pairs[i]; });
      std::vector<Judgement> judged = judge_batch(batch, with_attention);
      for (std::size_t b = 0; b < members.size(); ++b) all[members[b]] = std::move(judged[b]);
      if (on_batch_) on_batch_();
    }
    return all;
  }

  Searcher::Results search(const std::vector<SlotRequest>& requests, const SearchOptions& options,
                           int wanted) {
    std::vector<std::size_t> lengths(requests.size());
    std::ranges::transform(requests, lengths.begin(),
                           [](const SlotRequest& request) { return request.words.size(); });
    std::vector<Searcher::Batch> batches;
    std::vector<std::size_t> order;
    for (const auto& members : batches_by_length(lengths, options.batch_size)) {
      Searcher::Batch& batch = batches.emplace_back();
      for (const std::size_t index : members) batch.push_back(requests[index]);
      order.insert(order.end(), members.begin(), members.end());
    }
    Searcher::Results sorted = searcher_.run(batches, options, wanted);
    Searcher::Results found(requests.size());
    for (std::size_t i = 0; i < order.size(); ++i) found[order[i]] = std::move(sorted[i]);
    return found;
  }

  void upload_all(const Model& model, const ParameterViews& parameters,
                  const std::vector<HostTensor>& weights) {
    for (std::size_t id = 0; id < model.parameters().size(); ++id) {
      const ParameterSpec& spec = model.parameters()[id];
      const auto found = std::ranges::find(weights, spec.name, &HostTensor::name);
      if (found == weights.end() || found->rows != spec.rows || found->cols != spec.cols ||
          std::ssize(found->values) != spec.size()) {
        throw std::invalid_argument(
            fmt::format("the weights lack {} [{}, {}]", spec.name, spec.rows, spec.cols));
      }
      upload(workspace_.device(), workspace_.stream(), found->values.data(),
             parameters.weights[id].slice_rows(0, spec.rows));
    }
  }

  /// Runs all of one member on the packed batch, and returns the values of its blocks.
  std::vector<Tensor> forward(std::size_t index, const BatchShape& shape) {
    const SharedGemmKernels shared(workspace_.device());
    const auto run = [&](Arena& arena, bool dry) {
      const Member member = workspace_.members(dry)[index];
      Frame frame = member.model->make_frame(workspace_.place(shape, arena), arena, false, nullptr);
      member.runner->forward(member.model->all_blocks(), *member.parameters, frame);
      return frame.values;
    };
    Arena sizes = Arena::measuring();
    run(sizes, true);
    Arena arena(workspace_.memory().fit(sizes.used()), sizes.used());
    workspace_.send(shape);
    return run(arena, false);
  }

  std::vector<float> fetch(const Tensor& tensor) {
    std::vector<float> values(tensor.size());
    download(workspace_.device(), workspace_.stream(), tensor, values.data());
    return values;
  }

  std::vector<Judgement> judge_batch(std::span<const SentencePair> batch, bool with_attention) {
    const BatchShape shape = workspace_.pack(batch);
    const std::vector<Member> members = workspace_.members();
    const float share = 1 / static_cast<float>(std::max<std::ptrdiff_t>(
                                1, std::ranges::count_if(members, has_attention)));
    std::vector<Judgement> judged(batch.size());
    for (std::size_t m = 0; m < members.size(); ++m) {
      const ModelParts& parts = members[m].model->parts();
      const std::vector<Tensor> values = forward(m, shape);
      const std::vector<float> losses = fetch(values[parts.prediction]);
      auto loss = losses.begin();  // They lie in the order of the sentences.
      for (std::size_t b = 0; b < batch.size(); ++b) {
        judged[b].log_probs.resize(batch[b].target.size() + 1);
        for (float& mean : judged[b].log_probs) mean = mix(mean, -*loss++, static_cast<int>(m) + 1);
      }
      if (!with_attention || !has_attention(members[m])) continue;
      const std::vector<float> weights = fetch(values[parts.alignment]);
      for (std::size_t b = 0; b < batch.size(); ++b) {
        const std::size_t words = batch[b].source.size();
        std::vector<float>& attention = judged[b].attention;
        attention.resize(judged[b].log_probs.size() * words);
        for (std::size_t i = 0; i < attention.size(); ++i) {
          attention[i] +=
              share * weights[(i / words * shape.sentences + b) * shape.source_length + i % words];
        }
      }
    }
    return judged;
  }

  const Model& model_;
  std::function<void()> on_batch_;
  Workspace workspace_;
  const ParameterViews& parameters_;  // Of the first member.
  Searcher searcher_;
};

InferenceEngine::InferenceEngine(const Model& model, Device& device, DType precision,
                                 std::function<void()> on_batch)
    : impl_(std::make_unique<Impl>(model, device, precision, std::move(on_batch))) {}

InferenceEngine::~InferenceEngine() = default;

void InferenceEngine::load(const std::vector<HostTensor>& weights) {
  impl_->load(weights);
}

void InferenceEngine::load_resident(std::span<const Tensor> weights) {
  impl_->load_resident(weights);
}

void InferenceEngine::add_member(const Model& model, const std::vector<HostTensor>& weights) {
  impl_->add_member(model, weights);
}

bool InferenceEngine::use_int8() {
  return impl_->use_int8();
}

void InferenceEngine::warm_up(const SearchOptions& options) {
  impl_->warm_up(options);
}

std::vector<std::vector<Hypothesis>> InferenceEngine::translate(
    std::span<const std::span<const std::int32_t>> sources, const SearchOptions& options,
    std::int64_t first_index) {
  std::vector<Source> indexed(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) indexed[i] = {sources[i], first_index + i};
  return impl_->translate(indexed, options);
}

std::vector<std::vector<Hypothesis>> InferenceEngine::translate(std::span<const Source> sources,
                                                                const SearchOptions& options) {
  return impl_->translate(sources, options);
}

std::vector<Judgement> InferenceEngine::judge(std::span<const SentencePair> pairs, int batch_size,
                                              bool with_attention) {
  return impl_->judge(pairs, batch_size, with_attention);
}

std::vector<double> InferenceEngine::losses(std::span<const SentencePair> pairs, int batch_size) {
  std::vector<double> sums;
  for (const Judgement& judged : judge(pairs, batch_size, false)) {
    sums.push_back(-judged.log_prob());
  }
  return sums;
}

}  // namespace baton::decode
