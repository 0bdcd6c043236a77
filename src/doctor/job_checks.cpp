#include "src/doctor/job_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "parallel/planner/hardware/topology.h"
#include "src/base/console.h"
#include "src/doctor/short_run.h"

namespace baton::doctor {
namespace {

using parallel::Rank;
using parallel::Strategy;

constexpr int kUnits = 16;
constexpr std::int64_t kSmallElements = 256;
constexpr std::int64_t kGpuElements = 8 << 20;
constexpr std::int64_t kCpuElements = 1 << 18;
constexpr int kRounds = 3;

const char* remedy_for(const parallel::JobOptions& job) {
  if (job.device == DeviceKind::kCpu) {
    return "make sure that the ranks can reach each other, and that no firewall lies between them.";
  }
  return "try again with NCCL_DEBUG=INFO to see the cause. If NCCL_P2P_DISABLE=1 mends it, turn "
         "the "
         "IOMMU or PCIe ACS off, or keep that set. In a container, give /dev/shm 1 GB. Between "
         "machines, set NCCL_SOCKET_IFNAME and open the firewall.";
}

/// Times the all-reduce among all ranks, and sends between neighbours, which a pipeline uses.
class LinkTimer {
 public:
  explicit LinkTimer(Rank& rank) : rank_(rank), everyone_(rank.count) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
    for (int first = 0; first + 1 < rank.count; ++first) pairs_.emplace_back(first, first + 1);
    rank.communicator.connect({everyone_}, pairs_);

    const std::int64_t elements =
        rank.device.info().kind == DeviceKind::kCpu ? kCpuElements : kGpuElements;
    memory_ = rank.device.allocate(elements * sizeof(float));
    large_ = Tensor::dense(memory_.get(), DType::kF32, 1, elements);
    stream_ = rank.device.make_stream(Priority::kHigh);
    stream_->run(op::Zero{large_});
  }
  ~LinkTimer() { rank_.communicator.abandon(); }
  LinkTimer(const LinkTimer&) = delete;
  LinkTimer& operator=(const LinkTimer&) = delete;

  std::vector<LinkSpeed> time_all() {
    parallel::Communicator& link = rank_.communicator;
    std::vector<LinkSpeed> speeds{
        time(fmt::format("all-reduce among {} ranks", rank_.count),
             parallel::ring_factor(rank_.count), [&](const Tensor& tensor) {
               link.wait(link.all_reduce(tensor, everyone_, *stream_), *stream_);
             })};
    for (const std::pair<int, int>& pair : pairs_) {
      const auto send = [&](const Tensor& tensor) {
        if (rank_.index == pair.first)
          link.wait(link.send({&tensor, 1}, pair.second, *stream_), *stream_);
        if (rank_.index == pair.second)
          link.wait(link.receive({&tensor, 1}, pair.first, *stream_), *stream_);
      };
      speeds.push_back(time(fmt::format("rank {} to rank {}", pair.first, pair.second), 1, send));
    }
    return speeds;
  }

 private:
  using Transfer = std::function<void(const Tensor&)>;

  LinkSpeed time(std::string name, double bus_share, const Transfer& transfer) {
    const double latency = seconds_of(transfer, large_.slice_cols(0, kSmallElements));
    const double bytes = bus_share * static_cast<double>(large_.bytes());
    return {std::move(name), latency, bytes / seconds_of(transfer, large_)};
  }

  /// The slowest rank's time in the best round.
  double seconds_of(const Transfer& transfer, const Tensor& tensor) {
    double best = HUGE_VAL;
    for (int round = 0; round < kRounds; ++round) {
      stream_->synchronize();
      rank_.control.all_gather({});
      const report::Stopwatch stopwatch;
      transfer(tensor);
      stream_->synchronize();
      double slowest = 0;
      for (const std::string& seconds :
           rank_.control.all_gather(fmt::format("{}", stopwatch.seconds()))) {
        slowest = std::max(slowest, std::stod(seconds));
      }
      best = std::min(best, slowest);
    }
    return best;
  }

  Rank& rank_;
  parallel::Group everyone_;
  std::vector<std::pair<int, int>> pairs_;
  Buffer memory_;
  Tensor large_;
  std::unique_ptr<Stream> stream_;
};

/// Only rank 0 gets checks.
std::vector<Check> check_plans(Rank& rank, const std::string& subject) {
  const Model model(small_model("gnmt", kUnits));
  const auto run = [&](Strategy strategy, int ranks) {
    const parallel::Plan plan = parallel::balanced_plan(model, kShortRunBatch, strategy, ranks, 0,
                                                        parallel::Schedule::k1F1B);
    return run_briefly(rank, model, plan, DType::kF32);
  };
  const ShortRun alone = run(Strategy::kSingle, 1);
  std::vector<Check> checks;
  for (const Strategy strategy : {Strategy::kData, Strategy::kPipeline}) {
    const bool data = strategy == Strategy::kData;
    const ShortRun together =
        run(strategy, data ? rank.count : std::min(rank.count, model.block_count()));
    if (rank.index > 0) continue;
    const Agreement agreement = compare(together, alone, DType::kF32);
    checks.push_back({subject, data ? "data parallel steps" : "pipelined steps", agreement.close,
                      agreement.detail,
                      agreement.close
                          ? ""
                          : "do not train on several devices here. If each passes its "
                            "own checks, a link corrupts data: try NCCL_P2P_DISABLE=1."});
  }
  return checks;
}

}  // namespace

void check_job(const parallel::JobOptions& job, Diagnosis& diagnosis) {
  const std::string subject = fmt::format("{} ranks", job.ranks);
  const bool own_process = parallel::placement().has_value();
  const std::string brought = serialize(own_process ? diagnosis.checks : std::vector<Check>());
  const auto add = [&](std::vector<Check> checks) {
    for (Check& check : checks) diagnosis.checks.push_back(std::move(check));
  };
  std::string stage = "links";
  try {
    // Ranks may be threads, so only rank 0 touches what they share.
    parallel::run_job(job, [&](Rank& rank) {
      std::vector<LinkSpeed> links = LinkTimer(rank).time_all();
      const std::vector<std::string> gathered = rank.control.gather(brought);
      if (rank.index == 0) {
        for (int other = 1; other < rank.count; ++other) add(deserialize_checks(gathered[other]));
        diagnosis.communicator = rank.communicator.name();
        diagnosis.links = std::move(links);
        add({{subject, stage, true, "every link delivered the right values"}});
        stage = "steps";
      }
      std::vector<Check> checks = check_plans(rank, subject);
      if (rank.index == 0) add(std::move(checks));
    });
  } catch (const std::invalid_argument&) {
    throw;  // The request is at fault, and not the machine.
  } catch (const std::exception& failure) {
    add({{subject, stage, false, failure.what(), remedy_for(job)}});
  }
}

}  // namespace baton::doctor
