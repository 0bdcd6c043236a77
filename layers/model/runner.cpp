#include "layers/model/runner.h"

#include <algorithm>
#include <array>

namespace baton {
namespace {

// Lanes are the caller's stream and then the side streams. The first few carry the passes that
// others wait for. The rest carry weight gradients, at a low priority, to fill the gaps.
constexpr std::size_t kUrgentLanes = 3;
constexpr std::size_t kLanes = kUrgentLanes + 3;

bool overlap(const std::vector<int>& a, const std::vector<int>& b) {
  return std::find_first_of(a.begin(), a.end(), b.begin(), b.end()) != a.end();
}

/// A lane that ends in one of the tasks to wait for costs nothing. Failing that, the lane whose
/// work is oldest is the likeliest to be free.
std::size_t choose_lane(const std::array<int, kLanes>& last_task, const std::vector<int>& waits_for,
                        bool urgent) {
  const auto* const first = last_task.begin() + (urgent ? 0 : kUrgentLanes);
  const auto* const end = last_task.begin() + (urgent ? kUrgentLanes : kLanes);
  const auto* lane = std::find_first_of(first, end, waits_for.begin(), waits_for.end());
  if (lane == end) lane = std::min_element(first, end);
  return lane - last_task.begin();
}

}  // namespace

Runner::Runner(const Model& model, Device& device, Stream& stream, DType work, bool overlap)
    : model_(model), device_(device), stream_(stream), work_(work) {
  if (!overlap || !device.info().asynchronous) return;
  for (std::size_t index = 1; index < kLanes; ++index) {
    side_streams_.push_back(
        device.make_stream(index < kUrgentLanes ? Priority::kHigh : Priority::kLow));
  }
  for (int task = 0; task <= 2 * model.block_count(); ++task) {
    events_.push_back(device.make_event(false));
  }
}

void Runner::forward(BlockRange range, ParameterViews& parameters, Frame& frame) {
  std::vector<Task> tasks;
  for (int block = range.begin; block < range.end; ++block) {
    tasks.push_back({block, Kind::kForward});
  }
  run(tasks, parameters, frame);
}

void Runner::backward(BlockRange range, ParameterViews& parameters, Frame& frame) {
  run(backward_tasks(range, {Kind::kInput, Kind::kWeights}), parameters, frame);
}

void Runner::backward_input(BlockRange range, ParameterViews& parameters, Frame& frame) {
  run(backward_tasks(range, {Kind::kInput}), parameters, frame);
}

void Runner::backward_weights(BlockRange range, ParameterViews& parameters, Frame& frame) {
  run(backward_tasks(range, {Kind::kWeights}), parameters, frame);
}

void Runner::forward(int block, TimeSlice slice, ParameterViews& parameters, Frame& frame) {
  run({block, Kind::kForward, slice}, stream_, parameters, frame);
}

void Runner::backward_input(int block, TimeSlice slice, ParameterViews& parameters, Frame& frame) {
  run({block, Kind::kInput, slice}, stream_, parameters, frame);
}

void Runner::add_gradient(ValueId id, const Tensor& share, TimeSlice slice,
                          ParameterViews& parameters, Frame& frame) {
  if (share.rows == 0) return;
  Pass{device_, stream_, work_, parameters, frame, slice}.give_gradient(id, share);
}

std::vector<Runner::Task> Runner::backward_tasks(BlockRange range,
                                                 std::initializer_list<Kind> kinds) {
  std::vector<Task> tasks;
  for (int block = range.end - 1; block >= range.begin; --block) {
    for (const Kind kind : kinds) tasks.push_back({block, kind});
  }
  return tasks;
}

bool Runner::depends(const Task& later, const Task& earlier) const {
  if (later.kind != earlier.kind) return later.block == earlier.block;
  const Block& second = model_.block(later.block);
  const Block& first = model_.block(earlier.block);
  if (later.kind == Kind::kForward) return overlap(second.reads(), first.writes());
  if (later.kind == Kind::kWeights) return overlap(second.parameters(), first.parameters());
  // Readers of one value add to its gradient in turn, which keeps the sum's order fixed.
  return overlap(second.writes(), first.reads()) || overlap(second.reads(), first.reads());
}

void Runner::run(const std::vector<Task>& tasks, ParameterViews& parameters, Frame& frame) {
  if (side_streams_.empty() || tasks.size() == 1) {
    for (const Task& task : tasks) run(task, stream_, parameters, frame);
    return;
  }
  Event& fork = *events_.back();
  stream_.record(fork);
  std::array<int, kLanes> last_task{};
  last_task.fill(-1);
  for (int index = 0; index < std::ssize(tasks); ++index) {
    std::vector<int> waits_for;
    for (int earlier = 0; earlier < index; ++earlier) {
      if (depends(tasks[index], tasks[earlier])) waits_for.push_back(earlier);
    }
    const std::size_t chosen =
        choose_lane(last_task, waits_for, tasks[index].kind != Kind::kWeights);
    Stream& stream = lane(chosen);
    if (chosen != 0 && last_task[chosen] < 0) stream.wait(fork);
    for (const int earlier : waits_for) {
      if (earlier != last_task[chosen]) stream.wait(*events_[earlier]);
    }
    run(tasks[index], stream, parameters, frame);
    stream.record(*events_[index]);
    last_task[chosen] = index;
  }
  for (std::size_t index = 1; index < kLanes; ++index) {
    if (last_task[index] >= 0) stream_.wait(*events_[last_task[index]]);
  }
}

void Runner::run(const Task& task, Stream& stream, ParameterViews& parameters, Frame& frame) const {
  const Pass pass{device_, stream, work_, parameters, frame, task.slice};
  const Block& block = model_.block(task.block);
  std::unique_ptr<Context>& context = frame.contexts[task.block];
  switch (task.kind) {
    case Kind::kForward:
      if (task.slice.first()) {
        context = block.forward(pass);
      } else {
        block.continue_forward(pass, *context);
      }
      break;
    case Kind::kInput:
      block.backward_input(pass, *context);
      break;
    case Kind::kWeights:
      block.backward_weights(pass, *context);
      break;
  }
}

}  // namespace baton
