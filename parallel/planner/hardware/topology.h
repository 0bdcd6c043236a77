#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "parallel/plan/program.h"

namespace baton::parallel {

/// A rising function, given at some points. It is straight between them, level before the first,
/// and keeps its last slope after the last. With no points it is zero.
using Curve = std::map<double, double>;
double value_at(const Curve& curve, double x);

/// The share of its bytes that a ring all-reduce sends over each member's link.
double ring_factor(int members);

/// One kind of connection, as curves from bytes to seconds.
struct Link {
  Curve send;
  std::map<int, Curve> all_reduce;  ///< By the size of the group. Other sizes follow a ring's rule.

  double all_reduce_seconds(double bytes, int members) const;
};

/// How the transfers of one rank wait for each other.
enum class Queueing : std::uint8_t {
  kOneAtATime,      ///< In the order of their starts, as on NCCL's one stream.
  kEachWayInOrder,  ///< Likewise, but one may come in while another goes out.
  kEachWay,         ///< One in and one out, whichever are ready first.
};

/// How the devices of a job are joined, and how they get in each other's way.
struct Topology {
  std::vector<int> machines{0};  ///< By rank, numbered from zero.
  Link inner;                    ///< Within a machine.
  Link network;                  ///< Between machines, through one port.
  int ports = 1;                 ///< On each machine. Its ranks share them.
  Queueing queueing = Queueing::kOneAtATime;

  /// Compute and a transfer on the same rank each take this much longer, as a share.
  double drag = 0;
  /// From the number of ranks that compute at once to the share by which each takes longer.
  Curve crowding;
  /// What a transfer costs a host that runs ahead of its device.
  double host_seconds = 0;

  int ranks() const { return static_cast<int>(machines.size()); }
  /// How many of these ranks each machine has.
  std::map<int, int> members_by_machine(const std::vector<int>& group) const;
  /// For a transfer that has its links to itself.
  double seconds_of(const PlannedTransfer& transfer, const Program& program, double bytes) const;
  double send_seconds(int from, int to, double bytes) const;
  double all_reduce_seconds(const Group& group, double bytes) const;
};

}  // namespace baton::parallel
