#include "layers/losses/loss.h"

namespace baton {
namespace {

class CrossEntropy : public Loss {
 public:
  explicit CrossEntropy(const ModelConfig& config)
      : vocabulary_(config.target_vocabulary), smoothing_(config.label_smoothing) {}

  int passes() const override { return 1; }
  std::int64_t row_sums() const override { return op::kRowSums; }
  bool can_fuse() const override { return smoothing_ == 0; }

  void sum(const Pass& pass, const op::LogitShard& shard, const Tensor& sums) const override {
    pass.stream.run(op::ShardSums{shard, sums});
  }

  void differentiate(const Pass& pass, const op::LogitShard& shard,
                     const Tensor& sums) const override {
    pass.stream.run(gradient(pass, shard, sums));
  }

  void compute(const Pass& pass, const op::LogitShard& all, const Tensor& /*sums*/,
               const Tensor& losses) const override {
    pass.stream.run(op::CrossEntropy{.logits = all.logits,
                                     .vocabulary = vocabulary_,
                                     .labels = all.labels,
                                     .losses = losses,
                                     .step = pass.frame.training ? pass.frame.batch.step : nullptr,
                                     .state = pass.frame.state,
                                     .label_smoothing = smoothing_});
  }

 protected:
  op::ShardGradient gradient(const Pass& pass, const op::LogitShard& shard,
                             const Tensor& sums) const {
    return {shard, sums, vocabulary_, pass.frame.batch.step, pass.frame.state, smoothing_};
  }

 private:
  std::int64_t vocabulary_;
  float smoothing_;
};

/// R-Drop (Liang et al. 2021): two passes of each sentence, and the divergence between them.
class Consistency final : public CrossEntropy {
 public:
  explicit Consistency(const ModelConfig& config)
      : CrossEntropy(config), weight_(config.consistency_weight) {}

  int passes() const override { return 2; }
  std::int64_t row_sums() const override { return op::kPairSums; }
  bool can_fuse() const override { return false; }

  void differentiate(const Pass& pass, const op::LogitShard& shard,
                     const Tensor& sums) const override {
    pass.stream.run(op::PairGradient{gradient(pass, shard, sums), weight_});
  }

  void compute(const Pass& pass, const op::LogitShard& all, const Tensor& sums,
               const Tensor& losses) const override {
    if (!sums) return CrossEntropy::compute(pass, all, sums, losses);
    sum(pass, all, sums);
    pass.stream.run(op::JoinShards{sums, all.labels, sums, losses});
    if (pass.frame.training) differentiate(pass, all, sums);
  }

 private:
  float weight_;
};

}  // namespace

std::shared_ptr<const Loss> make_loss(const ModelConfig& config) {
  if (config.consistency_weight > 0) return std::make_shared<Consistency>(config);
  return std::make_shared<CrossEntropy>(config);
}

}  // namespace baton
