#include <algorithm>
#include <cmath>
#include <numeric>

#include "parallel/planner/profiling/profiler.h"
#include "parallel/planner/profiling/stage_benchmark.h"

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

/// A measurement is repeated for about this long, within these numbers of rounds. A CPU shares its
/// cores and caches with other programs, so it needs more.
constexpr double kGpuSeconds = 0.005;
constexpr double kCpuSeconds = 0.12;
constexpr int kMostRounds = 7;
/// Work that takes this long hides the cost of running for the first time.
constexpr double kLongSeconds = 1;
/// Larger micro-batches are extrapolated: their time is in proportion to their size by then.
constexpr double kLongestSeconds = 2;
/// About as many slices of time as pay best.
constexpr int kTimedSlices = 6;

class BlockProfiler {
 public:
  BlockProfiler(Profile& profile, const Workload& workload, Device& device,
                const ProfilerOptions& options)
      : profile_(profile),
        workload_(workload),
        device_(device),
        options_(options),
        stream_(device.make_stream(Priority::kHigh)) {}

  /// False if a block does not fit.
  bool add_size(int micro_batches) {
    const std::vector<BlockRange> ranges =
        ranges_that_fit(workload_, device_, options_.memory, micro_batches);
    if (ranges.empty()) return false;
    const bool first = profile_.sizes.empty();
    if (first) profile_.launch = time_launch();

    SizeTimes times{Costs(workload_.model.block_count())};
    UpdateSize elements;
    for (const BlockRange range : ranges) {
      StageBenchmark benchmark(workload_, device_, *stream_, range, micro_batches);
      if (device_.info().asynchronous) times.ranges.push_back({range});
      for (const SampleBatch& batch : workload_.batches) {
        feeds_.push_back(benchmark.feed(batch));
        add_blocks(benchmark, range, 1, times.blocks);
        if (device_.info().asynchronous) add_range(benchmark, times.ranges.back());
        if (first) add_update(benchmark);
      }
      const UpdateSize held = benchmark.update_size();
      elements = {elements.summed + held.summed, elements.updated + held.updated};
    }
    if (first) {
      profile_.norm /= elements.summed;
      profile_.update /= elements.updated;
    }
    profile_.feed = median(feeds_);
    profile_.sizes[workload_.sentences() / micro_batches] = std::move(times);
    return true;
  }

  /// Sets the blocks in slices against the largest size that has been timed whole. A slice's own
  /// cost is launches and loading the weights, so it serves for the other sizes too.
  bool add_slices() {
    const auto& [sentences, whole] = *profile_.sizes.rbegin();
    const int micro_batches = std::max<int>(1, std::lround(workload_.sentences() / sentences));
    Costs sliced(workload_.model.block_count());
    const std::vector<BlockRange> ranges =
        ranges_that_fit(workload_, device_, options_.memory, micro_batches, kTimedSlices);
    if (ranges.empty()) return false;
    for (const BlockRange range : ranges) {
      StageBenchmark benchmark(workload_, device_, *stream_, range, micro_batches, 1, kTimedSlices);
      for (const SampleBatch& batch : workload_.batches) {
        benchmark.feed(batch);
        add_blocks(benchmark, range, kTimedSlices, sliced);
      }
    }
    const auto each = [](double in_slices, double at_once) {
      return std::max(in_slices - at_once, 0.0) / (kTimedSlices - 1);
    };
    for (std::size_t b = 0; b < sliced.size(); ++b) {
      profile_.slice_costs.push_back(
          {each(sliced[b].forward, whole.blocks[b].forward),
           each(sliced[b].backward_input, whole.blocks[b].backward_input),
           each(sliced[b].backward_weights, whole.blocks[b].backward_weights)});
    }
    return true;
  }

 private:
  /// What a stretch of compute costs when it holds next to nothing.
  double time_launch() {
    if (!device_.info().asynchronous || !workload_.options.graphs) return 0;
    const Buffer word = device_.allocate(sizeof(float));
    const op::Zero zero{Tensor::dense(word.get(), DType::kF32, 1, 1)};
    stream_->run(zero);
    const auto graph = stream_->capture([&] { stream_->run(zero); });
    std::vector<std::unique_ptr<Event>> marks(2 * kMostRounds);
    for (auto& mark : marks) mark = device_.make_event(true);
    stream_->run(op::Delay{kGpuSeconds / 5});  // The host gets ahead meanwhile.
    for (const auto& mark : marks) {
      stream_->launch(*graph);
      stream_->record(*mark);
    }
    stream_->synchronize();
    std::vector<double> seconds;
    for (std::size_t m = 1; m < marks.size(); ++m) {
      seconds.push_back(marks[m]->seconds_since(*marks[m - 1]));
    }
    return median(seconds);
  }

  /// Each action's seconds, as this batch's share of the mean over the batches.
  std::vector<double> time(StageBenchmark& benchmark, std::vector<Action> actions) {
    std::vector<double> seconds = benchmark.learn(std::move(actions));
    const double once = std::accumulate(seconds.begin(), seconds.end(), 0.0);
    const auto batches = static_cast<double>(workload_.batches.size());
    const bool gpu = device_.info().asynchronous;
    if (options_.progress) options_.progress();
    if (!options_.exact && (gpu || once < kLongSeconds)) {
      const double affordable = (gpu ? kGpuSeconds : kCpuSeconds) / batches / once;
      const double fewest = gpu || once * batches < kCpuSeconds ? 3 : 1;
      seconds =
          benchmark.time(static_cast<int>(std::clamp<double>(affordable, fewest, kMostRounds)));
    }
    for (double& one : seconds) one = std::max(one - profile_.launch, 0.0) / batches;
    return seconds;
  }

  /// The passes run in their real order, so that each finds the caches as it would in training.
  void add_blocks(StageBenchmark& benchmark, BlockRange range, int time_slices, Costs& costs) {
    const std::vector<Action> actions = passes_one_by_one(workload_.model, range, time_slices);
    const std::vector<double> seconds = time(benchmark, actions);
    for (std::size_t a = 0; a < actions.size(); ++a) {
      BlockCost& cost = costs[actions[a].blocks.begin];
      if (actions[a].kind == Kind::kForward) cost.forward += seconds[a];
      if (actions[a].kind == Kind::kBackwardInput) cost.backward_input += seconds[a];
      if (actions[a].kind == Kind::kBackwardWeights) cost.backward_weights += seconds[a];
    }
  }

  void add_range(StageBenchmark& benchmark, RangeTimes& times) {
    const BlockRange range = times.blocks;
    const std::vector<double> apart = time(
        benchmark,
        {{Kind::kForward, range}, {Kind::kBackwardInput, range}, {Kind::kBackwardWeights, range}});
    times.passes.backward_input += apart[1];
    times.passes.backward_weights += apart[2];
    const std::vector<double> whole =
        time(benchmark, {{Kind::kForward, range}, {Kind::kBackward, range}});
    times.passes.forward += whole[0];
    times.backward += whole[1];
  }

  void add_update(StageBenchmark& benchmark) {
    const std::vector<double> seconds = time(benchmark, {{Kind::kNorm}, {Kind::kUpdate}});
    profile_.norm += seconds[0];
    profile_.update += seconds[1];
  }

  Profile& profile_;
  const Workload& workload_;
  Device& device_;
  const ProfilerOptions& options_;
  std::unique_ptr<Stream> stream_;
  std::vector<double> feeds_;
};

Profile empty_profile(const Workload& workload, const DeviceInfo& device) {
  return {.device = device.name,
          .cores = device.cores,
          .compute_capability = device.compute_capability,
          .memory_bytes = device.memory_bytes,
          .subject = workload.subject(),
          .positions = workload.positions()};
}

bool takes_too_long(const Profile& profile, double sentences, const Workload& workload) {
  // A line needs two points, well apart.
  if (profile.sizes.empty() || profile.sizes.rbegin()->first < 2 * profile.sizes.begin()->first ||
      sentences < profile.sizes.rbegin()->first) {
    return false;
  }
  const double once = sum(profile.times_at(sentences).blocks, workload.model.all_blocks()).total();
  return once * static_cast<double>(workload.batches.size()) > kLongestSeconds;
}

}  // namespace

bool profile_blocks(Profile& profile, const Workload& workload, Device& device,
                    std::vector<int> micro_batch_counts, const ProfilerOptions& options) {
  if (profile.sizes.empty()) profile = empty_profile(workload, device.info());
  std::ranges::sort(micro_batch_counts, std::greater<>());
  std::optional<BlockProfiler> profiler;
  bool changed = false;
  for (const int count : micro_batch_counts) {
    const double sentences = workload.sentences() / count;
    if (profile.sizes.contains(sentences)) continue;
    if (!options.exact && takes_too_long(profile, sentences, workload)) break;
    if (!profiler) profiler.emplace(profile, workload, device, options);
    if (!profiler->add_size(count)) break;
    changed = true;
  }
  if (options.slices && profile.slice_costs.empty() && !profile.sizes.empty()) {
    if (!profiler) profiler.emplace(profile, workload, device, options);
    changed = profiler->add_slices() || changed;
  }
  return changed;
}

}  // namespace baton::parallel
