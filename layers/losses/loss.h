#pragma once

#include <memory>

#include "layers/block.h"
#include "layers/model_config.h"

namespace baton {

/// What training minimises, as a function of the softmax's logits. The losses that it reports are
/// always the plain cross-entropy, so that perplexities can be compared.
///
/// Over a split vocabulary, each shard sums its rows, the sums are joined, and each shard takes its
/// gradient from the joined sums.
class Loss {
 public:
  virtual ~Loss() = default;

  /// How often each sentence runs, each time under other dropout masks. See `BatchShape::passes`.
  virtual int passes() const = 0;
  /// The columns of `sums`.
  virtual std::int64_t row_sums() const = 0;
  /// Whether fused::Softmax computes this loss.
  virtual bool can_fuse() const = 0;

  virtual void sum(const Pass& pass, const op::LogitShard& shard, const Tensor& sums) const = 0;
  /// Overwrites the logits with their gradient.
  virtual void differentiate(const Pass& pass, const op::LogitShard& shard,
                             const Tensor& sums) const = 0;
  /// All of that for the whole vocabulary, with the gradient only in training. `sums` is scratch,
  /// and absent unless the batch has several passes.
  virtual void compute(const Pass& pass, const op::LogitShard& all, const Tensor& sums,
                       const Tensor& losses) const = 0;
};

std::shared_ptr<const Loss> make_loss(const ModelConfig& config);

}  // namespace baton
