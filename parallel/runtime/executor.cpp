#include "parallel/runtime/executor.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "layers/model/padding.h"
#include "parallel/comm/encoding.h"
#include "parallel/metering/audit.h"
#include "parallel/plan/checker.h"
#include "parallel/runtime/batch_feeder.h"
#include "parallel/runtime/graph_cache.h"
#include "parallel/runtime/rank_memory.h"
#include "parallel/runtime/snapshot_stage.h"
#include "parallel/runtime/snapshots.h"

namespace baton::parallel {

static auto fields_of(StepTotals& totals) {
  return std::tie(totals.loss, totals.gradient_norm, totals.skipped, totals.skipped_in_a_row,
                  totals.loss_scale, totals.exchanged_bytes);
}

namespace {

Program checked_program(const Rank& rank, const Model& model, const Plan& plan,
                        const TrainingOptions& options) {
  validate(plan, model);
  if (plan.ranks() > rank.count) {
    throw std::invalid_argument(
        fmt::format("the plan needs {} ranks, but the job has {}", plan.ranks(), rank.count));
  }
  const std::vector<DType>& types = rank.device.info().working_types;
  if (std::find(types.begin(), types.end(), options.precision) == types.end()) {
    throw std::invalid_argument(fmt::format("--precision={} is not available on {}",
                                            name_of(options.precision), rank.device.info().name));
  }
  Program program = compile(plan, model, count_operations(model, options.limits));
  check(program, model);
  return program;
}

float loss_weight(std::span<const SentencePair> batch, const TrainingOptions& options) {
  std::size_t count = batch.size();
  if (options.loss_per_token) {
    for (const SentencePair& pair : batch) count += pair.target.size();
  }
  return 1 / static_cast<float>(std::max<std::size_t>(count, 1));
}

/// Early on the average forgets faster, as TensorFlow's does, or the first weights would linger.
float average_weight(std::int64_t step, const TrainingOptions& options) {
  return static_cast<float>(std::max(1 - options.moving_average, 9 / (10.0 + step)));
}

Snapshot resized(const Snapshot& snapshot, const Model& from, const Model& to) {
  return {baton::resized(snapshot.weights, from, to),
          baton::resized(snapshot.first_moments, from, to),
          baton::resized(snapshot.second_moments, from, to),
          snapshot.updates,
          snapshot.loss_scale,
          snapshot.updates_at_scale,
          baton::resized(snapshot.averages, from, to)};
}

std::vector<Arena> take_slots(Arena& memory, const MemoryNeed& need) {
  std::vector<Arena> slots;
  slots.reserve(need.slots);
  for (int s = 0; s < need.slots; ++s) slots.emplace_back(memory.take_bytes(need.slot), need.slot);
  return slots;
}

/// Lets a stream finish with the members declared before this one, ahead of their destruction.
class Drain {
 public:
  explicit Drain(Stream& stream) : stream_(stream) {}
  ~Drain() {
    try {
      stream_.synchronize();
    } catch (const std::exception&) {
      // A device that has failed runs nothing more.
    }
  }
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;

 private:
  Stream& stream_;
};

/// All that a rank within the plan has on its device.
struct Worker {
  Worker(Rank& rank, Stream& stream, const Model& model, const Plan& plan, const Program& program,
         const TrainingOptions& options)
      : asynchronous(rank.device.info().asynchronous),
        packer(model, plan.micro_batches, program.ranks[rank.index].micro_batches, asynchronous,
               options.limits.positions > 0, plan.time_slices),
        assignment{model, program, options, packer, rank.index},
        need(measure_memory(assignment, rank.device)),
        buffer(allocate_memory(need, rank.device)),
        memory(buffer.get(), need.total()),
        store(assignment, memory),
        block(memory.take_bytes(need.batch)),
        feeder(packer, options.limits, rank.device, stream, block),
        interpreter(assignment, rank.device, stream,
                    overlaps_passes(rank.device.info(), plan.ranks()), store, block,
                    take_slots(memory, need)),
        graphs(assignment.own().actions, interpreter, stream,
               asynchronous && options.graphs ? options.recorded_shapes : 0,
               options.traced_updates > 0),
        meter(assignment.own().actions, rank.device, stream, options.traced_updates),
        stage(model, rank.device, stream),
        drain(stream),
        exchange(assignment, rank.communicator, stream) {
    store.initialize(stream);
  }

  bool asynchronous;
  BatchPacker packer;
  Assignment assignment;
  MemoryNeed need;
  Buffer buffer;
  Arena memory;
  ParameterStore store;
  void* block;
  BatchFeeder feeder;
  Interpreter interpreter;
  GraphCache graphs;
  Meter meter;
  SnapshotStage stage;
  Drain drain;
  Exchange exchange;
};

}  // namespace

const Model& TrainingOptions::on_device(const Model& model) const {
  return pad_units ? padded_for(model, precision) : model;
}

class Executor::Impl {
 public:
  Impl(Rank& rank, const Model& model, const Plan& plan, const TrainingOptions& options)
      : rank_(rank),
        plan_(plan),
        options_(options),
        given_(model),
        whole_(options.on_device(model)),
        program_(checked_program(rank, whole_, plan, options)),
        model_(whole_.with_softmax_shards(plan.softmax_shards)) {
    rank.device.bind();
    stream_ = rank.device.make_stream(Priority::kHigh);
    // Connecting takes device memory too. It goes first, so that a shortage gets our own message.
    connect(rank.communicator, program_);
    if (rank.index < plan.ranks())
      worker_.emplace(rank, *stream_, model_, plan, program_, options_);
    if (worker_ && padded()) load({initial_weights(given_, options.seed)});
  }

  void load(const Snapshot& snapshot) {
    for (const auto* list : {&snapshot.weights, &snapshot.first_moments, &snapshot.second_moments,
                             &snapshot.averages}) {
      validate(*list, given_);
    }
    if (!worker_) return;
    if (padded()) return take_over(resized(snapshot, given_, whole_));
    take_over(snapshot);
  }

  void take_over(const Snapshot& snapshot) {
    const SnapshotMover mover = make_mover();
    TrainState state = read_state();
    for (const auto& [which, list] : lists(true)) mover.load(which, snapshot.*list);
    if (averages() && snapshot.averages.empty()) mover.load(Kept::kAverage, snapshot.weights);
    if (snapshot.updates > 0) state.updates = snapshot.updates;
    if (scales_loss() && snapshot.loss_scale > 0) {
      state.loss_scale = snapshot.loss_scale;
      state.updates_at_scale = snapshot.updates_at_scale;
    }
    write_state(state);
  }

  void step(std::span<const SentencePair> batch, std::int64_t step, float learning_rate) {
    rank_.control.progress();
    if (!worker_) return;
    turn_to(Use::kHost);
    const StepInputs inputs{
        .dropout_key = random::key_for(options_.seed, random::Use::kDropout, step),
        .learning_rate = learning_rate,
        .loss_weight = loss_weight(batch, options_),
        .average_weight = average_weight(step, options_)};
    // All that may take the host long comes first, so that the meter sees if the device runs dry.
    const BatchShape shape = worker_->feeder.pack(batch, inputs);
    worker_->meter.begin(step, worker_->graphs.prepare(shape));
    worker_->feeder.send(shape);
    worker_->graphs.run(shape, worker_->exchange, worker_->meter);
  }

  StepTotals take_totals() {
    const StepTotals own = worker_ ? take_own_totals() : StepTotals{};
    const std::vector<std::string> all = rank_.control.all_gather(encode(own));
    // Ranks agree on every update, so rank 0 speaks for all but the loss and the traffic.
    auto totals = decode<StepTotals>(all.front());
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      const auto other = decode<StepTotals>(all[rank]);
      totals.loss += other.loss;
      totals.exchanged_bytes += other.exchanged_bytes;
    }
    return totals;
  }

  Snapshot snapshot(bool with_optimizer) {
    Snapshot snapshot = read_counters();
    const SnapshotMover mover = make_mover();
    for (const auto& [which, list] : lists(with_optimizer)) snapshot.*list = mover.gather(which);
    if (padded()) return resized(snapshot, whole_, given_);
    return snapshot;
  }

  PendingSnapshot start_snapshot() {
    // When rank 0 has everything, a snapshot asks nothing of the others.
    std::vector<SnapshotStage::Part> parts;
    for (const auto& [which, list] : lists(true)) {
      parts.push_back({list, make_mover().resident(which)});
    }
    if (SnapshotStage::takes(parts) && worker_->asynchronous) {
      return without_padding(worker_->stage.start(read_counters(), std::move(parts)));
    }
    return {std::make_shared<const Snapshot>(snapshot(true))};
  }

  std::vector<Tensor> resident_weights() {
    stream_->synchronize();
    if (padded()) return {};
    return make_mover().resident(averages() ? Kept::kAverage : Kept::kMaster);
  }

  void turn_to(Use use) {
    if (worker_) worker_->meter.turn_to(use);
  }

  Usage usage() {
    const std::vector<std::string> all =
        rank_.control.gather(worker_ ? to_bytes(worker_->meter.read()) : "");
    if (rank_.index != 0) return {plan_};
    std::vector<Meter::Reading> readings(plan_.ranks());
    std::transform(all.begin(), all.begin() + plan_.ranks(), readings.begin(), reading_from);
    return {plan_, audit(program_, model_, readings)};
  }

  Stream& stream() { return *stream_; }

 private:
  bool averages() const { return options_.moving_average > 0; }
  bool scales_loss() const { return options_.precision == DType::kF16; }

  bool padded() const { return &whole_ != &given_; }

  PendingSnapshot without_padding(const PendingSnapshot& wide) const {
    if (!padded()) return wide;
    const auto narrow = std::make_shared<Snapshot>();
    return {narrow, std::async(std::launch::async, [narrow, wide, &from = whole_, &to = given_] {
              *narrow = resized(wide.get(), from, to);
            })};
  }

  /// A snapshot without its tensors.
  Snapshot read_counters() {
    const TrainState state = worker_ ? read_state() : TrainState{};
    Snapshot snapshot{.updates = state.updates};
    if (scales_loss()) {
      snapshot.loss_scale = state.loss_scale;
      snapshot.updates_at_scale = state.updates_at_scale;
    }
    return snapshot;
  }

  /// What a snapshot holds of each parameter, and where.
  std::vector<std::pair<Kept, std::vector<HostTensor> Snapshot::*>> lists(
      bool with_optimizer) const {
    std::vector lists{std::pair(Kept::kMaster, &Snapshot::weights)};
    if (with_optimizer && options_.optimizer == Optimizer::kAdam) {
      lists.emplace_back(Kept::kFirstMoment, &Snapshot::first_moments);
      lists.emplace_back(Kept::kSecondMoment, &Snapshot::second_moments);
    }
    if (with_optimizer && averages()) lists.emplace_back(Kept::kAverage, &Snapshot::averages);
    return lists;
  }

  SnapshotMover make_mover() {
    return {rank_, model_, program_, worker_ ? &worker_->store : nullptr, *stream_};
  }

  TrainState read_state() {
    // A copy to ordinary host memory would wait inside the driver, where it can hold up an abort.
    stream_->synchronize();
    TrainState state;
    stream_->copy_bytes(worker_->store.state(), &state, sizeof state);
    stream_->synchronize();
    return state;
  }

  void write_state(const TrainState& state) {
    stream_->copy_bytes(&state, worker_->store.state(), sizeof state);
    stream_->synchronize();
  }

  StepTotals take_own_totals() {
    TrainState state = read_state();
    const StepTotals totals{.loss = std::exchange(state.loss_sum, 0),
                            .gradient_norm = std::exchange(state.norm_sum, 0),
                            .skipped = std::exchange(state.skipped, 0),
                            .skipped_in_a_row = state.skipped_in_a_row,
                            .loss_scale = state.loss_scale,
                            .exchanged_bytes = worker_->exchange.take_bytes()};
    write_state(state);
    return totals;
  }

  Rank& rank_;
  Plan plan_;
  TrainingOptions options_;
  const Model& given_;
  const Model& whole_;  // With any padding.
  Program program_;
  const Model& model_;  // With the plan's shards.
  std::unique_ptr<Stream> stream_;
  std::optional<Worker> worker_;  // Absent on a rank beyond the plan.
};

Executor::Executor(Rank& rank, const Model& model, const Plan& plan, const TrainingOptions& options)
    : impl_(std::make_unique<Impl>(rank, model, plan, options)) {}

Executor::~Executor() = default;

void Executor::load(const Snapshot& snapshot) {
  impl_->load(snapshot);
}

void Executor::step(std::span<const SentencePair> batch, std::int64_t step, float learning_rate) {
  impl_->step(batch, step, learning_rate);
}

StepTotals Executor::take_totals() {
  return impl_->take_totals();
}

Snapshot Executor::snapshot(bool with_optimizer) {
  return impl_->snapshot(with_optimizer);
}

PendingSnapshot Executor::start_snapshot() {
  return impl_->start_snapshot();
}

std::vector<Tensor> Executor::resident_weights() {
  return impl_->resident_weights();
}

void Executor::turn_to(Use use) {
  impl_->turn_to(use);
}

Usage Executor::usage() {
  return impl_->usage();
}

Stream& Executor::stream() {
  return impl_->stream();
}

}  // namespace baton::parallel
