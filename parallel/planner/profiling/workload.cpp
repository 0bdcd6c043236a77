#include "parallel/planner/profiling/workload.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace baton::parallel {
namespace {

constexpr int kFirstOrdinaryWord = 3;

template <typename Item, typename Measure>
double mean(std::span<const Item> items, const Measure& measure) {
  double total = 0;
  for (const Item& item : items) total += static_cast<double>(measure(item));
  return total / static_cast<double>(items.size());
}

double padded_size(const SampleBatch& batch) {
  return static_cast<double>(batch.pairs().size()) * batch.positions();
}

}  // namespace

SampleBatch::SampleBatch(std::span<const SentencePair> pairs) {
  const auto keep = [&](std::span<const std::int32_t> words) {
    return std::span<const std::int32_t>(sentences_.emplace_back(words.begin(), words.end()));
  };
  for (const SentencePair& pair : pairs) pairs_.push_back({keep(pair.source), keep(pair.target)});
}

SampleBatch::SampleBatch(const ModelConfig& model, const BatchLimits& shape,
                         std::mt19937& generator) {
  const auto draw = [&](int length, int vocabulary) {
    std::vector<std::int32_t>& words = sentences_.emplace_back(length);
    for (std::int32_t& word : words) {
      word = kFirstOrdinaryWord + generator() % (vocabulary - kFirstOrdinaryWord);
    }
    return std::span<const std::int32_t>(words);
  };
  for (int i = 0; i < shape.sentences; ++i) {
    pairs_.push_back({draw(shape.source_words, model.source_vocabulary),
                      draw(shape.target_words, model.target_vocabulary)});
  }
}

std::int64_t SampleBatch::words() const {
  std::int64_t count = 0;
  for (const SentencePair& pair : pairs_) {
    count += std::ssize(pair.source) + std::ssize(pair.target) + 1;
  }
  return count;
}

int SampleBatch::positions() const {
  std::size_t source = 0;
  std::size_t target = 0;
  for (const SentencePair& pair : pairs_) {
    source = std::max(source, pair.source.size());
    target = std::max(target, pair.target.size());
  }
  return static_cast<int>(source + target + 1);
}

std::vector<SampleBatch> typical_batches(std::vector<SampleBatch> sample, int count) {
  if (std::ssize(sample) <= count) return sample;
  std::ranges::stable_sort(sample, {}, padded_size);
  std::vector<SampleBatch> typical;
  for (int group = 0; group < count; ++group) {
    const std::span members(sample.begin() + group * std::ssize(sample) / count,
                            sample.begin() + (group + 1) * std::ssize(sample) / count);
    const double size = mean<SampleBatch>(members, padded_size);
    const double words = mean<SampleBatch>(members, std::mem_fn(&SampleBatch::words));
    typical.push_back(std::move(*std::ranges::min_element(members, {}, [&](const SampleBatch& one) {
      return std::abs(padded_size(one) - size) + std::abs(one.words() - words);
    })));
  }
  return typical;
}

std::string Workload::subject() const {
  std::int64_t weights = 0;
  for (const ParameterSpec& parameter : unpadded.parameters()) weights += parameter.size();
  const ModelConfig& config = unpadded.config();
  return fmt::format(
      "{} + {} layers of {} units in {} blocks, {} + {} words, {} weights, {}, {}{}{}{}{}{}",
      config.encoder_layers, config.decoder_layers, config.units, model.block_count(),
      config.source_vocabulary, config.target_vocabulary, weights, options.precision_name(),
      options.optimizer == Optimizer::kAdam ? "adam" : "sgd",
      options.weight_decay != 0 ? ", weight decay" : "",
      options.moving_average > 0 ? ", moving average" : "",
      config.attention_heads > 1 ? fmt::format(", {} heads", config.attention_heads) : "",
      config.recurrent_dropout > 0 ? ", recurrent dropout" : "",
      config.consistency_weight > 0 ? ", consistency loss" : "");
}

double Workload::sentences() const {
  return mean(batches, [](const SampleBatch& batch) { return batch.pairs().size(); });
}

double Workload::words() const {
  return mean(batches, std::mem_fn(&SampleBatch::words));
}

double Workload::positions() const {
  return mean(batches, std::mem_fn(&SampleBatch::positions));
}

BatchPacker Workload::packer(int micro_batches, std::vector<int> own, const DeviceInfo& device,
                             int time_slices) const {
  return {
      model,      micro_batches, std::move(own), device.asynchronous, options.limits.positions > 0,
      time_slices};
}

std::vector<Traffic> Workload::traffic(int micro_batches, const DeviceInfo& device) const {
  BatchPacker packer = this->packer(micro_batches, {}, device);
  std::vector<std::int64_t> block(
      packer.bytes(packer.largest_shape(options.limits)) / sizeof(std::int64_t) + 1);
  std::vector<Traffic> all;
  for (const SampleBatch& batch : batches) {
    Traffic one{packer.pack(batch.pairs(), {}, block.data()), options.precision,
                std::vector<std::int64_t>(model.parameters().size())};
    for (const ParameterId table : {model.parts().source_table, model.parts().target_table}) {
      one.touched_rows[table] = packer.touched_rows(table);
    }
    all.push_back(std::move(one));
  }
  return all;
}

UpdateSize update_size(const Workload& workload, const Bucket& bucket, int rank,
                       std::span<const Traffic> traffic) {
  if (bucket.table == kNoId) {
    const auto size = static_cast<double>(bucket.share(rank).size());
    return {size, size};
  }
  const ParameterSpec& table = workload.model.parameters()[bucket.table];
  const double touched = mean(
      traffic, [&](const Traffic& one) { return one.touched_rows[bucket.table] * table.cols; });
  const TrainingOptions& options = workload.options;
  const bool all_rows = options.optimizer == Optimizer::kAdam || options.weight_decay != 0 ||
                        options.moving_average > 0;
  return {touched, all_rows ? static_cast<double>(table.trainable_rows * table.cols) : touched};
}

}  // namespace baton::parallel
