#include "parallel/metering/audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;
using Readings = std::vector<Meter::Reading>;

/// Calls `visit(bytes)` for each part of a reading, after `count(list)` for one that is a list.
void for_each_part(auto& reading, const auto& count, const auto& visit) {
  visit(&reading.updates, sizeof reading.updates);
  visit(&reading.gaps, sizeof reading.gaps);
  visit(&reading.launching, sizeof reading.launching);
  count(reading.action_seconds);
  visit(reading.action_seconds.data(), reading.action_seconds.size() * sizeof(double));
  count(reading.stretches);
  visit(reading.stretches.data(), reading.stretches.size() * sizeof(Meter::Stretch));
}

/// Plays one update from these clocks, and returns how long each rank waits. Times are those of all
/// updates together, which scales the result likewise.
std::vector<double> play_with_instant_links(const Program& program, const Readings& readings,
                                            std::vector<double>& clocks) {
  std::vector<double> ready(program.transfers.size());
  std::vector<std::size_t> started(program.transfers.size());
  std::vector<std::size_t> played(clocks.size());
  std::vector<double> waited(clocks.size());
  for (std::size_t rank = 0; rank < clocks.size(); ++rank) {
    clocks[rank] += readings[rank].gaps[Use::kData] + readings[rank].gaps[Use::kHost];
  }
  for (bool moved = true; moved;) {
    moved = false;
    for (std::size_t rank = 0; rank < clocks.size(); ++rank) {
      const std::vector<Action>& actions = program.ranks[rank].actions;
      for (std::size_t& next = played[rank]; next < actions.size(); ++next, moved = true) {
        const int transfer = actions[next].transfer;
        if (actions[next].computes()) {
          clocks[rank] += readings[rank].action_seconds[next];
        } else if (actions[next].kind == Kind::kStart) {
          ready[transfer] = std::max(ready[transfer], clocks[rank]);
          ++started[transfer];
        } else {
          if (started[transfer] < program.transfers[transfer].ranks.size()) break;
          waited[rank] += std::max(ready[transfer] - clocks[rank], 0.0);
          clocks[rank] = std::max(ready[transfer], clocks[rank]);
        }
      }
    }
  }
  return waited;
}

/// The first update lets the ranks fall into step.
std::vector<double> idle_seconds(const Program& program, const Readings& readings) {
  std::vector<double> clocks(readings.size());
  play_with_instant_links(program, readings, clocks);
  return play_with_instant_links(program, readings, clocks);
}

TimeSpent time_spent(std::span<const Action> actions, const Meter::Reading& reading, double idle) {
  TimeSpent spent = reading.gaps;
  for (std::size_t i = 0; i < actions.size(); ++i) {
    spent[actions[i].computes() ? Use::kCompute : Use::kCommunication] += reading.action_seconds[i];
  }
  const auto move = [&](Use from, Use to, double seconds) {
    seconds = std::min(seconds, spent[from]);
    spent[from] -= seconds;
    spent[to] += seconds;
  };
  move(Use::kCommunication, Use::kPipelineIdle, idle);
  move(Use::kCompute, Use::kHost, reading.launching);
  return spent;
}

/// By step and transfer: when the last of its ranks started it.
using StartTimes = std::map<std::pair<std::int64_t, int>, double>;

StartTimes start_times(const Program& program, const Readings& readings) {
  StartTimes times;
  for (std::size_t rank = 0; rank < readings.size(); ++rank) {
    const std::vector<Action>& actions = program.ranks[rank].actions;
    for (const Meter::Stretch& stretch : readings[rank].stretches) {
      for (int i = stretch.first; i < stretch.last && actions[i].kind == Kind::kStart; ++i) {
        double& time = times[{stretch.step, actions[i].transfer}];
        time = std::max(time, stretch.begin);
      }
    }
  }
  return times;
}

std::string pass_name(const Action& action, const Program& program, const Model& model) {
  const bool numbered = program.ranks.size() > 1 || program.ranks[0].micro_batches.size() > 1;
  const auto pass = [&](const char* name) {
    std::string text = numbered ? fmt::format("{} {}", name, action.micro_batch) : name;
    if (program.wavefront) text += " " + model.block(action.blocks.begin).name();
    if (action.slice != kNone) text += fmt::format(" {}/{}", action.slice + 1, program.time_slices);
    return text;
  };
  switch (action.kind) {
    case Kind::kForward:
      return pass("forward");
    case Kind::kBackward:
    case Kind::kBackwardInput:
      return pass("backward");
    case Kind::kBackwardWeights:
      return pass("weights");
    case Kind::kAddGradients:
      return "backward: sum";
    case Kind::kPack:
      return "pack";
    default:
      return "update";
  }
}

void name_actions(const Program& program, const Model& model, std::span<const Action> actions,
                  Span& span) {
  std::string previous;
  for (const Action& action : actions) {
    if (action.kind == Kind::kStart) continue;
    span.detail += (span.detail.empty() ? "" : "; ") + describe(action, program);
    if (!action.computes()) continue;
    if (action.kind == Kind::kAddGradients && &action != &actions.back()) continue;
    const std::string name = pass_name(action, program, model);
    if (name != previous) span.name += (span.name.empty() ? "" : ", ") + name;
    previous = name;
  }
}

/// A wait is idle time until the other ranks have started the transfer too.
std::vector<Span> spans_of(const Program& program, const Model& model,
                           std::span<const Action> actions, const Meter::Reading& reading,
                           const StartTimes& starts) {
  std::vector<Span> spans;
  for (const Meter::Stretch& stretch : reading.stretches) {
    Span span{stretch.begin, stretch.end, stretch.step, stretch.use};
    if (stretch.first != kNone) {
      name_actions(program, model, actions.subspan(stretch.first, stretch.last + 1 - stretch.first),
                   span);
      const auto start = starts.find({stretch.step, actions[stretch.last].transfer});
      if (!actions[stretch.last].computes() && start != starts.end() &&
          start->second > span.begin) {
        Span& idle = spans.emplace_back(span);
        idle.use = Use::kPipelineIdle;
        span.begin = idle.end = std::min(start->second, span.end);
      }
    }
    if (span.end > span.begin) spans.push_back(std::move(span));
  }
  return spans;
}

std::string role_of(const BlockSet& blocks, const Model& model) {
  return blocks == model.all_blocks() ? "the whole model" : describe(blocks, model);
}

}  // namespace

TimeSpent Usage::mean() const {
  TimeSpent mean;
  for (const RankUsage& rank : ranks) {
    for (const Use use : kUses) mean[use] += rank.spent[use] / std::ssize(ranks);
  }
  return mean;
}

std::string to_bytes(const Meter::Reading& reading) {
  std::string bytes;
  const auto write = [&](const void* data, std::size_t size) {
    if (size > 0) bytes.append(static_cast<const char*>(data), size);
  };
  const auto count = [&](const auto& list) {
    const std::size_t size = list.size();
    write(&size, sizeof size);
  };
  for_each_part(reading, count, write);
  return bytes;
}

Meter::Reading reading_from(std::string_view bytes) {
  const auto read = [&](void* data, std::size_t size) {
    if (size > bytes.size()) throw std::logic_error("a rank's timings are cut short");
    bytes.remove_prefix(bytes.copy(static_cast<char*>(data), size));
  };
  const auto count = [&](auto& list) {
    std::size_t size = 0;
    read(&size, sizeof size);
    list.resize(size);
  };
  Meter::Reading reading;
  for_each_part(reading, count, read);
  return reading;
}

std::vector<RankUsage> audit(const Program& program, const Model& model, const Readings& readings) {
  const std::vector<double> idle = idle_seconds(program, readings);
  const StartTimes starts = start_times(program, readings);
  std::vector<RankUsage> ranks;
  for (std::size_t rank = 0; rank < readings.size(); ++rank) {
    const RankProgram& own = program.ranks[rank];
    ranks.push_back({role_of(own.blocks, model),
                     time_spent(own.actions, readings[rank], idle[rank]),
                     spans_of(program, model, own.actions, readings[rank], starts)});
  }
  return ranks;
}

}  // namespace baton::parallel
