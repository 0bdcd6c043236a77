#include "parallel/planner/profiling/stage_benchmark.h"

#include <algorithm>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

int rank_of(BlockRange blocks) {
  return blocks.begin > 0 ? 1 : 0;
}

/// A pipeline in which one rank has these blocks. That rank receives all that it ever will, and
/// then takes micro-batch 0 forward and back. The others do nothing.
Program lone_stage(const Model& model, BlockRange blocks, int time_slices) {
  Plan plan;
  for (const BlockRange range :
       {BlockRange{0, blocks.begin}, blocks, BlockRange{blocks.end, model.block_count()}}) {
    if (range.end > range.begin) plan.stages.push_back({range});
  }
  Program program{.buckets = make_buckets(plan, model), .time_slices = time_slices};
  program.ranks.resize(plan.stages.size());
  const int rank = rank_of(blocks);
  if (blocks.begin > 0) {
    program.transfers.push_back({.kind = TransferKind::kValues,
                                 .ranks = {rank - 1, rank},
                                 .micro_batch = 0,
                                 .values = model.live_values(blocks.begin)});
  }
  if (blocks.end < model.block_count()) {
    program.transfers.push_back({.kind = TransferKind::kGradients,
                                 .ranks = {rank + 1, rank},
                                 .micro_batch = 0,
                                 .values = model.live_values(blocks.end)});
  }
  RankProgram& own = program.ranks[rank] = {.blocks = blocks, .micro_batches = {0}, .slots = 1};
  for (int t = 0; t < std::ssize(program.transfers); ++t) {
    own.actions.push_back({.kind = Kind::kStart, .slot = 0, .transfer = t});
  }
  std::ranges::copy(passes_one_by_one(model, blocks, time_slices), std::back_inserter(own.actions));
  return program;
}

std::vector<double> seconds_between(const std::vector<std::unique_ptr<Event>>& marks) {
  marks.back()->synchronize();
  std::vector<double> seconds;
  for (std::size_t m = 1; m < marks.size(); ++m) {
    seconds.push_back(marks[m]->seconds_since(*marks[m - 1]));
  }
  return seconds;
}

}  // namespace

std::vector<Action> passes_one_by_one(const Model& model, BlockRange blocks, int time_slices) {
  std::vector<Action> forward;
  std::vector<Action> backward;  // The last first.
  for (int b = blocks.begin; b < blocks.end; ++b) {
    const auto add = [&](std::vector<Action>& passes, Kind kind, bool sliced) {
      const int parts = sliced ? time_slices : 1;
      for (int s = 0; s < parts; ++s) {
        passes.push_back({.kind = kind,
                          .blocks = {b, b + 1},
                          .micro_batch = 0,
                          .slot = 0,
                          .slice = parts > 1 ? s : kNone});
      }
    };
    add(forward, Kind::kForward, model.block(b).runs_in_slices());
    add(backward, Kind::kBackwardWeights, false);
    add(backward, Kind::kBackwardInput, model.block(b).runs_in_slices());
  }
  forward.insert(forward.end(), backward.rbegin(), backward.rend());
  return forward;
}

MemoryNeed stage_memory(const Workload& workload, Device& device, BlockRange blocks,
                        int micro_batches, int time_slices) {
  const Program program = lone_stage(workload.model, blocks, time_slices);
  const BatchPacker packer = workload.packer(micro_batches, {0}, device.info(), time_slices);
  return measure_memory({workload.model, program, workload.options, packer, rank_of(blocks)},
                        device);
}

std::vector<BlockRange> ranges_that_fit(const Workload& workload, Device& device,
                                        std::size_t memory, int micro_batches, int time_slices) {
  const int blocks = workload.model.block_count();
  std::vector<BlockRange> ranges;
  for (int begin = 0; begin < blocks; begin = ranges.back().end) {
    BlockRange range{begin, blocks};
    while (stage_memory(workload, device, range, micro_batches, time_slices).total() > memory) {
      if (--range.end == begin) return {};
    }
    ranges.push_back(range);
  }
  return ranges;
}

StageBenchmark::StageBenchmark(const Workload& workload, Device& device, Stream& stream,
                               BlockRange blocks, int micro_batches, int ranks, int time_slices)
    : workload_(workload),
      device_(device),
      stream_(stream),
      micro_batches_(micro_batches),
      program_(lone_stage(workload.model, blocks, time_slices)),
      packer_(workload.packer(micro_batches, {0}, device.info(), time_slices)),
      assignment_{workload.model, program_, workload.options, packer_, rank_of(blocks)},
      need_(measure_memory(assignment_, device)),
      buffer_(allocate_memory(need_, device)),
      staging_(device.allocate_host(need_.batch)),
      memory_(buffer_.get(), need_.total()),
      store_(assignment_, memory_),
      block_(memory_.take_bytes(need_.batch)),
      interpreter_(assignment_, device, stream, overlaps_passes(device.info(), ranks), store_,
                   block_, {Arena(memory_.take_bytes(need_.slot), need_.slot)}) {
  store_.initialize(stream);
}

StageBenchmark::~StageBenchmark() {
  try {
    stream_.synchronize();
  } catch (const std::exception&) {
    // A device that has failed runs nothing more.
  }
}

double StageBenchmark::feed(const SampleBatch& batch) {
  // The rate is zero, so that the weights stay as they are however often they are updated.
  const StepInputs step{.loss_weight = 1 / static_cast<float>(batch.pairs().size())};
  Marks marks;
  for (int m = 0; m < 2; ++m) marks.push_back(device_.make_event(true));
  stream_.synchronize();
  stream_.record(*marks[0]);
  shape_ = packer_.pack(batch.pairs(), step, staging_.get());
  // A host that runs ahead of its device packs while that is busy.
  if (device_.info().asynchronous) stream_.record(*marks[0]);
  stream_.copy_bytes(staging_.get(), block_, packer_.bytes(shape_));
  stream_.record(*marks[1]);
  return seconds_between(marks).front();
}

std::vector<double> StageBenchmark::learn(std::vector<Action> actions) {
  stream_.synchronize();
  graphs_.clear();
  actions_ = std::move(actions);
  for (Action& action : actions_) action.micro_batch = action.slot = 0;
  for (const Tensor& received : begin()) stream_.run(op::Zero{received});
  const Marks marks = make_marks();
  run(marks);
  if (device_.info().asynchronous && workload_.options.graphs) {
    begin();
    for (const Action& action : actions_) {
      graphs_.push_back(stream_.capture([&] { interpreter_.compute(action); }));
    }
  }
  return seconds_between(marks);
}

void StageBenchmark::play() {
  run({});
}

std::vector<double> StageBenchmark::time(int rounds) {
  std::vector<Marks> marks(rounds);
  for (Marks& round : marks) round = make_marks();
  // The clock starts behind a run, so that the queue is full, as it is in training.
  if (device_.info().asynchronous) play();
  for (const Marks& round : marks) run(round);
  std::vector<std::vector<double>> by_action(actions_.size());
  for (const Marks& round : marks) {
    const std::vector<double> seconds = seconds_between(round);
    for (std::size_t a = 0; a < seconds.size(); ++a) by_action[a].push_back(seconds[a]);
  }
  std::vector<double> medians(actions_.size());
  std::ranges::transform(by_action, medians.begin(), median);
  return medians;
}

UpdateSize StageBenchmark::update_size() const {
  const std::vector<Traffic> traffic = workload_.traffic(micro_batches_, device_.info());
  UpdateSize total;
  for (const Bucket& bucket : program_.buckets) {
    if (!bucket.held_by(assignment_.rank)) continue;
    const UpdateSize size = parallel::update_size(workload_, bucket, assignment_.rank, traffic);
    total = {total.summed + size.summed, total.updated + size.updated};
  }
  return total;
}

/// Returns the tensors that other stages would send.
std::vector<Tensor> StageBenchmark::begin() {
  interpreter_.begin(shape_);
  // All micro-batches but the first add to the gradients, which is more work than writing them.
  std::vector<bool>& started = store_.views().gradient_started;
  started.assign(started.size(), micro_batches_ > 1);
  std::vector<Tensor> received;
  for (const Action& action : assignment_.own().actions) {
    if (action.computes()) break;
    std::ranges::copy(interpreter_.tensors_of(action), std::back_inserter(received));
  }
  return received;
}

StageBenchmark::Marks StageBenchmark::make_marks() const {
  Marks marks(actions_.size() + 1);
  for (std::unique_ptr<Event>& mark : marks) mark = device_.make_event(true);
  return marks;
}

void StageBenchmark::run(const Marks& marks) {
  if (graphs_.empty()) begin();
  for (std::size_t a = 0; a < actions_.size(); ++a) {
    if (!marks.empty()) stream_.record(*marks[a]);
    if (graphs_.empty()) {
      interpreter_.compute(actions_[a]);
    } else {
      stream_.launch(*graphs_[a]);
    }
  }
  if (!marks.empty()) stream_.record(*marks.back());
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace baton::parallel
