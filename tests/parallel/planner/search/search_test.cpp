// The search, on modelled cards and described clusters, where nothing depends on the clock.

#include "parallel/planner/search/search.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "parallel/planner/hardware/cluster.h"
#include "parallel/planner/profiling/profiler.h"
#include "tests/parallel/training.h"

namespace baton::parallel {
namespace {

using namespace fixtures;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

ModelConfig wide_config(const std::string& preset, int units) {
  ModelConfig config = small_config(preset);
  config.units = units;
  config.source_vocabulary = config.target_vocabulary = 8000;
  return config;
}

class Problem {
 public:
  Problem(const ModelConfig& config, int sentences, const std::string& cluster_name,
          int positions = 12)
      : model(config),
        cluster(cluster_preset(cluster_name).value()),
        device(make_modelled_device(cluster.card)),
        constraints{.ranks = cluster.topology.ranks(), .memory = {usable_memory(device->info())}},
        workload{model,
                 {.precision = device->info().working_types.front(),
                  .limits = {sentences, positions, positions - 1},
                  .graphs = false}} {
    std::mt19937 random(1);
    batches_.emplace_back(config, workload.options.limits, random);
    workload.batches = batches_;
  }

  std::vector<Candidate> solve() {
    counts = micro_batch_counts(workload, *device, constraints);
    profile_blocks(profile_, workload, *device, counts,
                   {.memory = SIZE_MAX, .exact = true, .slices = constraints.wavefronts});
    predictor.emplace(workload, *device, profile_, cluster.topology);
    return search(*predictor, constraints, counts);
  }
  Plan best() {
    const std::vector<Candidate> candidates = solve();
    return candidates[choose(candidates)].plan;
  }

  Model model;
  Cluster cluster;
  std::unique_ptr<Device> device;
  Constraints constraints;
  Workload workload;
  std::vector<int> counts;
  std::optional<Predictor> predictor;

 private:
  std::vector<SampleBatch> batches_;
  Profile profile_;
};

TEST(Search, FitsTheStrategyToTheLinkAndTheModel) {
  const ModelConfig large = wide_config("gnmt", 1024);
  const Plan on_fast_links = Problem(large, 1024, "4xv100-nvlink").best();
  EXPECT_EQ(on_fast_links.strategy(), Strategy::kData);
  EXPECT_EQ(on_fast_links.ranks(), 4);
  EXPECT_GT(Problem(large, 256, "4x1x1080ti-10gbe").best().stages.size(), 1);
  EXPECT_EQ(Problem(wide_config("tutorial", 64), 32, "4x1xv100-10gbe").best().ranks(), 1);
}

/// Calls `visit` for every way to go on from these stages with at most `ranks` more.
void all_divisions(Plan& plan, int blocks, int ranks, const std::function<void()>& visit) {
  const int begin = plan.stages.empty() ? 0 : plan.stages.back().blocks.span().end;
  if (begin == blocks) return visit();
  for (int replicas = 1; replicas <= ranks; ++replicas) {
    for (int end = begin + 1; end <= blocks && plan.micro_batches % replicas == 0; ++end) {
      plan.stages.push_back({{begin, end}, replicas});
      all_divisions(plan, blocks, ranks - replicas, visit);
      plan.stages.pop_back();
    }
  }
}

TEST(Search, FindsWhatTryingEveryPlanFinds) {
  for (const char* cluster : {"4x1080ti-pcie3", "4x1x1080ti-10gbe", "2x2xv100-100gbe"}) {
    for (const std::string& preset : kPresets) {
      SCOPED_TRACE(preset + " on " + cluster);
      Problem problem(wide_config(preset, 512), 128, cluster);
      const double found = problem.solve().front().prediction.step_seconds;
      double least = HUGE_VAL;
      Plan plan;
      for (const int count : problem.counts) {
        plan.micro_batches = count;
        all_divisions(plan, problem.model.block_count(), 4, [&] {
          for (const Schedule schedule : kSchedules) {
            plan.schedule = schedule;
            least = std::min(least, problem.predictor->predict(plan).step_seconds);
          }
        });
      }
      EXPECT_LE(found, 1.02 * least);
    }
  }
}

TEST(Search, FindsAWavefrontWhereChainsGainLittle) {
  // The sizes of the gnmt preset.
  ModelConfig config = wide_config("gnmt", 1024);
  config.source_vocabulary = config.target_vocabulary = 32000;
  Problem problem(config, 128, "4xv100-pcie3", 30);
  const double chain = problem.solve().front().prediction.step_seconds;
  problem.constraints.wavefronts = true;
  const Candidate best = problem.solve().front();
  EXPECT_GT(best.plan.time_slices, 1);
  EXPECT_EQ(best.plan.strategy(), Strategy::kPipeline);
  EXPECT_LT(best.prediction.step_seconds, 0.8 * chain);

  // Attention waits for the whole encoder, so ranks have to hold parts of both halves.
  const int decoder = problem.model.parts().first_decoder_block;
  EXPECT_GE(std::ranges::count_if(best.plan.stages,
                                  [&](const Stage& stage) {
                                    return stage.blocks.span().begin < decoder &&
                                           stage.blocks.span().end > decoder;
                                  }),
            2);
}

TEST(Search, FindsTheSameWavefrontsAgainAndNoSingleMoveImprovesTheBest) {
  Problem problem(wide_config("tutorial", 1024), 128, "3xv100-pcie3", 30);
  problem.constraints.wavefronts = true;
  problem.constraints.micro_batches = 1;
  const Candidate best = problem.solve().front();
  ASSERT_TRUE(best.plan.is_wavefront());
  EXPECT_EQ(problem.solve().front().plan, best.plan);

  const std::vector<int> stage_of = best.plan.stages_of_blocks();
  for (int block = 0; block < std::ssize(stage_of); ++block) {
    for (int to = 0; to < std::ssize(best.plan.stages); ++to) {
      std::vector<std::vector<int>> blocks(best.plan.stages.size());
      for (int b = 0; b < std::ssize(stage_of); ++b)
        blocks[b == block ? to : stage_of[b]].push_back(b);
      if (blocks[stage_of[block]].empty()) continue;
      Plan moved = best.plan;
      for (std::size_t s = 0; s < blocks.size(); ++s)
        moved.stages[s].blocks = BlockSet::of(blocks[s]);
      EXPECT_GT(problem.predictor->step_seconds(moved), 0.99 * best.prediction.step_seconds);
    }
  }
}

TEST(Search, KeepsToFixedSlicesAndShards) {
  Problem problem(small_config("iwslt15"), 16, "3xv100-pcie3");
  problem.constraints.wavefronts = true;
  problem.constraints.time_slices = 5;
  problem.constraints.softmax_shards = 2;
  for (const Candidate& one : problem.solve()) {
    EXPECT_EQ(one.baseline, one.plan.stages.size() == 1);
    EXPECT_EQ(one.plan.time_slices, one.baseline ? 1 : 5);
    EXPECT_EQ(one.plan.softmax_shards, one.baseline ? 1 : 2);
  }
  for (const Strategy strategy : {Strategy::kSingle, Strategy::kData, Strategy::kHybrid}) {
    problem.constraints.strategy = strategy;
    const Plan plan = problem.best();
    EXPECT_EQ(plan.strategy(), strategy);
    EXPECT_EQ(plan.time_slices, 5);
    EXPECT_EQ(plan.softmax_shards, 2);
  }
}

TEST(Search, KeepsToWhatIsFixed) {
  Problem problem(wide_config("iwslt15", 256), 128, "4xv100-pcie3");
  for (const Candidate& candidate : problem.solve()) EXPECT_FALSE(candidate.plan.half_exchange);

  for (const Strategy strategy : {Strategy::kData, Strategy::kPipeline, Strategy::kHybrid}) {
    problem.constraints.strategy = strategy;
    for (const Candidate& candidate : problem.solve()) {
      EXPECT_EQ(candidate.plan.strategy(), strategy);
      EXPECT_EQ(candidate.plan.ranks(), 4);
    }
  }
  problem.constraints.strategy.reset();
  problem.constraints.micro_batches = 5;
  problem.constraints.schedule = Schedule::kGPipe;
  problem.constraints.sharded_update = true;
  problem.constraints.half_exchange = true;
  for (const Candidate& candidate : problem.solve()) {
    const Plan& plan = candidate.plan;
    int period = 1;
    for (const Stage& stage : plan.stages) period = std::lcm(period, stage.replicas);
    EXPECT_EQ(plan.micro_batches, round_up(5, period));
    EXPECT_TRUE(plan.schedule == Schedule::kGPipe && plan.sharded_update && plan.half_exchange);
  }
}

TEST(Search, TakesTheHalfExchangeWhenItIsAllowedAndPays) {
  Problem problem(wide_config("gnmt", 512), 512, "4xv100-pcie3");
  problem.constraints.strategy = Strategy::kData;
  problem.constraints.half_exchange.reset();
  EXPECT_TRUE(problem.best().half_exchange);
}

TEST(Search, HasAPlanOfEachKindForAwkwardSizes) {
  for (const int ranks : {3, 5, 7, 29}) {
    for (const Strategy strategy : {Strategy::kData, Strategy::kHybrid}) {
      Problem problem(small_config("tutorial"), 2, std::to_string(ranks) + "xv100-nvlink");
      problem.constraints.strategy = strategy;
      const Plan plan = problem.best();
      EXPECT_EQ(plan.ranks(), ranks);
      EXPECT_EQ(plan.strategy(), strategy);
    }
  }
}

TEST(Search, SpreadsAModelThatFitsNoDevice) {
  Problem problem(wide_config("gnmt", 512), 64, "4xv100-nvlink");
  problem.workload.options.optimizer = Optimizer::kAdam;
  problem.solve();
  const MemoryNeed whole = problem.predictor->predict(single_plan(problem.model)).memory;
  problem.constraints.memory.limit = whole.parameters / 2;
  for (const Candidate& candidate : problem.solve()) {
    EXPECT_GT(candidate.plan.ranks(), 1);
    EXPECT_LE(candidate.prediction.memory.total(), problem.constraints.memory.limit);
  }
  problem.constraints.memory.limit = whole.parameters / 8;
  EXPECT_THAT([&] { problem.solve(); },
              ThrowsMessage<OutOfMemory>(
                  AllOf(HasSubstr("do not fit"), HasSubstr("on 4 ranks"), HasSubstr("needs"))));
}

TEST(Search, DividesTheMemoryOfASharedCard) {
  const MemoryBudget partitions{.bytes = 1200, .sharers = 4};
  EXPECT_EQ(partitions.for_each_of(1), 1200);
  EXPECT_EQ(partitions.for_each_of(3), 400);
  EXPECT_EQ((MemoryBudget{.bytes = 1200}).for_each_of(3), 1200);
}

TEST(Search, BreaksAStepDownByCause) {
  Problem problem(wide_config("gnmt", 512), 128, "2x1xv100-10gbe");
  problem.constraints.schedule = Schedule::kGPipe;
  for (const Candidate& candidate : problem.solve()) {
    const Breakdown parts = problem.predictor->break_down(candidate.plan);
    EXPECT_NEAR(parts.compute + parts.idle + parts.exchange, candidate.prediction.step_seconds,
                1e-12);
    const Strategy strategy = candidate.plan.strategy();
    EXPECT_EQ(parts.exchange > 1e-9, strategy != Strategy::kSingle);
    EXPECT_EQ(parts.idle > 1e-9, strategy == Strategy::kPipeline);
  }
}

Candidate candidate(int replicas, int micro_batches, double seconds) {
  return {{.stages = {{{0, 1}, replicas}}, .micro_batches = micro_batches}, {seconds}};
}

TEST(Choice, TriesTheCloseAndPrefersFewerDevices) {
  EXPECT_THAT(close_candidates({candidate(4, 4, 1), candidate(2, 2, 1.4), candidate(1, 1, 2)}),
              ElementsAre());
  std::vector<Candidate> close{candidate(4, 4, 1), candidate(4, 8, 1.05), candidate(2, 2, 1.3),
                               candidate(1, 1, 1.4)};
  EXPECT_THAT(close_candidates(close), ElementsAre(0, 1, 3));
  EXPECT_EQ(choose(close), 0);
  close[0].trial_seconds = 1.6;
  close[1].trial_seconds = 1.45;
  close[3].trial_seconds = 1.5;
  EXPECT_EQ(choose(close), 1);
  close[3].trial_seconds = 1.46;
  EXPECT_EQ(choose(close), 3);

  // A narrow win does not count if a busier host could undo it.
  close[1].trial_seconds = 1.3;
  EXPECT_EQ(choose(close), 1);
  close[1].prediction.margin_seconds = 0.2;
  EXPECT_EQ(choose(close), 3);

  // What a job of one device would run is always among them, and wins a tie.
  const std::vector<Candidate> alone{candidate(1, 2, 1), candidate(1, 4, 1.3),
                                     candidate(1, 1, 1.4)};
  EXPECT_THAT(close_candidates(alone), ElementsAre(0, 2));
  EXPECT_THAT(close_candidates({candidate(4, 4, 0.001), candidate(1, 1, 0.003)}),
              ElementsAre(0, 1));
  EXPECT_EQ(choose({candidate(1, 2, 1), candidate(1, 1, 1.01)}), 1);
}

TEST(Choice, TriesCloseWavefrontsThatDifferInTheirSlices) {
  std::vector<Candidate> close;
  for (int slices = 2; slices < 12; ++slices) {
    close.push_back(candidate(4, 4, 1 + 0.001 * slices));
    close.back().plan.time_slices = slices;
  }
  EXPECT_THAT(close_candidates(close), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(Choice, TriesThePlanThatLeadsWithItsMargin) {
  std::vector<Candidate> close{candidate(4, 4, 1), candidate(4, 4, 1.12), candidate(3, 3, 1.15)};
  EXPECT_THAT(close_candidates(close), ElementsAre(0, 2));
  close[0].prediction.margin_seconds = 0.2;
  EXPECT_THAT(close_candidates(close), ElementsAre(0, 1, 2));
}

TEST(Clusters, AreNamedByTheirParts) {
  for (const char* name : {"2x1080ti-pcie3", "8x1080ti-pcie3", "4xv100-nvlink", "8xv100-nvlink",
                           "8xa100-nvlink", "8xh100-nvlink", "4x1xv100-10gbe", "1x4090"}) {
    EXPECT_TRUE(cluster_preset(name)) << name;
  }
  const Topology large = cluster_preset("8x8xh100-ib").value().topology;
  EXPECT_EQ(large.ranks(), 64);
  EXPECT_EQ(large.machines[8], 1);
  // 64 MB among eight A100s is published as 172 GB/s on the bus.
  EXPECT_NEAR(cluster_preset("8xa100-nvlink").value().topology.inner.all_reduce_seconds(64e6, 8),
              1.75 * 64e6 / 172e9, 1e-9);
  for (const char* name : {"", "a100", "0xa100", "-2xa100", "8xa100-ib", "2x1080ti-nvlink",
                           "2x2xa100", "4096x4096xa100-ib", "2xb100-nvlink", "2x2x2xa100-ib"}) {
    EXPECT_FALSE(cluster_preset(name)) << name;
  }
}

TEST(Clusters, GiveACardTheUsualLinkOfItsKind) {
  const auto links_at = [](const std::string& capability) {
    return cluster_from_json(R"({"cards_per_machine": 2, "card": {"name": "Mine",
        "multiprocessors": 28, "fp32_tflops": 12, "half_tflops": 25, "memory_gib": 12,
        "memory_gb_per_s": 360, "cache_mib": 3, "compute_capability": )" +
                             capability + "}}")
        .links;
  };
  EXPECT_EQ(links_at("7.5"), "PCIe 3");
  EXPECT_EQ(links_at("8.6"), "PCIe 4");
  EXPECT_EQ(links_at("10.0"), "NVLink");
  EXPECT_EQ(links_at("12.0"), "PCIe 4");
  EXPECT_THAT([&] { links_at("86"); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("card.compute_capability")));
}

TEST(Clusters, AreReadFromFiles) {
  const Cluster cluster = cluster_from_json(R"({
    "card": {"name": "Mine", "compute_capability": 8.6, "multiprocessors": 28, "fp32_tflops": 12,
             "half_tflops": 25, "memory_gib": 12, "memory_gb_per_s": 360, "cache_mib": 3},
    "cards_per_machine": 2, "machines": 3, "link": "pcie4",
    "network": {"latency_us": 100, "gb_per_s": 2, "ports": 2}})");
  EXPECT_EQ(cluster.card.compute_capability, 86);
  EXPECT_THAT(cluster.topology.machines, ElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_NEAR(cluster.topology.send_seconds(1, 2, 2e9), 1.0001, 1e-9);
  EXPECT_NEAR(cluster.topology.send_seconds(2, 3, 20e9), 1, 1e-4);

  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{", "not JSON"},
           {"[]", "must be an object"},
           {R"({"card": "a100"})", "\"cards_per_machine\" is missing"},
           {R"({"card": "a101", "cards_per_machine": 1})", "one of 1080ti"},
           {R"({"card": "a100", "cards_per_machine": 1.5})", "whole number"},
           {R"({"card": "a100", "cards_per_machine": 1, "machines": 2})", "\"network\" is missing"},
           {R"({"card": "t4", "cards_per_machine": 2, "link": "nvlink"})", "this card has"},
           {R"({"card": "t4", "cards_per_machine": 2, "link": {"latency_us": 1, "gb_per_s": 0}})",
            "link.gb_per_s"},
           {R"({"card": "t4", "cards": 2})", "\"cards\" is an unknown key"},
           {R"({"format_version": 2})", "format version 2"}}) {
    const std::string json = text;
    EXPECT_THAT([&] { cluster_from_json(json); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace baton::parallel
