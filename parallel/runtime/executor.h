#pragma once

#include <future>
#include <memory>
#include <span>
#include <vector>

#include "layers/model/model.h"
#include "parallel/comm/communicator.h"
#include "parallel/metering/usage.h"
#include "parallel/plan/plan.h"

namespace baton::parallel {

struct TrainingOptions {
  DType precision = DType::kF32;
  bool tf32 = false;  ///< The device was opened with `GpuOptions::tf32`.
  /// As --precision has it.
  const char* precision_name() const { return tf32 ? "tf32" : name_of(precision); }

  Optimizer optimizer = Optimizer::kSgd;
  float max_gradient_norm = 5;
  std::uint64_t seed = 0;
  BatchLimits limits;  ///< Memory for the worst such batch is set aside before the first step.
  bool graphs = true;  ///< Replay updates as graphs, where the device can.
  std::size_t recorded_shapes = 512;  ///< Graphs are kept for this many shapes of batch.
  /// If set, every action is timed on its own, and `usage` has the spans of this many updates.
  std::size_t traced_updates = 0;

  Adam adam;
  float weight_decay = 0;       ///< Apart from the gradient, as in AdamW.
  double moving_average = 0;    ///< The decay of an average of the weights. Zero keeps none.
  bool loss_per_token = false;  ///< Otherwise the loss is divided by the sentences.
  bool pad_units = true;        ///< See layers/model/padding.h.

  /// The model as the device holds it.
  const Model& on_device(const Model& model) const;
  const Model& on_device(Model&& model) const = delete;
};

/// All that training has learnt, in host memory. It knows nothing of the plan or of padding.
struct Snapshot {
  std::vector<HostTensor> weights;         ///< fp32 masters, in the model's order.
  std::vector<HostTensor> first_moments;   ///< Adam's, under the same names. Empty for SGD.
  std::vector<HostTensor> second_moments;  ///< Likewise.
  std::int64_t updates = 0;
  float loss_scale = 0;  ///< Zero unless training in fp16.
  std::int32_t updates_at_scale = 0;
  std::vector<HostTensor> averages;  ///< The weights' moving average, if one is kept.

  /// What evaluation and translation use.
  const std::vector<HostTensor>& usable_weights() const {
    return averages.empty() ? weights : averages;
  }
};

/// A snapshot that another thread may still be filling in.
struct PendingSnapshot {
  std::shared_ptr<const Snapshot> state;  ///< To be read only once `get` has returned.
  std::shared_future<void> filled;        ///< Not valid if it was complete from the start.

  const Snapshot& get() const {
    if (filled.valid()) filled.get();
    return *state;
  }
};

/// Sums over the steps since they were last taken, for the whole job.
struct StepTotals {
  double loss = 0;           ///< Over target tokens.
  double gradient_norm = 0;  ///< Over the applied updates, before clipping.
  int skipped = 0;           ///< Updates dropped because a gradient was not finite.
  int skipped_in_a_row = 0;  ///< Up to the latest step.
  float loss_scale = 1;
  std::uint64_t exchanged_bytes = 0;  ///< Handed to the communicator, by all ranks.
};

/// Trains one rank's part of a model by a plan. Every rank of the job makes the same calls with the
/// same arguments. Ranks beyond the plan's do no work.
class Executor {
 public:
  /// `rank` and `model` must outlive it.
  /// Starts from the seed's initial weights. Throws OutOfMemory if the worst batch does not fit.
  Executor(Rank& rank, const Model& model, const Plan& plan, const TrainingOptions& options);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// Takes over what the snapshot has, by name. Other parameters and state stay as they are.
  /// If it has no averages, they start again from its weights.
  /// Throws std::invalid_argument, with nothing changed, if a tensor does not fit the model.
  void load(const Snapshot& snapshot);

  /// Queues one update on the global batch, after `step` earlier ones. It returns as soon as the
  /// batch has been read, unless the device is several updates behind.
  void step(std::span<const SentencePair> batch, std::int64_t step, float learning_rate);

  /// These two wait for the queued updates. All ranks get the totals; rank 0 gets the snapshot.
  StepTotals take_totals();
  Snapshot snapshot(bool with_optimizer);
  /// The same as `snapshot(true)`, but training can go on before it is complete.
  PendingSnapshot start_snapshot();
  /// A snapshot's `usable_weights` where they lie on the device, by ParameterId, until the next
  /// step. None unless this is rank 0 and it has them all, unpadded. It waits for the queued
  /// updates.
  std::vector<Tensor> resident_weights();

  /// Says what the host does until the next step, in case the device runs out of work meanwhile.
  void turn_to(Use use);
  /// Since the first turn or step. It waits for the queued updates. Only rank 0 gets the ranks'.
  Usage usage();

  /// Where updates are queued, for timing them with events.
  Stream& stream();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace baton::parallel
