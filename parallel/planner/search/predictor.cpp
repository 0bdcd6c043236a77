#include "parallel/planner/search/predictor.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "parallel/planner/profiling/stage_benchmark.h"

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

/// About what a context, cuBLAS's work spaces, NCCL's buffers and the recorded graphs take.
constexpr std::size_t kGpuReserve = std::size_t{3} << 29;
/// Narrowing or widening a gradient moves six bytes for each four that the norm reads.
constexpr double kConversionOverNorm = 1.5;
/// Adding reads two tensors and writes one.
constexpr double kAdditionOverNorm = 3;
/// A CPU rank's transfer has to wake other threads, which takes about this long on a busy host. A
/// GPU's host runs ahead of it, and so hides such delays.
constexpr double kWakingSeconds = 100e-6;
/// About this share of a wavefront's ranks compute at any one time.
constexpr double kBusyShare = 0.75;
/// A GPU that stops between two graphs to signal or await a transfer loses about this long, even if
/// the data is there already. It is the usual gap in a trace of an H200.
constexpr double kStopSeconds = 11e-6;

/// What a stretch of compute costs to begin, after a transfer's start or its wait.
double resumption(const Profile& profile, const Device& device) {
  return std::max(profile.launch, device.info().asynchronous ? kStopSeconds : 0);
}

/// To the nanosecond, which keeps a plan's file readable.
double milliseconds(double seconds) {
  return std::round(seconds * 1e9) / 1e6;
}

/// A GPU takes in the next batch while it works on this one.
std::size_t batch_bytes(const BatchPacker& packer, const Workload& workload, const Device& device) {
  const std::size_t bytes = packer.bytes(packer.largest_shape(workload.options.limits));
  return round_up(bytes, kAlignment) * (device.info().asynchronous ? 2 : 1);
}

}  // namespace

std::size_t MemoryBudget::for_each_of(int ranks) const {
  const std::size_t share = bytes / std::min(ranks, sharers);
  return limit > 0 ? std::min(limit, share) : share;
}

std::size_t usable_memory(const DeviceInfo& device) {
  if (device.kind == DeviceKind::kCpu) return device.memory_bytes;
  return device.memory_bytes - std::min(kGpuReserve, device.memory_bytes / 4);
}

bool fits_alone(const Workload& workload, Device& device, int micro_batches, std::size_t memory) {
  std::vector<int> all(micro_batches);
  std::iota(all.begin(), all.end(), 0);
  MemoryNeed need = stage_memory(workload, device, workload.model.all_blocks(), micro_batches);
  need.batch = batch_bytes(workload.packer(micro_batches, all, device.info()), workload, device);
  return need.total() <= memory;
}

Predictor::Predictor(const Workload& workload, Device& device, const Profile& profile,
                     const Topology& topology)
    : workload_(workload),
      device_(device),
      profile_(profile),
      topology_(topology),
      operations_(count_operations(workload.model, workload.options.limits)) {}

Prediction Predictor::predict(const Plan& plan) {
  // These are the executor's own arguments, and so its own lists.
  const Program program = compile(plan, workload_.model, operations_);
  const Simulation run = simulate(program, durations_of(program, plan.micro_batches), topology_);
  const double computing =
      std::accumulate(run.compute_seconds.begin(), run.compute_seconds.end(), 0.0);
  Prediction prediction{
      .step_seconds = run.step_seconds,
      .idle_share = std::max(1 - computing / plan.ranks() / run.step_seconds, 0.0),
      .memory = memory_of(plan, program)};
  for (const RankProgram& rank : program.ranks) prediction.actions += rank.actions.size();
  prediction.margin_seconds = margin_per_transfer() * most_transfers(program);
  return prediction;
}

double Predictor::step_seconds(const Plan& plan) {
  const Program program = compile(plan, workload_.model, operations_);
  return simulate(program, durations_of(program, plan.micro_batches), topology_).step_seconds;
}

double Predictor::margin_per_transfer() const {
  return device_.info().asynchronous ? 0 : kWakingSeconds;
}

Timing Predictor::timing_of(const Plan& plan) {
  const Model& model = workload_.model.with_softmax_shards(plan.softmax_shards);
  const Split& parts = split(plan.micro_batches);
  const double crowding = 1 + value_at(topology_.crowding, kBusyShare * plan.ranks());
  Timing timing{.duplex = topology_.queueing != Queueing::kOneAtATime};
  for (int b = 0; b < model.block_count(); ++b) {
    const auto time = [&](Kind kind, bool sliced) {
      const double launches = (sliced ? plan.time_slices : 1) * resumption(profile_, device_);
      return milliseconds(crowding *
                          (pass_seconds(parts, model, b, kind, plan.time_slices) + launches));
    };
    const bool sliced = model.block(b).runs_in_slices();
    timing.passes.push_back({time(Kind::kForward, sliced), time(Kind::kBackwardInput, sliced),
                             time(Kind::kBackwardWeights, false)});
  }
  if (plan.stages.size() == 1) return timing;

  double bytes = 0;
  for (const Traffic& one : parts.traffic) {
    bytes += 0.5 * (one.shape.source_length + one.shape.target_length) * one.shape.sentences *
             model.config().units * size_of(one.work) / parts.traffic.size();
  }
  const int farthest = plan.rank_of(static_cast<int>(plan.stages.size()) - 1, 0);
  const double latency = topology_.send_seconds(0, farthest, 1);
  const double slice = topology_.send_seconds(0, farthest, bytes / plan.time_slices);
  timing.latency = milliseconds(latency);
  timing.sequence = milliseconds(std::max(slice - latency, 0.0) * plan.time_slices);
  return timing;
}

double Predictor::update_seconds(const Model& model, ParameterId id) {
  const ParameterSpec& spec = model.parameters()[id];
  const Bucket alone{.size = spec.padded_size(), .table = spec.table ? id : kNoId};
  const UpdateSize size = update_size(workload_, alone, 0, split(1).traffic);
  return profile_.norm * size.summed + profile_.update * size.updated;
}

Breakdown Predictor::break_down(const Plan& plan) {
  const Program program = compile(plan, workload_.model, operations_);
  Durations durations = durations_of(program, plan.micro_batches);
  const double step = simulate(program, durations, topology_).step_seconds;
  std::ranges::fill(durations.transfers, 0);
  const Simulation ideal = simulate(
      program, durations, {.machines = topology_.machines, .crowding = topology_.crowding});
  const double unhindered = std::min(ideal.step_seconds, step);
  const double compute = std::min(std::ranges::max(ideal.compute_seconds), unhindered);
  return {compute, unhindered - compute, step - unhindered};
}

double Predictor::cut_bytes(int cut, int micro_batches) {
  const auto [known, fresh] = split(micro_batches).cut_bytes.try_emplace(cut);
  if (fresh) {
    known->second =
        mean_bytes({.kind = TransferKind::kValues, .values = workload_.model.live_values(cut)}, {},
                   micro_batches);
  }
  return known->second;
}

const MemoryNeed& Predictor::stage_need(BlockRange blocks, int micro_batches) {
  const auto [known, fresh] = split(micro_batches).needs.try_emplace({blocks.begin, blocks.end});
  if (fresh) known->second = stage_memory(workload_, device_, blocks, micro_batches);
  return known->second;
}

Predictor::Split& Predictor::split(int micro_batches) {
  if (const auto known = splits_.find(micro_batches); known != splits_.end()) return known->second;
  const SizeTimes times = profile_.times_at(workload_.sentences() / micro_batches);
  // A profile from elsewhere may be of longer or shorter sentences.
  const double scale = workload_.positions() / profile_.positions;
  Split fresh{PassTimes(workload_.model, times, scale),
              PassTimes(workload_.model, {.blocks = times.blocks}, scale),
              workload_.traffic(micro_batches, device_.info())};
  return splits_.emplace(micro_batches, std::move(fresh)).first->second;
}

double Predictor::mean_bytes(const PlannedTransfer& transfer, const Program& program,
                             int micro_batches) {
  const std::vector<Traffic>& traffic = split(micro_batches).traffic;
  std::size_t bytes = 0;
  for (const Traffic& one : traffic) bytes += bytes_of(transfer, program, workload_.model, one);
  return static_cast<double>(bytes) / static_cast<double>(traffic.size());
}

/// Slices differ by a position, and which are the longer changes with the batch. So this is their
/// mean.
double Predictor::value_bytes(const PlannedTransfer& transfer, const Program& program,
                              int micro_batches) {
  double bytes = 0;
  for (const ValueId id : transfer.values) {
    const auto [known, fresh] =
        split(micro_batches).value_bytes.try_emplace({program.softmax_shards, id});
    if (fresh) {
      known->second = mean_bytes({.kind = transfer.kind, .values = {id}}, program, micro_batches);
    }
    bytes += known->second;
  }
  return bytes / program.time_slice(transfer.slice).count;
}

/// All slices of one pass of a wavefront's block.
double Predictor::pass_seconds(const Split& parts, const Model& model, int block, Kind kind,
                               int time_slices) const {
  const auto [origin, share] = model.parts().origins[block];
  const double whole = parts.serial_passes.seconds(kind, {origin, origin + 1});
  if (!model.block(block).runs_in_slices()) return share * whole;

  // Where slices were not timed, each is taken to cost as much as a further position would.
  double further = kind == Kind::kBackwardWeights ? 0 : whole / (workload_.positions() / 2);
  if (!profile_.slice_costs.empty()) {
    const BlockCost& cost = profile_.slice_costs.at(origin);
    further = kind == Kind::kForward         ? cost.forward
              : kind == Kind::kBackwardInput ? cost.backward_input
                                             : cost.backward_weights;
  }
  return share * whole + (time_slices - 1) * further;
}

Durations Predictor::durations_of(const Program& program, int micro_batches) {
  Durations durations;
  for (const PlannedTransfer& transfer : program.transfers) {
    const double bytes = transfer.crosses_cut() ? value_bytes(transfer, program, micro_batches)
                                                : mean_bytes(transfer, program, micro_batches);
    durations.transfers.push_back(topology_.seconds_of(transfer, program, bytes));
  }
  for (int rank = 0; rank < std::ssize(program.ranks); ++rank) {
    std::vector<double>& seconds = durations.actions.emplace_back();
    double before = profile_.feed + profile_.launch;
    for (const Action& action : program.ranks[rank].actions) {
      if (action.computes()) {
        seconds.push_back(std::exchange(before, 0) +
                          seconds_of(action, program, rank, micro_batches));
      } else {
        seconds.push_back(0);
        before = std::max(before, resumption(profile_, device_));
      }
    }
  }
  return durations;
}

double Predictor::seconds_of(const Action& action, const Program& program, int rank,
                             int micro_batches) {
  const Split& parts = split(micro_batches);
  if (action.kind == Kind::kAddGradients) {
    const double bytes = value_bytes(program.transfers[action.transfer], program, micro_batches);
    return kAdditionOverNorm * profile_.norm * bytes / sizeof(float);
  }
  if (action.micro_batch != kNone && program.wavefront) {
    const Model& model = workload_.model.with_softmax_shards(program.softmax_shards);
    return pass_seconds(parts, model, action.blocks.begin, action.kind, program.time_slices) /
           program.time_slice(action.slice).count;
  }
  if (action.micro_batch != kNone) {
    const bool overlap = overlaps_passes(device_.info(), static_cast<int>(program.ranks.size()));
    return (overlap ? parts.passes : parts.serial_passes).seconds(action.kind, action.blocks);
  }
  if (action.bucket != kNone) {
    const Bucket& bucket = program.buckets[action.bucket];
    if (!bucket.half) return 0;
    const double shares = action.kind == Kind::kPack && bucket.sharded ? bucket.holders.size() : 1;
    return kConversionOverNorm * profile_.norm * shares *
           update_size(workload_, bucket, rank, parts.traffic).summed;
  }
  const bool shared = program.shares_norm();
  double seconds = 0;
  for (const Bucket& bucket : program.buckets) {
    if (!bucket.held_by(rank)) continue;
    const UpdateSize size = update_size(workload_, bucket, rank, parts.traffic);
    if (action.kind == Kind::kUpdate) {
      seconds += profile_.update * size.updated;
    } else if (!shared || bucket.owned_by(rank)) {
      seconds += profile_.norm * size.summed;
    }
  }
  return seconds;
}

/// The replicas of a stage differ only in how many slots they have.
MemoryNeed Predictor::memory_of(const Plan& plan, const Program& program) {
  const Model& model = workload_.model.with_softmax_shards(plan.softmax_shards);
  MemoryNeed fullest;
  for (int stage = 0; stage < std::ssize(plan.stages); ++stage) {
    const int rank = plan.rank_of(stage, 0);
    const BatchPacker packer(model, plan.micro_batches, program.ranks[rank].micro_batches,
                             device_.info().asynchronous, workload_.options.limits.positions > 0,
                             plan.time_slices);
    const Assignment assignment{model, program, workload_.options, packer, rank};
    MemoryNeed need;
    if (program.wavefront) {
      need = measure_memory(assignment, device_);
    } else {
      Arena memory = Arena::measuring();
      const ParameterStore store(assignment, memory);
      need = {.parameters = memory.used(),
              .slot = stage_need(plan.stages[stage].blocks.span(), plan.micro_batches).slot};
    }
    need.batch = batch_bytes(packer, workload_, device_);
    for (int replica = 0; replica < plan.stages[stage].replicas; ++replica) {
      need.slots = std::max(need.slots, program.ranks[rank + replica].slots);
    }
    if (need.total() > fullest.total()) fullest = need;
  }
  return fullest;
}

}  // namespace baton::parallel
