#include "src/plan/task.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/batches/batcher.h"
#include "layers/model/length_classes.h"
#include "src/inputs/inputs.h"
#include "src/inputs/vocabularies.h"

namespace baton::plan {
namespace {

constexpr int kSampledBatches = 120;
constexpr int kTypicalBatches = 3;

}  // namespace

std::vector<parallel::SampleBatch> typical_batches(const train::Inputs& inputs) {
  data::BatchOptions options = inputs.batching.options;
  options.seed = 0;
  data::Batcher batcher(inputs.corpus, options);
  std::vector<parallel::SampleBatch> sample;
  for (bool ended = false; !ended && sample.size() < kSampledBatches;) {
    const data::Batch batch = batcher.next();
    std::vector<SentencePair> pairs(batch.size());
    for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {batch.source[i], batch.target[i]};
    sample.emplace_back(pairs);
    ended = batch.ends_epoch;
  }
  return parallel::typical_batches(std::move(sample), kTypicalBatches);
}

Task::Task(settings::Settings settings, int batches) : settings_(std::move(settings)) {
  draw(batches);
}

Task::Task(settings::Settings settings) : settings_(std::move(settings)) {
  if (settings_.train_prefix.empty()) {
    if (settings_.batch_tokens > 0) {
      const int length = padded_length(std::max(settings_.src_len, settings_.tgt_len));
      settings_.batch_size = sentences_within(settings_.batch_tokens, length);
    }
    draw(1);
    return;
  }
  if (settings_.src.empty() || settings_.tgt.empty()) {
    throw std::invalid_argument("--train_prefix needs --src and --tgt");
  }
  train::check_vocabulary_settings(settings_);
  inputs_ = std::make_unique<train::Inputs>(settings_);
  limits_ = inputs_->limits();
  batches_ = typical_batches(*inputs_);
}

Task::~Task() = default;

const Model& Task::model() const {
  return inputs_ ? inputs_->model : *model_;
}

settings::Facts Task::facts() const {
  settings::Facts facts = inputs_ ? inputs_->facts() : settings::result_facts(settings_);
  facts.emplace_back("the benchmark's sizes",
                     fmt::format("{} {} {} {} {} {}", settings_.src_vocab_size,
                                 settings_.tgt_vocab_size, settings_.src_len, settings_.tgt_len,
                                 settings_.rounds, settings_.steps_per_round.value_or(0)));
  return facts;
}

void Task::draw(int batches) {
  model_.emplace(settings::model_config(
      settings_, settings_.src_vocab_size,
      settings_.share_vocab ? settings_.src_vocab_size : settings_.tgt_vocab_size));
  limits_ = {settings_.batch_size, settings_.src_len, settings_.tgt_len - 1};
  std::mt19937 generator(1);
  for (int b = 0; b < batches; ++b) batches_.emplace_back(model_->config(), limits_, generator);
}

}  // namespace baton::plan
