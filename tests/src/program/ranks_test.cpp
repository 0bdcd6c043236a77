// Jobs of several real processes, through the program: every plan gives one device's result.

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <tuple>

#include "layers/backend/devices.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

constexpr double kTolerance = 1e-4;

Arguments plan_flags(int ranks, const std::string& strategy, const std::string& schedule = "1f1b") {
  return {"--ranks=" + std::to_string(ranks), "--strategy=" + strategy, "--schedule=" + schedule};
}

/// An epoch has batches of 7, 7, 7 and 1 sentences: they do not divide evenly, and the last has
/// fewer sentences than there are ranks. Dropout is on.
class Ranks : public ::testing::Test {
 protected:
  Arguments train(const std::string& out_dir, const Arguments& more = {}) const {
    return task_.train(out_dir) + Arguments{"--num_buckets=1"} + common_ + more;
  }

  void expect_as_single(const std::string& out_dir, const Arguments& flags = {}) const {
    if (!fs::exists(task_.path("single"))) succeed(train("single", flags));
    expect_same_run(task_.path("single"), task_.path(out_dir), kTolerance);
  }

  /// Also makes sure that the job ran as it was asked to.
  void expect_plan_agrees(int ranks, const std::string& strategy, const std::string& schedule,
                          const std::string& communicator) const {
    const std::string name = strategy + "-" + schedule + "-" + std::to_string(ranks);
    SCOPED_TRACE(name);
    const Outcome outcome = succeed(train(name, plan_flags(ranks, strategy, schedule)) +
                                    Arguments{"--communicator=" + communicator});
    EXPECT_THAT(outcome.err, HasSubstr("over " + communicator));
    const store::Record plan = store::Record::read(task_.path(name + "/plan.json"));
    EXPECT_EQ(number_in(plan, "ranks"), ranks);
    EXPECT_EQ(*plan.find<std::string>("strategy"), strategy);
    EXPECT_EQ(*plan.find<std::string>("schedule"), schedule);
    expect_as_single(name);
  }

  void expect_wavefront_agrees(int ranks, const std::string& strategy, int slices, int shards,
                               const std::string& communicator) {
    const Arguments before = common_;
    if (!fs::exists(task_.path("single"))) succeed(train("single"));
    common_ =
        common_ + Arguments{"--time_slices=" + std::to_string(slices),
                            "--softmax_shards=" + std::to_string(shards), "--trial_runs=false"};
    expect_plan_agrees(ranks, strategy, "deferred", communicator);
    common_ = before;
    const store::Record plan = store::Record::read(
        task_.path(strategy + "-deferred-" + std::to_string(ranks) + "/plan.json"));
    EXPECT_EQ(number_in(plan, "time_slices"), slices);
    EXPECT_EQ(number_in(plan, "softmax_shards"), shards);
  }

  ToyTask task_{22, 2};
  Arguments common_;
};

class EveryPlan : public Ranks,
                  public ::testing::WithParamInterface<std::tuple<const char*, int>> {};

TEST_P(EveryPlan, GivesTheResultOfOneDevice) {
  const int ranks = std::get<1>(GetParam());
  common_ = {std::string("--preset=") + std::get<0>(GetParam())};
  expect_plan_agrees(ranks, "data", "1f1b", "gloo");
  for (const char* schedule : {"gpipe", "1f1b", "deferred"}) {
    expect_plan_agrees(ranks, "pipeline", schedule, "gloo");
    // Two stages, one of them replicated, take three ranks.
    if (ranks > 2) expect_plan_agrees(ranks, "hybrid", schedule, "gloo");
  }
}

INSTANTIATE_TEST_SUITE_P(Gloo, EveryPlan,
                         ::testing::Combine(::testing::Values("tutorial", "iwslt15", "gnmt"),
                                            ::testing::Values(2, 3, 4)),
                         [](const auto& test) {
                           return std::get<0>(test.param) +
                                  ("_on_" + std::to_string(std::get<1>(test.param)));
                         });

class Nccl : public Ranks {
 protected:
  void SetUp() override {
    const GpuCensus gpus = find_gpus();
    if (gpus.count == 0) GTEST_SKIP() << "no GPU: " << gpus.why_none;
  }

  void use(const std::string& preset) {
    common_ = {"--preset=" + preset, "--device=cuda", "--precision=fp32"};
  }
};

TEST_F(Nccl, cuda_DataAndPipelineGiveTheResultOfOneDevice) {
  use("iwslt15");
  expect_plan_agrees(2, "data", "1f1b", "nccl");
  expect_plan_agrees(4, "data", "1f1b", "nccl");
  expect_plan_agrees(2, "pipeline", "gpipe", "nccl");
}

TEST_F(Nccl, cuda_DeepPipelineAndHybridGiveTheResultOfOneDevice) {
  use("gnmt");
  expect_plan_agrees(4, "pipeline", "deferred", "nccl");
  expect_plan_agrees(4, "hybrid", "1f1b", "nccl");
}

TEST_F(Nccl, cuda_WavefrontsGiveTheResultOfOneDevice) {
  use("gnmt");
  expect_wavefront_agrees(2, "pipeline", 3, 2, "nccl");
  expect_wavefront_agrees(3, "pipeline", 16, 3, "nccl");
  expect_wavefront_agrees(4, "hybrid", 2, 2, "nccl");
}

TEST_F(Nccl, cuda_WavefrontsRunOnCudnn) {
  use("iwslt15");
  common_.emplace_back("--lstm_kernels=cudnn");
  expect_wavefront_agrees(4, "pipeline", 3, 4, "nccl");
}

TEST_F(Ranks, RunWavefrontsWithATiedSoftmaxOverGloo) {
  common_ = {"--preset=iwslt15", "--tie_embeddings", "--label_smoothing=0.1"};
  expect_wavefront_agrees(2, "pipeline", 16, 2, "gloo");
  expect_wavefront_agrees(4, "hybrid", 2, 3, "gloo");
}

TEST_F(Ranks, RunADeepWavefrontOverGlooAndShowItsWave) {
  common_ = {"--preset=gnmt"};
  expect_wavefront_agrees(3, "pipeline", 3, 3, "gloo");
  EXPECT_THAT(task_.read("pipeline-deferred-3/timeline.json"), HasSubstr("encoder/layer2 3/3"));
}

TEST_F(Ranks, ResumeBetweenChainsAndWavefronts) {
  common_ = {"--decay_scheme=", "--optimizer=adam"};
  succeed(train("model", {"--num_train_steps=6"}));
  succeed(train("model", plan_flags(4, "pipeline")) +
          Arguments{"--time_slices=2", "--softmax_shards=3", "--trial_runs=false",
                    "--num_train_steps=13"});
  succeed(train("model", plan_flags(2, "data")));
  expect_as_single("model");
}

TEST_F(Ranks, SayWhenMicroBatchesOutnumberTheSentences) {
  const Outcome outcome = succeed(train("model", {"--micro_batches=40", "--num_train_steps=1"}));
  EXPECT_THAT(outcome.err, HasSubstr("33 of the 40 micro-batches are always empty"));
}

TEST_F(Ranks, MayBeThreads) {
  common_ = {"--preset=iwslt15", "--share_vocab"};
  task_.files().write("vocab.vi", task_.read("vocab.vi") + "one\ntwo\nthree\nfour\nfive\nsix\n");
  expect_plan_agrees(3, "hybrid", "deferred", "local");
  succeed(train("accumulated", {"--micro_batches=3"}));
  expect_as_single("accumulated");
}

TEST_F(Ranks, ResumeUnderAnotherPlan) {
  common_ = {"--preset=iwslt15", "--decay_scheme=", "--optimizer=adam"};
  succeed(train("model", plan_flags(2, "data")) +
          Arguments{"--sharded_update", "--num_train_steps=5"});
  succeed(train("model", plan_flags(3, "pipeline")) + Arguments{"--num_train_steps=9"});
  succeed(train("model", {"--num_train_steps=12"}));
  succeed(train("model", plan_flags(4, "hybrid")) + Arguments{"--num_train_steps=16"});
  succeed(train("model", plan_flags(3, "data")) + Arguments{"--sharded_update"});
  expect_as_single("model");
}

TEST_F(Ranks, RunAPlanFromAFile) {
  succeed(train("first", plan_flags(3, "hybrid", "gpipe")));
  const std::string flag = "--plan=" + task_.path("first/plan.json");
  succeed(train("second", {flag}));
  EXPECT_EQ(task_.read("second/plan.json"), task_.read("first/plan.json"));
  expect_failure(run_baton(train("third", {flag, "--ranks=2"})), 2, {"needs 3 ranks"});
}

TEST_F(Ranks, ShareADrawnSeedAndPretrainedEmbeddings) {
  std::string vectors;
  for (const std::string& word : split_lines(task_.read("vocab.en"))) {
    vectors += word + " 0.5 0." + std::to_string(word.size()) + "\n";
  }
  task_.files().write("glove.en", vectors);
  common_ = {"--embed_prefix=" + task_.path("glove"), "--num_units=2", "--learning_rate=0.1"};
  Arguments flags = train("model", plan_flags(3, "hybrid"));
  std::erase(flags, "--random_seed=3");
  succeed(flags);
  const store::Record saved = store::Record::read(task_.path("model/baton.json"));
  expect_as_single("model",
                   {"--random_seed=" + std::to_string(*saved.find<std::int64_t>("random_seed"))});
}

TEST_F(Ranks, SaveAndStopOnASignal) {
  // No boundary is near, so the ranks must find a step to stop at by themselves.
  const Arguments rarely = {"--steps_per_stats=1000000", "--learning_rate=0.1"};
  for (const int signal : {SIGINT, SIGTERM}) {
    const std::string name = "model" + std::to_string(signal);
    Process run(baton_command(train(name, plan_flags(3, "hybrid")) + rarely +
                              Arguments{"--num_train_steps=1000000"}));
    ASSERT_TRUE(eventually([&] { return fs::exists(task_.path(name + "/metrics.jsonl")); }));
    run.signal_group(signal);
    expect_failure(run.wait(), 1, {"signal", "saved"});

    ASSERT_EQ(saved_steps(task_.path(name)).size(), 1);
    const Arguments end = {"--num_train_steps=" +
                           std::to_string(saved_steps(task_.path(name))[0] + 2)};
    succeed(train(name, rarely + end));
    fs::remove_all(task_.path("single"));
    expect_as_single(name, rarely + end);
  }
}

TEST_F(Ranks, FailWithOneMessage) {
  succeed(train("model", {"--num_train_steps=5"}));
  expect_failure(
      run_baton(train("model", plan_flags(3, "data")) + Arguments{"--learning_rate=1e6"}), 1,
      {"diverged", "translate.ckpt-5"});
  expect_failure(
      run_baton(train("model", plan_flags(2, "pipeline")) + Arguments{"--memory_limit_mb=0.01"}), 1,
      {"do not fit", "--batch_size"});
  EXPECT_THAT(saved_steps(task_.path("model")), ElementsAre(5));
}

/// A port on loopback that was free a moment ago.
std::string free_port() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  const bool found = bind(probe, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
                     getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size) == 0;
  close(probe);
  if (!found) throw std::runtime_error("there is no free port");
  return std::to_string(ntohs(address.sin_port));
}

/// One of two ranks, started as torchrun would.
Arguments as_rank(int rank, const std::string& rendezvous, const Arguments& arguments) {
  return Arguments{"env", "RANK=" + std::to_string(rank), "WORLD_SIZE=2"} +
         baton_command(arguments + Arguments{"--rendezvous=" + rendezvous});
}

TEST_F(Ranks, ThatDifferAreRefused) {
  const auto expect_refusal = [&](const std::string& flag, const std::string& difference) {
    const std::string rendezvous = "127.0.0.1:" + free_port();
    Process first(as_rank(0, rendezvous, train("model")));
    Process second(as_rank(1, rendezvous, train("model", {flag})));
    const Outcome outcome = first.wait();
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(difference));
    EXPECT_NE(second.wait().status, 0);
    EXPECT_FALSE(fs::exists(task_.path("model")));
  };
  expect_refusal("--dropout=0.3", "--dropout");
  expect_refusal("--train_prefix=" + task_.path("dev"), "training data");
}

TEST_F(Ranks, ThatAreLateAreNamedWhileTheJobWaits) {
  const std::string rendezvous = "127.0.0.1:" + free_port();
  Process first(as_rank(0, rendezvous, train("model", {"--strategy=data"})));
  ASSERT_TRUE(eventually([&] { return first.err_so_far().ends_with(rendezvous + "\n"); }));
  EXPECT_THAT(first.err_so_far(), HasSubstr("notice: waiting up to 300 s for rank 1 to join"));
  Process second(as_rank(1, rendezvous, train("model", {"--strategy=data"})));
  EXPECT_EQ(first.wait().status, 0);
}

TEST_F(Ranks, NeedALauncherForARendezvous) {
  const std::string err =
      succeed(train("model", plan_flags(2, "data")) + Arguments{"--rendezvous=127.0.0.1:1"}).err;
  EXPECT_THAT(err, HasSubstr("--rendezvous has no effect"));
  EXPECT_EQ(err.find("--rendezvous"), err.rfind("--rendezvous"));
}

TEST_F(Ranks, StartUnderMpirun) {
  if (!have_tool("mpirun")) GTEST_SKIP() << "mpirun is not installed";
  // Open MPI's settings, which other launchers ignore.
  const Arguments mpirun = {"env",
                            "OMPI_ALLOW_RUN_AS_ROOT=1",
                            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                            "OMPI_MCA_rmaps_base_oversubscribe=1",
                            "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
                            "mpirun",
                            "-n",
                            "3"};
  const Outcome outcome =
      Process(mpirun + baton_command(train("model", {"--strategy=hybrid"}))).wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(split_lines(outcome.out).size(), 1);
  EXPECT_THAT(task_.read("model/plan.json"), HasSubstr("hybrid"));
  expect_as_single("model");
}

/// Two network namespaces, joined by a cable and to nothing else.
class TwoMachines : public Ranks {
 protected:
  static constexpr const char* kFirstAddress = "10.77.0.1";

  void SetUp() override {
    if (!have_tool("ip")) GTEST_SKIP() << "ip is not installed";
    for (const char* suffix : {"-a", "-b"}) {
      const std::string name = "baton-test-" + std::to_string(getpid()) + suffix;
      const Outcome made = Process({"ip", "netns", "add", name}).wait();
      if (made.status != 0) GTEST_SKIP() << "cannot make a network namespace: " << made.err;
      names_.push_back(name);
    }
    const Outcome cable = Process({"ip", "-n", names_[0], "link", "add", "cable", "type", "veth",
                                   "peer", "name", "cable", "netns", names_[1]})
                              .wait();
    if (cable.status != 0) GTEST_SKIP() << "cannot make a veth pair: " << cable.err;
    connect(names_[0], kFirstAddress);
    connect(names_[1], "10.77.0.2");
  }

  void TearDown() override {
    for (const std::string& name : names_) Process({"ip", "netns", "delete", name}).wait();
  }

  /// The second machine is given an out_dir that does not exist.
  void run_on_both(const Arguments& flags) const {
    const auto command = [&](int rank, const std::string& out_dir) {
      return Arguments{"ip", "netns", "exec", names_[rank]} +
             as_rank(rank, std::string(kFirstAddress) + ":29600", train(out_dir, flags));
    };
    Process first(command(0, "model"));
    Process second(command(1, "unseen"));
    for (const Outcome& outcome : {first.wait(), second.wait()}) {
      ASSERT_EQ(outcome.status, 0) << outcome.err;
    }
  }

 private:
  static void connect(const std::string& name, const std::string& address) {
    for (const Arguments& step :
         {Arguments{"address", "add", address + "/24", "dev", "cable"},
          Arguments{"link", "set", "cable", "up"}, Arguments{"link", "set", "lo", "up"}}) {
      const Outcome outcome = Process(Arguments{"ip", "-n", name} + step).wait();
      ASSERT_EQ(outcome.status, 0) << outcome.err;
    }
  }

  std::vector<std::string> names_;
};

TEST_F(TwoMachines, TrainAndResumeAsOneDeviceDoes) {
  run_on_both({"--attention=luong", "--strategy=data", "--num_train_steps=10"});
  // The second rank must hear of the attention, and of the weights, from the first.
  run_on_both({"--strategy=pipeline"});
  EXPECT_FALSE(fs::exists(task_.path("unseen")));
  expect_as_single("model", {"--attention=luong"});
}

}  // namespace
}  // namespace baton::testing
