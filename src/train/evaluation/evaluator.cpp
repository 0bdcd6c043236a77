#include "src/train/evaluation/evaluator.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "layers/backend/devices.h"
#include "src/base/console.h"
#include "src/decode/text.h"

namespace baton::train {

Evaluator::Evaluator(const Inputs& inputs, parallel::Rank& rank, DType precision)
    : inputs_(inputs), rank_(rank), precision_(precision) {}

void Evaluator::use(Weights weights) {
  weights_ = std::move(weights);
  loaded_ = false;
}

double Evaluator::perplexity(const data::EvaluationSet& set) {
  std::vector<SentencePair> pairs(set.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    pairs[i] = {set.source.sentences[i], set.target.sentences[i]};
  }
  std::vector<double> losses;
  run([&](const auto& search) { losses = translator_->losses(pairs, search.batch_size); });
  const auto predictions = static_cast<double>(set.target.sentences.tokens() + pairs.size());
  return std::exp(std::accumulate(losses.begin(), losses.end(), 0.0) / predictions);
}

std::vector<std::string> Evaluator::translate(const data::EvaluationSet& set) {
  std::vector<std::string> lines;
  run([&](decode::SearchOptions search) {
    search.results = 1;
    lines = decode::translate_to_text(*translator_, set.source.sentences, search,
                                      inputs_.vocabularies.target,
                                      data::parse_subwords(inputs_.settings.subword_option));
  });
  return lines;
}

void Evaluator::run(const std::function<void(const decode::SearchOptions&)>& work) {
  if (!spare_cpu_) {
    try {
      run_on(rank_.device, precision_, work);
      return;
    } catch (const OutOfMemory&) {
      report::notice(
          "evaluation does not fit the device's memory beside training, so it runs on the CPU; a "
          "smaller --infer_batch_size may make it fit");
      translator_.reset();
      loaded_ = false;
      spare_cpu_ = make_cpu_device(inputs_.settings.threads);
    }
  }
  spare_cpu_->bind();
  run_on(*spare_cpu_, DType::kF32, work);
  rank_.device.bind();
}

void Evaluator::run_on(Device& device, DType precision,
                       const std::function<void(const decode::SearchOptions&)>& work) {
  if (!translator_) {
    translator_.emplace(inputs_.model, device, precision, [this] { rank_.control.progress(); });
  }
  if (!loaded_) {
    if (spare_cpu_ || weights_.resident.empty()) {
      translator_->load(weights_.snapshot.get().usable_weights());
    } else {
      translator_->load_resident(weights_.resident);
    }
    loaded_ = true;
  }
  work(settings::search_options(inputs_.settings, device.info().kind));
}

}  // namespace baton::train
