#pragma once

#include <memory>
#include <string>
#include <vector>

#include "layers/backend/arena.h"
#include "layers/backend/device.h"
#include "layers/batch.h"
#include "layers/parameters.h"

namespace baton {

using ValueId = int;
inline constexpr int kNoId = -1;

/// A named tensor that one block writes and later ones read.
struct ValueSpec {
  enum class Extent : std::uint8_t { kSource, kTarget, kState, kTokens };

  std::string name;
  /// A row for each source or target position, each sentence, or each row of the softmax.
  Extent extent = Extent::kState;
  std::int64_t cols = 0;
  bool fp32 = false;

  bool is_sequence() const { return extent == Extent::kSource || extent == Extent::kTarget; }
  /// Contiguous room for the value, or for its gradient.
  Tensor take(Arena& arena, const BatchShape& shape, DType work) const;
};

/// What a block's forward pass keeps for its backward passes.
class Context {
 public:
  virtual ~Context() = default;
};

/// One micro-batch on its way through the blocks. All its tensors come from `arena`.
struct Frame {
  BatchView batch;
  Arena* arena = nullptr;
  bool training = false;  ///< Dropout is on, and backward may follow.
  /// The loss is added to `loss_sum` here. Training also reads the loss scale.
  TrainState* state = nullptr;

  std::vector<Tensor> values;     ///< By ValueId, contiguous; absent until written or received.
  std::vector<Tensor> gradients;  ///< Likewise. Each reader of a value adds its share.
  std::vector<std::unique_ptr<Context>> contexts;  ///< By block.
};

/// The operation that fills `to` with a value, or with zeros if that is absent.
op::Any filling(const Tensor& from, const Tensor& to);

/// All that a block works with during one pass.
struct Pass {
  Device& device;
  Stream& stream;
  DType work;
  ParameterViews& parameters;
  Frame& frame;
  /// The positions to work on. Values and gradients always have room for all of them.
  TimeSlice slice;

  /// The slice's rows of a sequence.
  Tensor in_slice(const Tensor& sequence) const {
    return slice.of(sequence, frame.batch.shape.sentences);
  }

  Tensor take(std::int64_t rows, std::int64_t cols) const;
  Tensor take_fp32(std::int64_t rows, std::int64_t cols) const;

  /// These three are absent for kNoId.
  Tensor value(ValueId id) const;
  Tensor gradient(ValueId id) const;
  Tensor weights(ParameterId id) const;

  /// Does nothing for kNoId.
  void set_value(ValueId id, const Tensor& tensor) const;

  /// The tensor, or a contiguous copy of it.
  Tensor contiguous(const Tensor& tensor) const;
  /// Adds the result of `copy`, whose `to` and `addend` are filled in here, to a value's gradient.
  /// In a slice of time, the value is a sequence and the result has the slice's rows.
  void add_gradient(ValueId id, op::Copy copy) const;
  /// The same for a tensor that the block has finished with, which may be taken over.
  void give_gradient(ValueId id, const Tensor& share) const;

  struct WeightGradient {
    Tensor tensor;
    bool accumulate = false;
  };
  /// A parameter's gradient, which the caller is about to write. Absent for kNoId.
  WeightGradient weight_gradient(ParameterId id) const;
  /// For the weights and the bias of output = input weights^T + bias.
  void add_product_gradient(ParameterId id, const Tensor& d_output, const Tensor& input) const;
  void add_bias_gradient(ParameterId id, const Tensor& d_output) const;

  /// The same pass over all positions.
  Pass whole() const { return {device, stream, work, parameters, frame}; }

  /// Off unless training.
  Dropout dropout(float rate, std::uint32_t site) const;
  /// Applies a mask in place.
  void drop(const Tensor& tensor, const Dropout& mask) const;
};

/// A link in a model's chain. Blocks hold no tensors, so one serves any number of micro-batches.
class Block {
 public:
  struct Declaration {
    std::string name;
    std::vector<ValueId> reads;
    std::vector<ValueId> writes;
    std::vector<ParameterId> parameters;
    /// Forward and backward can run one slice of time after another. Weight gradients never do.
    bool runs_in_slices = false;
    /// The reads of which a slice needs only the positions up to its own end. The others must be
    /// whole at the first slice, and get their gradient when backward has come back to it.
    std::vector<ValueId> sliced_reads;
  };

  /// kNoId entries are dropped from the lists.
  explicit Block(Declaration declaration);
  virtual ~Block() = default;

  const std::string& name() const { return declaration_.name; }
  const std::vector<ValueId>& reads() const { return declaration_.reads; }
  const std::vector<ValueId>& writes() const { return declaration_.writes; }
  const std::vector<ParameterId>& parameters() const { return declaration_.parameters; }
  bool runs_in_slices() const { return declaration_.runs_in_slices; }
  const std::vector<ValueId>& sliced_reads() const { return declaration_.sliced_reads; }

  /// Runs the first slice, which may be the only one. Each slice writes its own positions of the
  /// sequences, and the last writes the other values.
  virtual std::unique_ptr<Context> forward(const Pass& pass) const = 0;
  /// Runs each further slice, in order.
  virtual void continue_forward(const Pass& pass, Context& context) const;
  /// From the gradients of what the block wrote to those of what it read, the last slice first.
  virtual void backward_input(const Pass& pass, Context& context) const = 0;
  /// Adds to the gradients of the parameters. It may run any time after `backward_input`.
  virtual void backward_weights(const Pass& pass, Context& context) const = 0;

 private:
  Declaration declaration_;
};

}  // namespace baton
