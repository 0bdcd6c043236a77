#include "parallel/runtime/parameter_store.h"

#include <algorithm>
#include <array>

namespace baton::parallel {
namespace {

/// A matrix from the start of a contiguous tensor. It may run on into the tensors that follow.
Tensor matrix_at(const Tensor& start, std::int64_t rows, std::int64_t cols) {
  return start ? Tensor::dense(start.data, start.type, rows, cols) : Tensor{};
}

Tensor member_of(const Tensor& bucket, const Bucket::Member& member, const ParameterSpec& spec) {
  return bucket.slice_cols(member.offset, spec.padded_size()).reshape(spec.padded_rows, spec.cols);
}

/// Whole dense buckets can be updated together with their neighbours.
bool mergeable(const Bucket& bucket) {
  return !bucket.sharded && bucket.table == kNoId;
}

/// Memory as ints, which every device can clear.
Tensor as_ints(void* data, std::size_t bytes) {
  return Tensor::dense(data, DType::kI32, 1,
                       static_cast<std::int64_t>(bytes / sizeof(std::int32_t)));
}

}  // namespace

Interval share_of(const Bucket& bucket, const Bucket::Member& member, const Model& model,
                  int rank) {
  const Interval share = bucket.share(rank);
  const std::int64_t size = model.parameters()[member.id].size();
  return {std::clamp<std::int64_t>(share.begin - member.offset, 0, size),
          std::clamp<std::int64_t>(share.end - member.offset, 0, size)};
}

ParameterStore::ParameterStore(const Assignment& assignment, Arena& memory)
    : assignment_(assignment),
      work_(assignment.options.precision),
      held_(assignment.program.buckets.size()),
      views_(assignment.model.make_views()),
      table_rows_(held_.size()) {
  for (int b = 0; b < std::ssize(held_); ++b) {
    if (bucket_at(b).held_by(assignment.rank)) order_.push_back(b);
  }
  std::stable_partition(order_.begin(), order_.end(),
                        [&](int b) { return mergeable(bucket_at(b)); });

  const std::size_t mark = memory.used();
  state_ = static_cast<TrainState*>(memory.take_bytes(sizeof(TrainState)));
  squares_ = memory.take(DType::kF64, 1, 1);
  lay_out(memory);
  everything_ = as_ints(state_, memory.used() - mark);
  find_runs();

  for (const int b : order_) {
    for (const Bucket::Member& member : bucket_at(b).members) {
      const ParameterSpec& spec = assignment.model.parameters()[member.id];
      views_.weights[member.id] = member_of(held_[b].weights, member, spec);
      if (!spec.table) views_.gradients[member.id] = member_of(held_[b].gradient, member, spec);
    }
  }
}

/// One kind of tensor after another. Buckets are whole granules, so neighbours touch.
void ParameterStore::lay_out(Arena& memory) {
  const DType fp32 = accumulator_of(work_);
  for (const int b : order_) held_[b].weights = memory.take(work_, 1, bucket_at(b).size);
  for (const int b : order_) {
    const ParameterId table = bucket_at(b).table;
    if (table == kNoId) {
      held_[b].gradient = memory.take(fp32, 1, bucket_at(b).size);
    } else {
      const Tensor rows =
          assignment_.packer.table_rows(assignment_.largest_shape(), nullptr, table);
      held_[b].gradient = memory.take(fp32, rows.cols, assignment_.model.parameters()[table].cols);
    }
  }
  for (const int b : order_) {
    const Interval share = bucket_at(b).share(assignment_.rank);
    held_[b].master = work_ == fp32 ? held_[b].weights.slice_cols(share.begin, share.size())
                                    : memory.take(fp32, 1, share.size());
  }
  if (assignment_.options.optimizer == Optimizer::kAdam) {
    for (const int b : order_) held_[b].first_moment = memory.take(fp32, 1, held_[b].master.cols);
    for (const int b : order_) held_[b].second_moment = memory.take(fp32, 1, held_[b].master.cols);
  }
  if (assignment_.options.moving_average > 0) {
    for (const int b : order_) held_[b].average = memory.take(fp32, 1, held_[b].master.cols);
  }
  for (const int b : order_) {
    if (!bucket_at(b).half) continue;
    const Tensor& like = held_[b].gradient;
    held_[b].packed = memory.take(bucket_at(b).exchange_type(work_), like.rows, like.cols);
  }
}

void ParameterStore::find_runs() {
  const bool shared = assignment_.program.shares_norm();
  for (const int b : order_) {
    const bool counted = !shared || bucket_at(b).owned_by(assignment_.rank);
    if (runs_.empty() || !mergeable(bucket_at(b)) || runs_.back().counted != counted) {
      runs_.push_back({.bucket = b, .counted = counted});
    }
    runs_.back().size += held_[b].master.cols;
  }
}

void ParameterStore::initialize(Stream& stream) {
  stream.run(op::Zero{everything_});
  for (const int b : order_) {
    for (const Bucket::Member& member : bucket_at(b).members) {
      const ParameterSpec& spec = assignment_.model.parameters()[member.id];
      set_weights(b, member, stream, [&](const Tensor& to) {
        stream.run(spec.initial_values(assignment_.options.seed, to));
      });
    }
    if (held_[b].average) stream.run(op::Copy{.from = held_[b].master, .to = held_[b].average});
  }
  const TrainState fresh{.loss_scale = work_ == DType::kF16 ? kInitialLossScale : 1};
  stream.copy_bytes(&fresh, state_, sizeof fresh);
  stream.synchronize();
}

void ParameterStore::set_weights(int bucket, const Bucket::Member& member, Stream& stream,
                                 const std::function<void(const Tensor&)>& fill) {
  const Held& held = held_[bucket];
  const std::int64_t size = assignment_.model.parameters()[member.id].size();
  const Tensor weights = held.weights.slice_cols(member.offset, size);
  if (work_ == accumulator_of(work_)) {
    fill(weights);
    return;
  }
  // A share of the masters is too small to pass through, but the gradient is free between updates.
  const bool sharded = bucket_at(bucket).sharded;
  const Tensor whole = (sharded ? held.gradient : held.master).slice_cols(member.offset, size);
  fill(whole);
  stream.run(op::Copy{.from = whole, .to = weights});
  const Interval share = share_of(bucket_at(bucket), member, assignment_.model, assignment_.rank);
  if (sharded && share.size() > 0) {
    stream.run(op::Copy{.from = whole.slice_cols(share.begin, share.size()),
                        .to = kept(Kept::kMaster, bucket, member)});
  }
}

Tensor ParameterStore::kept(Kept which, int bucket, const Bucket::Member& member) const {
  const Held& held = held_[bucket];
  const Interval part = share_of(bucket_at(bucket), member, assignment_.model, assignment_.rank);
  if (part.size() == 0) return {};
  const std::array all{held.master, held.first_moment, held.second_moment, held.average};
  const std::int64_t first =
      member.offset + part.begin - bucket_at(bucket).share(assignment_.rank).begin;
  return all[static_cast<std::size_t>(which)].slice_cols(first, part.size());
}

void ParameterStore::begin(const BatchShape& shape, void* block) {
  step_ = BatchPacker::step_inputs(block);
  views_.gradient_started.assign(views_.gradient_started.size(), false);
  for (const int b : order_) {
    const ParameterId table = bucket_at(b).table;
    if (table == kNoId) continue;
    table_rows_[b] = assignment_.packer.table_rows(shape, block, table);
    views_.gradients[table] = in_use(b, held_[b].gradient);
  }
}

/// The part of a bucket's fp32 or packed gradient that a batch of the present shape fills.
Tensor ParameterStore::in_use(int bucket, const Tensor& gradient) const {
  return table_rows_[bucket] ? gradient.slice_rows(0, table_rows_[bucket].cols) : gradient;
}

/// The part of that whose sum this rank gets.
Tensor ParameterStore::own_part(int bucket, const Tensor& gradient) const {
  if (!bucket_at(bucket).sharded) return in_use(bucket, gradient);
  const Interval share = bucket_at(bucket).share(assignment_.rank);
  return gradient.slice_cols(share.begin, share.size());
}

void ParameterStore::pack(int bucket, Stream& stream) const {
  const Held& held = held_[bucket];
  if (held.packed) {
    stream.run(op::Copy{.from = in_use(bucket, held.gradient), .to = in_use(bucket, held.packed)});
    return;
  }
  // No block writes the gaps between parameters, which the last reduce-scatter left undefined.
  const std::vector<Bucket::Member>& members = bucket_at(bucket).members;
  for (std::size_t m = 0; m < members.size(); ++m) {
    const std::int64_t begin = members[m].offset + views_.gradients[members[m].id].size();
    const std::int64_t end = m + 1 < members.size() ? members[m + 1].offset : held.gradient.cols;
    if (begin < end) stream.run(op::Zero{held.gradient.slice_cols(begin, end - begin)});
  }
}

void ParameterStore::unpack(int bucket, Stream& stream) const {
  const Held& held = held_[bucket];
  stream.run(
      op::Copy{.from = own_part(bucket, held.packed), .to = own_part(bucket, held.gradient)});
}

op::Update ParameterStore::update_of(const Run& run) const {
  const Held& held = held_[run.bucket];
  const Bucket& bucket = bucket_at(run.bucket);
  std::int64_t rows = 1;
  std::int64_t cols = run.size;
  float weight_decay = assignment_.options.weight_decay;
  Tensor gradient = own_part(run.bucket, held.gradient);
  if (bucket.table == kNoId) {
    gradient = matrix_at(gradient, rows, cols);
  } else {
    rows = assignment_.model.parameters()[bucket.table].trainable_rows;
    // Decay reaches every row, and so would shrink the frozen ones.
    if (!assignment_.model.parameters()[bucket.table].frozen.empty()) weight_decay = 0;
    cols = gradient.cols;
  }
  const Interval share = bucket.share(assignment_.rank);
  const Tensor weights = held.weights.slice_cols(share.begin, share.size());
  return {.optimizer = assignment_.options.optimizer,
          .master = matrix_at(held.master, rows, cols),
          .weights = weights.data == held.master.data ? Tensor{} : matrix_at(weights, rows, cols),
          .gradient = gradient,
          .rows = table_rows_[run.bucket],
          .first_moment = matrix_at(held.first_moment, rows, cols),
          .second_moment = matrix_at(held.second_moment, rows, cols),
          .step = step_,
          .state = state_,
          .adam = assignment_.options.adam,
          .weight_decay = weight_decay,
          .average = matrix_at(held.average, rows, cols)};
}

void ParameterStore::sum_squares(Stream& stream) const {
  std::vector<op::Any> totals;
  for (const Run& run : runs_) {
    if (!run.counted) continue;
    totals.emplace_back(op::Total{.from = update_of(run).gradient,
                                  .total = squares_.as<double>(),
                                  .squares = true,
                                  .accumulate = !totals.empty()});
  }
  if (totals.empty()) totals.emplace_back(op::Zero{as_ints(squares_.data, squares_.bytes())});
  stream.run_together(totals);
}

void ParameterStore::update(Stream& stream) const {
  stream.run(op::PrepareUpdate{.squares = squares_,
                               .state = state_,
                               .max_norm = assignment_.options.max_gradient_norm,
                               .dynamic_scale = work_ == DType::kF16,
                               .adam = assignment_.options.adam});
  std::vector<op::Any> updates;
  updates.reserve(runs_.size());
  for (const Run& run : runs_) updates.emplace_back(update_of(run));
  stream.run_together(updates);
}

Tensor ParameterStore::tensor_of(const PlannedTransfer& transfer) const {
  if (transfer.kind == TransferKind::kNorm) return squares_;
  const Held& held = held_.at(transfer.bucket);
  if (transfer.kind == TransferKind::kGather) return held.weights;
  return in_use(transfer.bucket, held.packed ? held.packed : held.gradient);
}

}  // namespace baton::parallel
