#include "parallel/planner/hardware/topology.h"

#include <algorithm>

namespace baton::parallel {

double value_at(const Curve& curve, double x) {
  if (curve.empty()) return 0;
  auto after = curve.lower_bound(x);
  if (after == curve.begin() || curve.size() == 1) return curve.begin()->second;
  if (after == curve.end()) --after;
  const auto before = std::prev(after);
  const double slope = (after->second - before->second) / (after->first - before->first);
  if (x > after->first) return after->second + std::max(slope, 0.0) * (x - after->first);
  return before->second + slope * (x - before->first);
}

double ring_factor(int members) {
  return 2.0 * (members - 1) / members;
}

double Link::all_reduce_seconds(double bytes, int members) const {
  if (members < 2 || all_reduce.empty()) return 0;
  const auto by = [&](const auto& known) {
    return value_at(known.second, bytes * ring_factor(members) / ring_factor(known.first));
  };
  const auto larger = all_reduce.lower_bound(members);
  if (larger == all_reduce.end()) return by(*std::prev(larger));
  if (larger == all_reduce.begin()) return by(*larger);
  const auto smaller = std::prev(larger);
  return value_at({{smaller->first, by(*smaller)}, {larger->first, by(*larger)}}, members);
}

std::map<int, int> Topology::members_by_machine(const std::vector<int>& group) const {
  std::map<int, int> members;
  for (const int rank : group) ++members[machines.at(rank)];
  return members;
}

double Topology::seconds_of(const PlannedTransfer& transfer, const Program& program,
                            double bytes) const {
  if (bytes == 0) return 0;
  if (transfer.crosses_cut()) return send_seconds(transfer.ranks[0], transfer.ranks[1], bytes);
  // A reduce-scatter and an all-gather are the two halves of an all-reduce.
  const bool half = transfer.bucket != kNone && program.buckets[transfer.bucket].sharded;
  return all_reduce_seconds(transfer.ranks, half ? bytes / 2 : bytes);
}

double Topology::send_seconds(int from, int to, double bytes) const {
  return value_at((machines.at(from) == machines.at(to) ? inner : network).send, bytes);
}

double Topology::all_reduce_seconds(const Group& group, double bytes) const {
  const std::map<int, int> members = members_by_machine(group);
  const auto [fewest, most] =
      std::ranges::minmax_element(members, {}, [](const auto& machine) { return machine.second; });
  const double within = inner.all_reduce_seconds(bytes, most->second);
  if (members.size() == 1) return within;
  // Rings run side by side, one through each port that has a member behind it.
  const int rings = std::min(fewest->second, ports);
  return std::max(within,
                  network.all_reduce_seconds(bytes / rings, static_cast<int>(group.size())));
}

}  // namespace baton::parallel
