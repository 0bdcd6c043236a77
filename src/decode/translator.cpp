#include "src/decode/translator.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "layers/backend/host_stream.h"
#include "layers/batch_packer.h"
#include "src/decode/search.h"

namespace baton::decode {
namespace {

/// A batch ends early rather than pad to more positions than this for each sentence it may hold.
/// That keeps a few very long lines from multiplying its memory.
constexpr std::size_t kPositionsPerSentence = 64;
/// On a GPU the host learns that all have finished this many steps late, and so never idles it.
constexpr int kStepsInFlight = 3;
constexpr std::size_t kMaxGraphs = 256;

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

/// A block of memory that is replaced when a larger one is needed.
struct Room {
  Buffer buffer;
  std::size_t bytes = 0;

  /// Returns whether the block has moved.
  template <typename Allocate>
  bool fit(std::size_t needed, const Allocate& allocate) {
    if (needed <= bytes) return false;
    buffer.reset();
    bytes = 0;
    buffer = allocate(needed);
    bytes = needed;
    return true;
  }
};

}  // namespace

class Translator::Impl {
 public:
  Impl(const Model& model, Device& device, DType work, std::function<void()> on_batch)
      : model_(model),
        device_(device),
        work_(work),
        on_batch_(std::move(on_batch)),
        stream_(device.make_stream(Priority::kHigh)),
        runner_(model, device, *stream_, work, true),
        dry_runner_(model, device, dry_stream_, work, false),
        packer_(model, 1, {0}, device.info().asynchronous),
        parameters_(model.make_views()) {
    Arena sizes = Arena::measuring();
    lay_out_weights(sizes);
    weights_ = device.allocate(sizes.used());
    Arena arena(weights_.get(), sizes.used());
    lay_out_weights(arena);
    for (auto& event : polled_) event = device.make_event(false);
  }

  void load(const std::vector<HostTensor>& weights) {
    for (std::size_t id = 0; id < model_.parameters().size(); ++id) {
      const ParameterSpec& spec = model_.parameters()[id];
      const auto found = std::ranges::find(weights, spec.name, &HostTensor::name);
      if (found == weights.end() || found->rows != spec.rows || found->cols != spec.cols ||
          std::ssize(found->values) != spec.size()) {
        throw std::invalid_argument(
            fmt::format("the weights lack {} [{}, {}]", spec.name, spec.rows, spec.cols));
      }
      const Tensor& tensor = parameters_.weights[id];
      stream_->run(op::Zero{tensor.slice_rows(spec.rows, spec.padded_rows - spec.rows)});
      upload(device_, *stream_, found->values.data(), tensor.slice_rows(0, spec.rows));
    }
  }

  std::vector<std::vector<Hypothesis>> translate(
      std::span<const std::span<const std::int32_t>> sources, const SearchOptions& options,
      std::int64_t first_index) {
    validate(options, model_.config());
    if (options != graph_options_) graphs_.clear();
    graph_options_ = options;

    // Each sample is a search of its own.
    const int searches = options.temperature > 0 ? options.results : 1;
    std::vector<Request> requests;
    std::vector<std::size_t> lengths;
    std::vector<std::pair<std::size_t, int>> origins;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const int length = static_cast<int>(sources[i].size());
      for (int n = 0; n < searches && length > 0; ++n) {
        const std::uint64_t stream = random::derive(random::derive(0, first_index + i), n);
        requests.push_back({sources[i], options.max_length > 0 ? options.max_length : 2 * length,
                            static_cast<std::int32_t>(stream >> 33)});
        lengths.push_back(length);
        origins.emplace_back(i, n);
      }
    }

    std::vector results(sources.size(), std::vector<Hypothesis>(options.results));
    for (const auto& members : batches_by_length(lengths, options.batch_size)) {
      std::vector<Request> batch(members.size());
      std::ranges::transform(members, batch.begin(), [&](std::size_t i) { return requests[i]; });
      auto beams = search(batch, options);
      for (std::size_t b = 0; b < members.size(); ++b) {
        const auto [source, n] = origins[members[b]];
        std::move(beams[b].begin(), beams[b].begin() + options.results / searches,
                  results[source].begin() + n);
      }
      if (on_batch_) on_batch_();
    }
    return results;
  }

  std::vector<double> losses(std::span<const SentencePair> pairs, int batch_size) {
    std::vector<std::size_t> lengths(pairs.size());
    std::ranges::transform(pairs, lengths.begin(), [](const SentencePair& pair) {
      return std::max(pair.source.size(), pair.target.size() + 1);
    });
    std::vector<double> sums(pairs.size());
    for (const auto& members : batches_by_length(lengths, std::max(batch_size, 1))) {
      std::vector<SentencePair> batch(members.size());
      std::ranges::transform(members, batch.begin(), [&](std::size_t i) { return pairs[i]; });
      const std::vector<float> losses = token_losses(batch);
      auto next = losses.begin();
      for (const std::size_t index : members) {
        const auto end = next + std::ssize(pairs[index].target) + 1;
        sums[index] = std::accumulate(next, end, 0.0);
        next = end;
      }
      if (on_batch_) on_batch_();
    }
    return sums;
  }

 private:
  void lay_out_weights(Arena& arena) {
    for (std::size_t id = 0; id < model_.parameters().size(); ++id) {
      const ParameterSpec& spec = model_.parameters()[id];
      parameters_.weights[id] = arena.take(work_, spec.padded_rows, spec.cols);
    }
  }

  /// Packs a batch in host memory.
  BatchShape pack(std::span<const SentencePair> batch) {
    BatchLimits limits{static_cast<int>(batch.size())};
    for (const SentencePair& pair : batch) {
      limits.source_words = std::max(limits.source_words, static_cast<int>(pair.source.size()));
      limits.target_words = std::max(limits.target_words, static_cast<int>(pair.target.size()));
    }
    packed_.resize(packer_.bytes(packer_.largest_shape(limits)));
    return packer_.pack(batch, {}, packed_.data());
  }

  /// Sends the packed batch to the front of the arena, and runs blocks on it.
  Frame forward(BlockRange blocks, const BatchShape& shape, Arena& arena, bool dry) {
    void* block = arena.take_bytes(packer_.bytes(shape));
    if (!dry) stream_->copy_bytes(packed_.data(), block, packer_.bytes(shape));
    Frame frame = model_.make_frame(packer_.view(shape, block, 0), arena, false, nullptr);
    (dry ? dry_runner_ : runner_).forward(blocks, parameters_, frame);
    return frame;
  }

  Arena make_arena(std::size_t bytes) {
    if (memory_.fit(bytes, [&](std::size_t size) { return device_.allocate(size); }))
      graphs_.clear();
    return {memory_.buffer.get(), memory_.bytes};
  }

  /// In the order of the sentences.
  std::vector<float> token_losses(std::span<const SentencePair> batch) {
    const BatchShape shape = pack(batch);
    Arena sizes = Arena::measuring();
    forward(model_.all_blocks(), shape, sizes, true);
    Arena arena = make_arena(sizes.used());
    const Frame frame = forward(model_.all_blocks(), shape, arena, false);
    std::vector<float> losses(shape.tokens);
    download(device_, *stream_, frame.values[model_.parts().prediction], losses.data());
    return losses;
  }

  std::vector<std::vector<Hypothesis>> search(std::span<const Request> requests,
                                              const SearchOptions& options) {
    std::vector<SentencePair> batch(requests.size());
    std::ranges::transform(requests, batch.begin(), [](const Request& request) {
      return SentencePair{request.words, {}};
    });
    const BatchShape packed = pack(batch);
    const SearchShape shape{packed.sentences, packed.source_length,
                            std::ranges::max(requests, {}, &Request::cap).cap};
    const BlockRange encoder{0, model_.parts().first_decoder_block};

    Arena sizes = Arena::measuring();
    Search trial(model_, options, requests, shape, forward(encoder, packed, sizes, true),
                 dry_stream_, work_);
    trial.step(dry_runner_, parameters_);

    Arena arena = make_arena(trial.bytes());
    Search search(model_, options, requests, shape, forward(encoder, packed, arena, false),
                  *stream_, work_);
    int steps = 0;
    do {
      take_step(search, shape, steps);
    } while (++steps < shape.steps && !poll(search.finished(), steps - 1));
    return search.results(steps);
  }

  void take_step(Search& search, const SearchShape& shape, int step) {
    const auto work = [&] { search.step(runner_, parameters_); };
    auto graph = graphs_.find(shape);
    if (graph == graphs_.end()) {
      // The first step runs directly, so that libraries do their setting up outside a capture.
      if (step == 0 || !device_.info().asynchronous) return work();
      if (graphs_.size() >= kMaxGraphs) graphs_.clear();
      graph = graphs_.emplace(shape, stream_->capture(work)).first;
    }
    stream_->launch(*graph->second);
  }

  /// Asks for the flags after this step, and returns whether an earlier answer had them all set.
  bool poll(const Tensor& finished, int step) {
    flags_.fit(kStepsInFlight * finished.bytes(),
               [&](std::size_t size) { return device_.allocate_host(size); });
    const auto flags_of = [&](int which) {
      auto* const all = reinterpret_cast<std::int32_t*>(flags_.buffer.get());
      return std::span(all + which % kStepsInFlight * finished.cols, finished.cols);
    };
    stream_->copy_bytes(finished.data, flags_of(step).data(), finished.bytes());
    stream_->record(*polled_[step % kStepsInFlight]);
    const int known = device_.info().asynchronous ? step - (kStepsInFlight - 1) : step;
    if (known < 0) return false;
    polled_[known % kStepsInFlight]->synchronize();
    return std::ranges::count(flags_of(known), 0) == 0;
  }

  const Model& model_;
  Device& device_;
  DType work_;
  std::function<void()> on_batch_;
  std::unique_ptr<Stream> stream_;
  DryStream dry_stream_;
  Runner runner_;
  Runner dry_runner_;
  BatchPacker packer_;
  ParameterViews parameters_;
  Buffer weights_;
  Room memory_;
  Room flags_;
  std::vector<std::byte> packed_;
  std::array<std::unique_ptr<Event>, kStepsInFlight> polled_;
  SearchOptions graph_options_;
  std::map<SearchShape, std::unique_ptr<Graph>> graphs_;
};

Translator::Translator(const Model& model, Device& device, DType precision,
                       std::function<void()> on_batch)
    : impl_(std::make_unique<Impl>(model, device, precision, std::move(on_batch))) {}

Translator::~Translator() = default;

void Translator::load(const std::vector<HostTensor>& weights) {
  impl_->load(weights);
}

std::vector<std::vector<Hypothesis>> Translator::translate(
    std::span<const std::span<const std::int32_t>> sources, const SearchOptions& options,
    std::int64_t first_index) {
  return impl_->translate(sources, options, first_index);
}

std::vector<double> Translator::losses(std::span<const SentencePair> pairs, int batch_size) {
  return impl_->losses(pairs, batch_size);
}

}  // namespace baton::decode
