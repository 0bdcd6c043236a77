#include "parallel/plan/buckets.h"

#include <algorithm>
#include <set>

namespace baton::parallel {
namespace {

/// The blocks, stages and ranks that use one parameter.
struct Users {
  int first_block = kNone;
  int stages = 0;
  Group holders;
};

/// By parameter.
std::vector<Users> find_users(const Plan& plan, const Model& model) {
  std::vector<Users> users(model.parameters().size());
  for (int b = model.block_count() - 1; b >= 0; --b) {
    for (const ParameterId id : model.block(b).parameters()) users[id].first_block = b;
  }
  int first_rank = 0;
  for (const Stage& stage : plan.stages) {
    std::set<ParameterId> held;
    for (const int b : stage.blocks.list()) {
      held.insert(model.block(b).parameters().begin(), model.block(b).parameters().end());
    }
    for (const ParameterId id : held) {
      ++users[id].stages;
      for (int r = 0; r < stage.replicas; ++r) users[id].holders.push_back(first_rank + r);
    }
    first_rank += stage.replicas;
  }
  return users;
}

void add(Bucket& bucket, ParameterId id, const ParameterSpec& spec, const Users& users) {
  bucket.members.push_back({id, bucket.size});
  bucket.size += round_up(spec.padded_size(), kGranule);
  bucket.holders = users.holders;
  if (spec.table) bucket.table = id;
}

/// Moves a bucket to the list, unless it is empty.
void close(Bucket& bucket, const Plan& plan, std::vector<Bucket>& buckets) {
  if (bucket.members.empty()) return;
  bucket.half = plan.half_exchange && bucket.exchanged();
  bucket.sharded = plan.sharded_update && bucket.exchanged() && bucket.table == kNoId;
  if (bucket.sharded) {
    bucket.size = round_up(bucket.size, kGranule * std::ssize(bucket.holders));
  }
  buckets.push_back(std::move(bucket));
  bucket = {};
}

}  // namespace

bool Bucket::held_by(int rank) const {
  return std::binary_search(holders.begin(), holders.end(), rank);
}

Interval Bucket::share(int rank) const {
  if (!sharded) return {0, size};
  const std::int64_t part = size / std::ssize(holders);
  const std::int64_t index = std::find(holders.begin(), holders.end(), rank) - holders.begin();
  return {index * part, (index + 1) * part};
}

DType Bucket::exchange_type(DType work) const {
  if (!half) return accumulator_of(work);
  return work == DType::kF16 ? DType::kF16 : DType::kBF16;
}

bool Bucket::used_by(const Block& block) const {
  return std::ranges::any_of(members, [&](const Member& member) {
    return std::ranges::count(block.parameters(), member.id) > 0;
  });
}

int Bucket::first_user(const Model& model, BlockRange range) const {
  for (int b = range.begin; b < range.end; ++b) {
    if (used_by(model.block(b))) return b;
  }
  return kNone;
}

std::vector<Bucket> make_buckets(const Plan& plan, const Model& model) {
  const std::vector<Users> users = find_users(plan, model);
  std::vector<Bucket> buckets;
  for (auto stage = plan.stages.rbegin(); stage != plan.stages.rend(); ++stage) {
    Bucket filling;
    for (int b = stage->blocks.span().end - 1; b >= stage->blocks.span().begin; --b) {
      if (!stage->blocks.contains(b)) continue;
      for (const ParameterId id : model.parameters_of({b, b + 1})) {
        if (users[id].first_block != b) continue;
        const ParameterSpec& spec = model.parameters()[id];
        Bucket alone;
        add(spec.table || users[id].stages > 1 ? alone : filling, id, spec, users[id]);
        close(alone, plan, buckets);
      }
      if (filling.size * sizeof(float) >= plan.bucket_bytes) close(filling, plan, buckets);
    }
    close(filling, plan, buckets);
  }
  return buckets;
}

}  // namespace baton::parallel
