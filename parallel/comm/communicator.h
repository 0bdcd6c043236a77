#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "layers/backend/device.h"

namespace baton::parallel {

/// Ranks that take part in a collective, ascending.
using Group = std::vector<int>;

/// Names a transfer that has been started. Each is waited for exactly once.
using Ticket = std::uint64_t;

/// Moves contiguous tensors between the devices of a job, beside their compute.
///
/// Starting a transfer never blocks. It begins once `after` has passed its present point, and its
/// tensors must be left alone until it has been waited for. A rank's transfers may run strictly one
/// after another, each holding its peers until it is done, so all ranks must start them in an order
/// that agrees. Sums are bit for bit the same on all members. Types are fp32, bf16, fp16 and fp64;
/// ints can be moved but not summed. Transfers cannot be captured in a graph.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// "nccl", "gloo" or "local".
  virtual std::string name() const = 0;

  /// Sets up, and tries out, the groups and the pairs that will be used. Every rank of the job
  /// calls it with the same lists. It may be called again, for another plan, and what was connected
  /// stays so. A pair carries transfers both ways.
  virtual void connect(const std::vector<Group>& groups,
                       const std::vector<std::pair<int, int>>& pairs) = 0;
  /// Undoes every `connect`, and gives back the memory that the links hold. Every rank of the job
  /// calls it, with no transfer under way.
  virtual void disconnect() {}

  /// Matched in order between two ranks. Both lists have the same sizes and types.
  virtual Ticket send(std::span<const Tensor> tensors, int peer, Stream& after) = 0;
  virtual Ticket receive(std::span<const Tensor> tensors, int peer, Stream& after) = 0;

  /// Sums in place.
  virtual Ticket all_reduce(const Tensor& tensor, const Group& group, Stream& after) = 0;
  /// The tensor is cut into one equal part for each member. Each gets the sum of its own part, and
  /// the other parts are left undefined.
  virtual Ticket reduce_scatter(const Tensor& tensor, const Group& group, Stream& after) = 0;
  /// Each member's own part goes to the others.
  virtual Ticket all_gather(const Tensor& tensor, const Group& group, Stream& after) = 0;

  /// Later work on `stream` follows the transfer. Throws if the job has failed.
  virtual void wait(Ticket ticket, Stream& stream) = 0;

  /// Gives up the transfers that have not been waited for, so that their tensors can be freed while
  /// an exception unwinds. If there are any, the job cannot go on.
  virtual void abandon() noexcept {}
};

/// Carries bytes between the hosts of all ranks of a job. Every rank makes each call, and blocks.
class Control {
 public:
  virtual ~Control() = default;

  /// Rank 0's bytes.
  virtual std::string broadcast(std::string bytes) = 0;
  /// Everyone's bytes, by rank, on rank 0. Nothing on the others.
  virtual std::vector<std::string> gather(std::string bytes) = 0;
  /// Everyone's bytes, by rank.
  virtual std::vector<std::string> all_gather(std::string bytes) = 0;

  /// Says that this rank is getting on: call it at least once in each stall time-out during long
  /// work, such as an evaluation that the others wait for. Cheap, not collective, and safe on any
  /// thread. Every other call of a Control or a Communicator counts as one.
  virtual void progress() = 0;
};

/// One member of a job. A job of one rank has a communicator and a control too.
struct Rank {
  int index = 0;
  int count = 1;
  Device& device;
  Communicator& communicator;
  Control& control;
};

}  // namespace baton::parallel
