#include "layers/model/model.h"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <set>
#include <stdexcept>

#include "layers/model/config_faults.h"

namespace baton {
namespace {

ModelConfig validated(const ModelConfig& config, int softmax_shards) {
  if (const std::optional<ConfigFault> fault = find_fault(config)) {
    throw std::invalid_argument(describe(*fault));
  }
  if (softmax_shards < 1 || softmax_shards > config.target_vocabulary) {
    throw std::invalid_argument(fmt::format("a softmax over {} words cannot have {} shards",
                                            config.target_vocabulary, softmax_shards));
  }
  return config;
}

}  // namespace

/// Ranks that are threads share one model.
struct Model::Variants {
  std::mutex mutex;
  std::map<int, Model> by_shards;
  std::map<int, Model> by_units;
};

Model::Model(const ModelConfig& config) : Model(config, 1) {}

Model::Model(const ModelConfig& config, int softmax_shards)
    : config_(validated(config, softmax_shards)),
      softmax_shards_(softmax_shards),
      parts_(build_model(config_, softmax_shards)),
      variants_(std::make_shared<Variants>()) {}

const Model& Model::with_softmax_shards(int shards) const {
  if (shards == softmax_shards_) return *this;
  const std::lock_guard lock(variants_->mutex);
  std::map<int, Model>& known = variants_->by_shards;
  if (!known.contains(shards)) known.emplace(shards, Model(config_, shards));
  return known.at(shards);
}

const Model& Model::with_units(int units) const {
  if (units == config_.units) return *this;
  ModelConfig wider = config_;
  wider.padding += units - config_.units;
  wider.units = units;
  const std::lock_guard lock(variants_->mutex);
  std::map<int, Model>& known = variants_->by_units;
  if (!known.contains(units)) known.emplace(units, Model(wider, softmax_shards_));
  return known.at(units);
}

std::vector<ValueId> Model::live_values(int cut) const {
  std::set<ValueId> written;
  for (int b = 0; b < cut; ++b) written.insert(block(b).writes().begin(), block(b).writes().end());
  std::set<ValueId> live;
  for (int b = cut; b < block_count(); ++b) {
    for (const ValueId id : block(b).reads()) {
      if (written.contains(id)) live.insert(id);
    }
  }
  return {live.begin(), live.end()};
}

std::vector<ParameterId> Model::parameters_of(BlockRange range) const {
  std::set<ParameterId> ids;
  for (int b = range.begin; b < range.end; ++b) {
    ids.insert(block(b).parameters().begin(), block(b).parameters().end());
  }
  return {ids.begin(), ids.end()};
}

Frame Model::make_frame(const BatchView& batch, Arena& arena, bool training,
                        TrainState* state) const {
  Frame frame{.batch = batch, .arena = &arena, .training = training, .state = state};
  frame.values.resize(parts_.values.size());
  frame.gradients.resize(parts_.values.size());
  frame.contexts.resize(parts_.blocks.size());
  return frame;
}

ParameterViews Model::make_views() const {
  const std::size_t count = parts_.parameters.size();
  return {std::vector<Tensor>(count), std::vector<Tensor>(count), std::vector<bool>(count)};
}

}  // namespace baton
