// What the planner knows of hardware: modelled cards and links, real memory, and cached timings.

#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "layers/backend/gpu/kernel_choice.h"
#include "parallel/comm/job.h"
#include "parallel/comm/network/nccl_settings.h"
#include "parallel/planner/hardware/cluster.h"
#include "src/plan/cache.h"
#include "src/plan/forecast.h"
#include "src/plan/job_memory.h"
#include "src/plan/job_planner.h"
#include "src/settings/machine.h"
#include "tests/src/plan/fake_card.h"
#include "tests/src/plan/plan_settings.h"
#include "tests/support/program.h"

namespace baton::testing {
namespace {

using enum gpu::Kernel;
using ::testing::Contains;
using ::testing::ElementsAre;

double modelled_step_ms(const Arguments& flags) {
  return 1e3 * plan::forecast(plan::Task(settings_of(flags))).choice().prediction.step_seconds;
}

TEST(ModelledCards, AnH100IsWithinAQuarterOfThePresetsRecordedSteps) {
  for (const auto& [preset, recorded] :
       {std::pair("tutorial", 0.32), std::pair("iwslt15", 1.53), std::pair("gnmt", 9.61)}) {
    EXPECT_NEAR(modelled_step_ms({"--preset", preset, "--cluster=1xh100"}) / recorded, 1, 0.25)
        << preset;
  }
}

/// The families of kernels in an update of a preset.
std::vector<gpu::Kernel> kernels_of(const std::string& preset, const std::string& card,
                                    const Arguments& more = {}) {
  const plan::Task task(settings_of(Arguments{"--preset", preset} + more));
  const auto device = parallel::make_modelled_device(*parallel::find_card(card),
                                                     settings::gpu_options(task.settings()));
  plan::modelled_profile(
      {task.model(), settings::training_options(task.settings(), device->info(), task.limits()),
       task.batches()},
      *device, {1});
  return device->kernel_record()->take();
}

TEST(ModelledCards, RunThePresetsOnTheirOwnKernels) {
  EXPECT_THAT(
      kernels_of("tutorial", "h100"),
      ElementsAre(kResidentLstm, kFusedSoftmax, kNarrowWeightGradient, kNarrowGemm, kCublasGemm));
  EXPECT_THAT(kernels_of("iwslt15", "h100"), ElementsAre(kPersistentLstm, kFusedLoop, kCublasGemm));
  EXPECT_THAT(kernels_of("gnmt", "h100"), ElementsAre(kPersistentLstm, kFusedLoop, kCublasGemm));
  EXPECT_THAT(kernels_of("tutorial", "5090"),
              ElementsAre(kResidentLstm, kNarrowWeightGradient, kNarrowGemm, kCublasGemm));
  EXPECT_THAT(kernels_of("iwslt15", "b200"), ElementsAre(kPersistentLstm, kFusedLoop, kCublasGemm));
  EXPECT_THAT(kernels_of("gnmt", "3060"), ElementsAre(kStepwiseLstm, kCublasGemm, kAttention));
  EXPECT_THAT(kernels_of("tutorial", "t4"), ElementsAre(kStepwiseLstm, kCublasGemm));
}

TEST(ModelledCards, GpuLimitsGiveAnH100TheOtherCardsKernels) {
  for (const char* card : {"1080ti", "v100", "t4", "a100", "4090", "5090"}) {
    EXPECT_EQ(kernels_of("tutorial", "h100", {"--gpu_limits", card}), kernels_of("tutorial", card))
        << card;
  }
  EXPECT_THROW(kernels_of("tutorial", "h100", {"--gpu_limits=t4", "--precision=bf16"}),
               std::invalid_argument);
  EXPECT_THROW(settings_of({"--gpu_limits=t5"}), std::invalid_argument);
}

TEST(ModelledCards, KnowWhatNcclsBudgetCosts) {
  const Arguments flags = {"--preset=iwslt15", "--cluster=1xh100"};
  EXPECT_GT(modelled_step_ms(flags + Arguments{"--nccl_multiprocessors=16"}),
            1.2 * modelled_step_ms(flags));
}

TEST(Tf32, IsFasterThanFp32OnTheCardsThatHaveIt) {
  const Arguments gnmt = {"--preset=gnmt", "--cluster=1xa100"};
  const double tf32 = modelled_step_ms(gnmt + Arguments{"--precision=tf32"});
  EXPECT_LT(2 * tf32, modelled_step_ms(gnmt + Arguments{"--precision=fp32"}));
  EXPECT_GT(tf32, modelled_step_ms(gnmt));
  EXPECT_THAT(run_baton({"plan", "--cluster=1xa100", "--precision=tf32"}).out,
              ::testing::HasSubstr("in tf32"));
}

TEST(Tf32, IsRefusedByNameElsewhere) {
  for (const Arguments& command :
       {Arguments{"bench", "--device=cpu"}, Arguments{"plan", "--cluster=1xv100"},
        Arguments{"plan", "--cluster=1xh100", "--gpu_limits=t4"}}) {
    const Outcome outcome = run_baton(command + Arguments{"--precision=tf32"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex("tf32 is not available on .*capability 8.0"));
  }
}

TEST(Tf32, IsToldApartFromFp32) {
  const DeviceInfo card = parallel::make_modelled_device(*parallel::find_card("l4"))->info();
  for (const std::string name : {"fp32", "tf32"}) {
    const plan::Task task(settings_of({"--precision", name}));
    const parallel::Workload workload{
        task.model(), settings::training_options(task.settings(), card, task.limits())};
    EXPECT_EQ(workload.options.precision, DType::kF32);
    EXPECT_EQ(settings::gpu_options(task.settings()).tf32, name == "tf32");
    EXPECT_THAT(settings::describe(card, task.settings()), ::testing::EndsWith(name));
    EXPECT_THAT(workload.subject(), ::testing::HasSubstr(name)) << "the key of profiles";
  }
}

TEST(ModelledCards, AnUnknownCardIsLikeOneOfItsClass) {
  const auto like = [](int capability, int multiprocessors) {
    return parallel::card_like(
        {.kind = DeviceKind::kCuda, .cores = multiprocessors, .compute_capability = capability});
  };
  // The published rates of an RTX 5080 and an RTX 4070.
  EXPECT_NEAR(like(120, 84).half_tflops / 112.6, 1, 0.15);
  EXPECT_NEAR(like(89, 46).fp32_tflops / 29.1, 1, 0.25);
  EXPECT_EQ(like(103, 148).half_tflops, parallel::find_card("b200")->half_tflops);
}

TEST(ModelledLinks, GeForceCardsHaveNoPeerAccessUnlessItIsNamed) {
  const auto links_of = [](const char* name) {
    const std::optional<parallel::Cluster> cluster = parallel::cluster_preset(name);
    return cluster ? cluster->links : "none";
  };
  for (const char* name : {"2x3060", "4x4090", "2x5090", "2xa10-nopeer"}) {
    EXPECT_EQ(links_of(name), "PCIe without peer access") << name;
  }
  EXPECT_EQ(links_of("2x5090-pcie5"), "PCIe 5");
  EXPECT_EQ(links_of("2x5090-nvlink"), "none");
  EXPECT_EQ(links_of("4xl4"), "PCIe 4");
  EXPECT_EQ(links_of("8xh200"), "NVLink");
  EXPECT_EQ(links_of("2x8xb200-25gbe"), "NVLink, 2 machines on 25 GbE");
  EXPECT_EQ(links_of("2x1x3060-1gbe"), "2 machines on 1 GbE");
}

TEST(PlanWithoutACorpus, FollowsBatchTokens) {
  const auto sentences = [](const Arguments& flags) {
    return plan::Task(settings_of(flags)).limits().sentences;
  };
  EXPECT_EQ(sentences({"--batch_tokens=24576"}), 1024);
  EXPECT_EQ(sentences({"--batch_tokens=24576", "--tgt_len=47"}), 512);
  EXPECT_EQ(sentences({"--batch_tokens=5"}), 1);
}

TEST(CacheKey, HasEveryOptionOfAnUpdateButThoseThatChangeNoTiming) {
  const std::string plain = plan::describe_timed_settings(settings_of({}));
  for (const char* flag : {"--tie_embeddings", "--moving_average=0.9", "--gpu_limits=t4",
                           "--label_smoothing=0.1", "--link_gb_per_s=1", "--num_layers=3"}) {
    EXPECT_NE(plan::describe_timed_settings(settings_of({flag})), plain) << flag;
  }
  for (const char* flag : {"--random_seed=9", "--strategy=data", "--num_train_steps=5", "--json"}) {
    EXPECT_EQ(plan::describe_timed_settings(settings_of({flag})), plain) << flag;
  }
}

parallel::JobOptions two_threads() {
  return {.ranks = 2, .threads = 1, .transport = parallel::CommunicatorKind::kLocal};
}

constexpr std::size_t kGiB = std::size_t{1} << 30;

/// The budget of two ranks, when other processes hold some of the second rank's card.
parallel::MemoryBudget budget_of(const std::array<std::string, 2>& uuids, std::size_t held) {
  parallel::JobOptions job = two_threads();
  job.make_device = [&](int rank) {
    auto card = std::make_unique<FakeCard>(uuids.at(rank));
    card->held_by_others = rank * held;
    return card;
  };
  parallel::MemoryBudget budget;
  parallel::run_job(job, [&](parallel::Rank& rank) {
    const parallel::MemoryBudget found = plan::find_memory(rank, {0, 0});
    if (rank.index == 0) budget = found;
  });
  return budget;
}

TEST(JobMemory, CardsWithEqualOrdinalsAreToldApartByUuid) {
  EXPECT_EQ(budget_of({"a", "b"}, 0).for_each_of(2), 29 * kGiB / 2);
  EXPECT_EQ(budget_of({"a", "a"}, 0).for_each_of(2), 29 * kGiB / 4);
}

TEST(JobMemory, IsWhatTheFullestCardHasFreeLessNcclsShare) {
  EXPECT_EQ(budget_of({"a", "b"}, 10 * kGiB).bytes, 5 * kGiB);
  EXPECT_EQ(budget_of({"a", "b"}, 15 * kGiB).bytes, 3 * kGiB / 4);
  EXPECT_EQ(plan::without_nccl_buffers(16 * kGiB), 15 * kGiB);
  EXPECT_EQ(plan::without_nccl_buffers(140 * kGiB), 140 * kGiB - 4'800'000'000);
}

TEST(JobMemory, ATrialThatRunsOutOnOneRankDropsOnlyItsPlan) {
  const plan::Task task(settings_of({"--num_units=8", "--src_vocab_size=20", "--tgt_vocab_size=20",
                                     "--batch_size=4", "--src_len=3", "--tgt_len=3"}));
  const parallel::Workload workload{task.model(), {.limits = task.limits()}, task.batches()};
  std::vector<parallel::Plan> plans;
  for (const auto strategy : {parallel::Strategy::kData, parallel::Strategy::kSingle}) {
    plans.push_back(parallel::balanced_plan(task.model(), task.limits(), strategy, 2, 0,
                                            parallel::Schedule::k1F1B));
  }
  parallel::run_job(two_threads(), [&](parallel::Rank& rank) {
    if (rank.index == 1) rank.device.limit_memory(4096);
    const auto results =
        plan::run_plans(rank, workload, plans, {.rounds = 1, .steps = 1, .sittings = 2});
    EXPECT_EQ(results.at(0).step_seconds.size(), 0);
    EXPECT_EQ(results.at(1).step_seconds.size(), 2);
  });
}

TEST(JobMemory, ThePlannerChoosesAmongThePlansWhoseTrialsRan) {
  // By this profile a second rank pays, and the step is so short that one rank is tried as well.
  const Arguments flags = {"--num_units=16",  "--src_vocab_size=20", "--tgt_vocab_size=20",
                           "--batch_size=32", "--src_len=3",         "--tgt_len=3"};
  const plan::Task task(settings_of(flags));
  const parallel::Workload workload{task.model(), {.limits = task.limits()}, task.batches()};
  const auto slow_core = parallel::make_modelled_device({.multiprocessors = 1,
                                                         .fp32_tflops = 0.005,
                                                         .half_tflops = 0.005,
                                                         .memory_gib = 1,
                                                         .memory_gb_per_s = 10,
                                                         .cache_mib = 2});
  parallel::Profile profile = plan::modelled_profile(workload, *slow_core, {1, 2, 4});
  profile.topology = parallel::cluster_preset("2xh100").value().topology;
  const TempDir files;
  const settings::Settings settings =
      settings_of(flags + Arguments{"--profile", files.write("profile.json", to_json(profile))});

  parallel::run_job(two_threads(), [&](parallel::Rank& rank) {
    settings::Settings untried = settings;
    untried.trial_runs = false;
    const auto hoped = plan::plan_job(rank, untried, workload, {});
    if (rank.index == 1) rank.device.limit_memory(4096);
    const auto found = plan::plan_job(rank, settings, workload, {});
    if (!hoped || !found) return;
    EXPECT_EQ(hoped->choice().plan.ranks(), 2);
    EXPECT_EQ(found->choice().plan.ranks(), 1);
  });
}

TEST(NcclFiles, ASitesSettingIsNotOverridden) {
  const TempDir files;
  const std::string site =
      files.write("nccl.conf", "#NCCL_HOSTID=x\nNCCL_RUNTIME_CONNECT=1\nNCCL_SOCKET_IFNAME=ib0\n");
  setenv("NCCL_CONF_FILE", site.c_str(), 1);
  EXPECT_THAT(parallel::nccl_configuration_files(), Contains(site));
  unsetenv("NCCL_CONF_FILE");

  const auto names = [](const std::string& interface,
                        const std::vector<std::filesystem::path>& read) {
    std::vector<std::string> set;
    for (const auto& variable : parallel::nccl_variables_for(0, interface, false, read)) {
      set.push_back(variable.name + "=" + variable.value);
    }
    return set;
  };
  EXPECT_THAT(names("eth0", {files / "absent"}),
              ElementsAre("NCCL_RUNTIME_CONNECT=0", "NCCL_SOCKET_IFNAME==eth0"));
  EXPECT_THAT(names("eth0", {files / "absent", site}), ElementsAre());
  // A job on one machine stays on loopback, whatever the site says.
  EXPECT_THAT(names("lo", {site}), ElementsAre("NCCL_SOCKET_IFNAME=lo"));
}

}  // namespace
}  // namespace baton::testing
