#pragma once

#include <vector>

#include "parallel/comm/communicator.h"
#include "parallel/plan/plan.h"

namespace baton::parallel {

/// In place of the number of a block, bucket, micro-batch, slot or transfer.
inline constexpr int kNone = -1;

/// Parameters and shares start at multiples of this many elements, which aligns them in any type.
inline constexpr std::int64_t kGranule = kAlignment / size_of(DType::kBF16);

/// Parameters that lie side by side in memory, and whose gradients are summed in one transfer.
struct Bucket {
  struct Member {
    ParameterId id = 0;
    std::int64_t offset = 0;
  };

  std::vector<Member> members;
  std::int64_t size = 0;      ///< Elements, with the gaps between members.
  Group holders;              ///< The ranks of every stage that uses the parameters.
  ParameterId table = kNoId;  ///< A table has a bucket to itself.
  bool sharded = false;       ///< Each holder updates one equal part. Never so for a table.
  bool half = false;          ///< Gradients travel in 16 bits.

  bool exchanged() const { return holders.size() > 1; }
  bool held_by(int rank) const;
  /// Whether `rank` answers for its share in the norm and in snapshots. One holder of each does.
  bool owned_by(int rank) const { return sharded ? held_by(rank) : rank == holders.front(); }
  /// What a holder updates, and keeps masters and optimiser state for.
  Interval share(int rank) const;
  /// The type in which gradients travel, when training in `work`.
  DType exchange_type(DType work) const;
  bool used_by(const Block& block) const;
  /// The first of these blocks that uses a member, or kNone. Backward completes the bucket there.
  int first_user(const Model& model, BlockRange range) const;
};

/// Puts every parameter in one bucket. Dense buckets fill in the order of the backward pass.
/// The model has the plan's shards.
std::vector<Bucket> make_buckets(const Plan& plan, const Model& model);

}  // namespace baton::parallel
