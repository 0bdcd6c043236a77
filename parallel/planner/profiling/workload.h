#pragma once

#include <random>
#include <span>
#include <vector>

#include "layers/model/batch_packer.h"
#include "parallel/plan/program.h"
#include "parallel/runtime/executor.h"

namespace baton::parallel {

/// A global batch that owns its words.
class SampleBatch {
 public:
  explicit SampleBatch(std::span<const SentencePair> pairs);
  /// A full batch of the longest sentences within the limits, with words drawn uniformly.
  SampleBatch(const ModelConfig& model, const BatchLimits& shape, std::mt19937& generator);
  SampleBatch(SampleBatch&&) = default;
  SampleBatch& operator=(SampleBatch&&) = default;

  std::span<const SentencePair> pairs() const { return pairs_; }
  /// Of both sides, with each target's </s>.
  std::int64_t words() const;
  /// The longest source and the longest target together.
  int positions() const;

 private:
  std::vector<std::vector<std::int32_t>> sentences_;
  std::vector<SentencePair> pairs_;
};

/// Sorts the sample by padded size into `count` equal groups, and keeps the batch that is nearest
/// to the mean of each. So the mean over the result stands for the mean over the sample.
std::vector<SampleBatch> typical_batches(std::vector<SampleBatch> sample, int count);

/// What a plan is wanted for.
struct Workload {
  Workload(const Model& given, const TrainingOptions& training,
           std::span<const SampleBatch> sample = {})
      : unpadded(given), model(training.on_device(given)), options(training), batches(sample) {}

  const Model& unpadded;
  const Model& model;  ///< As the device holds it.
  TrainingOptions options;
  std::span<const SampleBatch> batches;  ///< They stand, with equal weight, for all of training.

  /// The model's structure, the precision and the optimiser in a line: what two workloads must
  /// share for a profile of one to hold for the other.
  std::string subject() const;

  /// Means over the batches.
  double sentences() const;
  double words() const;
  double positions() const;

  /// As the executor's, for these micro-batches out of `micro_batches`.
  BatchPacker packer(int micro_batches, std::vector<int> own, const DeviceInfo& device,
                     int time_slices = 1) const;
  /// For each batch, when it is cut into this many micro-batches for such a device.
  std::vector<Traffic> traffic(int micro_batches, const DeviceInfo& device) const;
};

/// The elements of a rank's share of a bucket that the norm reads and that the update changes.
struct UpdateSize {
  double summed = 0;
  double updated = 0;
};
UpdateSize update_size(const Workload& workload, const Bucket& bucket, int rank,
                       std::span<const Traffic> traffic);

}  // namespace baton::parallel
