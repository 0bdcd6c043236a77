#pragma once

#include <optional>
#include <span>
#include <vector>

#include "parallel/runtime/parameter_store.h"

namespace baton::parallel {

/// Sets up the groups and pairs that a program uses. Every rank of the job calls it.
void connect(Communicator& communicator, const Program& program);

/// Hands one rank's transfers to the communicator, in step with the work on a stream.
class Exchange {
 public:
  Exchange(const Assignment& assignment, Communicator& communicator, Stream& stream);
  /// Gives up transfers that an exception has left running, before their memory goes.
  ~Exchange();
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  /// Carries out a start, with its tensors, or a wait.
  void perform(const Action& action, std::span<const Tensor> tensors);

  /// What this rank has sent or put into collectives since the last call.
  std::uint64_t take_bytes();

 private:
  std::optional<Ticket> start(const PlannedTransfer& transfer, std::span<const Tensor> tensors);
  std::optional<Ticket> start_sum(const Bucket& bucket, Tensor gradient);

  Assignment assignment_;
  Communicator& communicator_;
  Stream& stream_;
  std::vector<std::optional<Ticket>> tickets_;  // By transfer, while it runs.
  std::uint64_t bytes_ = 0;
};

}  // namespace baton::parallel
