// The planner, through the program. Where a test needs a certain choice, a link is so slow or a
// profile so plain that no timing could change it.

#include <nlohmann/json.hpp>

#include "layers/backend/devices.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Json plan_json(const Arguments& flags) {
  return Json::parse(succeed(Arguments{"plan", "--json"} + flags).out);
}

Json forecast(const std::string& preset, const std::string& cluster, const Arguments& more = {}) {
  return plan_json(Arguments{"--preset=" + preset, "--cluster=" + cluster} + more);
}

double step_ms(const Json& plan) {
  return plan.at("predicted_step_ms");
}

TEST(Forecasts, MatchTheField) {
  EXPECT_LE(step_ms(forecast("tutorial", "2x1080ti-pcie3")["chosen"]),
            step_ms(forecast("tutorial", "1x1080ti")["chosen"]));
  EXPECT_NE(forecast("gnmt", "4x1xv100-10gbe")["chosen"]["strategy"], "data");
  EXPECT_EQ(forecast("gnmt", "8xa100-nvlink", {"--batch_size=1024"})["chosen"]["ranks"], 8);
}

TEST(Forecasts, KeepToOneCardIfMoreGainLessThanTheyMayBeWrong) {
  const Json planning = forecast("iwslt15", "8xh100", {"--time_slices=1", "--softmax_shards=1"});
  EXPECT_GT(planning["candidates"][0]["predicted_speed_up"], 1.02);
  EXPECT_EQ(planning["chosen"]["ranks"], 1);
  EXPECT_THAT(planning["reason"], HasSubstr("would gain too little"));
}

TEST(Forecasts, AreRankedAndLabelled) {
  const Json planning = forecast("iwslt15", "8x8xh100-ib", {"--batch_size=4096"});
  EXPECT_EQ(planning["block_times"], "model of the card");
  EXPECT_EQ(planning["link_times"], "cluster description");
  const Json& candidates = planning["candidates"];
  for (std::size_t i = 1; i < candidates.size(); ++i) {
    EXPECT_LE(step_ms(candidates[i - 1]), step_ms(candidates[i]));
  }
  EXPECT_EQ(std::count(candidates.begin(), candidates.end(), planning["chosen"]), 1);
  EXPECT_EQ(planning["scaling"].front()["predicted_speed_up"], 1);
  EXPECT_EQ(planning["scaling"].back()["ranks"], 64);

  const std::string table = succeed({"plan", "--preset=tutorial", "--cluster=2x1xv100-10gbe"}).out;
  for (const char* part : {"Predicted for 2 x Tesla V100", "a model of the card", "Words/s",
                           "Speed-up", "Idle", "*  single", "One GPU: a second would"}) {
    EXPECT_THAT(table, HasSubstr(part));
  }
}

TEST(Forecasts, SayWhatRanksHoldHowLongItTakesAndWhenMoreWouldPay) {
  const std::string text = succeed({"plan", "--preset=tutorial", "--cluster=2xv100-pcie3",
                                    "--time_slices=3", "--softmax_shards=2"})
                               .out;
  for (const char* part : {"slices=3,shards=2", "single", "Rank 1 holds ", "softmax/shard2",
                           "12000 steps would take", "25%"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }

  const Arguments chains = {"--time_slices=1", "--softmax_shards=1"};
  const Json small = forecast("iwslt15", "2xv100-pcie3",
                              chains + Arguments{"--batch_size=32", "--num_train_steps=1000"});
  EXPECT_EQ(small["chosen"]["format_version"], 1);
  EXPECT_NEAR(small["predicted_run_seconds"], step_ms(small["chosen"]), 1e-9);
  const Json larger =
      forecast("iwslt15", "2xv100-pcie3",
               chains + Arguments{"--batch_size=" + small["break_even_batch_size"].dump()});
  EXPECT_LT(small["chosen"]["predicted_speed_up"], 1.3);
  EXPECT_GT(larger["chosen"]["predicted_speed_up"], 1.2);
}

TEST(Forecasts, KeepToTheFlags) {
  const Arguments fixed = {"--strategy=hybrid", "--ranks=5", "--schedule=gpipe",
                           "--sharded_update=false", "--micro_batches=12"};
  const Json planning = forecast("gnmt", "8xv100-pcie3", fixed);
  for (const Json& plan : planning["candidates"]) {
    EXPECT_EQ(plan["strategy"], "hybrid");
    EXPECT_EQ(plan["ranks"], 5);
    EXPECT_EQ(plan["schedule"], "gpipe");
    EXPECT_EQ(plan["micro_batches"], 12);
    EXPECT_EQ(plan["sharded_update"], false);
  }
  EXPECT_GT(planning["chosen"]["predicted_speed_up"], 0);

  const Json exact = forecast("gnmt", "4xv100-pcie3", {"--strategy=data"});
  EXPECT_EQ(exact["chosen"]["half_exchange"], false);
  EXPECT_THAT(exact["reason"], HasSubstr("--gradient_exchange=auto"));
  EXPECT_EQ(forecast("gnmt", "4xv100-pcie3",
                     {"--strategy=data", "--gradient_exchange=auto"})["chosen"]["half_exchange"],
            true);
}

TEST(Forecasts, SayWhatIsNeededWhenNothingFits) {
  const Arguments huge = {"plan", "--preset=gnmt", "--num_units=4096", "--optimizer=adam"};
  expect_failure(run_baton(huge + Arguments{"--cluster=2x1080ti-pcie3"}), 1,
                 {"do not fit", "needs", "MB", "more devices"});
  const Json planning = plan_json(
      {"--preset=gnmt", "--num_units=3072", "--optimizer=adam", "--cluster=8xv100-nvlink"});
  EXPECT_THAT(planning["reason"], HasSubstr("does not fit on one"));
  EXPECT_LT(planning["chosen"]["predicted_memory_bytes"], 16.0 * (1 << 30));
}

TEST(Forecasts, TakeAClusterFromAFile) {
  const TempDir files;
  const std::string file = files.write("cluster.json", R"({"card": "v100", "machines": 4,
      "cards_per_machine": 1, "network": {"latency_us": 75, "gb_per_s": 1.1}})");
  EXPECT_EQ(forecast("iwslt15", file)["candidates"],
            forecast("iwslt15", "4x1xv100-10gbe")["candidates"]);

  expect_failure(run_baton({"plan", "--cluster=8xa100-nvlnk"}), 2, {"neither", "8xa100-nvlink"});
  expect_failure(run_baton({"plan", "--cluster", files.write("bad.json", R"({"card": 7})")}), 2,
                 {"bad.json", "\"card\""});
  expect_failure(run_baton({"plan", "--cluster=2x1080ti-pcie3", "--precision=bf16"}), 2, {"bf16"});
  expect_failure(run_baton({"train", "--cluster=2x1080ti-pcie3"}), 2, {"`baton plan`"});
}

TEST(Forecasts, SayWhichFlagsTheyPassOver) {
  const TempDir files;
  const std::string err =
      succeed({"plan", "--cluster=2xa100", "--link_gb_per_s=1", "--out_dir", files / "typo"}).err;
  EXPECT_THAT(err, HasSubstr("--link_gb_per_s has no effect with --cluster"));
  EXPECT_THAT(err, HasSubstr("there is no model in " + (files / "typo").string()));
  EXPECT_EQ(succeed({"plan", "--cluster=2xa100"}).err, "");
}

class Planning : public ::testing::Test {
 protected:
  /// The training command, with another first word.
  Arguments command(const std::string& word, const Arguments& more,
                    const std::string& out_dir = "model") const {
    Arguments arguments = task_.train(out_dir) + more;
    arguments.front() = word;
    return arguments;
  }

  Json read(const std::string& file) const { return Json::parse(task_.read(file)); }

  void expect_as_single(double tolerance, const Arguments& flags = {}) const {
    succeed(command("train", flags, "single"));
    expect_same_run(task_.path("single"), task_.path("model"), tolerance);
  }

  /// A profile of two ranks in which each sentence takes a block a millisecond.
  Arguments profile_with_links_of(double seconds) const {
    const std::string file = task_.path("profile.json");
    succeed(command("plan", {"--ranks=2", "--save_profile=" + file, "--trial_runs=false"}));
    Json profile = read("profile.json");
    for (Json& size : profile["sizes"]) {
      const double pass = 1e-3 * size["sentences"].get<double>();
      for (Json& block : size["blocks"]) block = {pass, pass, pass};
    }
    for (const char* key :
         {"feed_seconds", "norm_seconds_per_element", "update_seconds_per_element"}) {
      profile[key] = 0;
    }
    const Json curve = Json::array({{1, seconds}});
    profile["topology"]["inner"] = {{"send", curve},
                                    {"all_reduce", {{{"ranks", 2}, {"seconds", curve}}}}};
    profile["topology"]["crowding"] = Json::array();
    task_.files().write("profile.json", profile.dump());
    return {"--ranks=2", "--profile=" + file, "--trial_runs=false"};
  }

  /// With the cache in this folder.
  Outcome plan_with(const Arguments& variables, const Arguments& flags = {}) const {
    Outcome outcome = Process(Arguments{"env", "-u", "XDG_CACHE_HOME", "-u", "HOME"} + variables +
                              baton_command(command("plan", flags + Arguments{"--json"})))
                          .wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  ToyTask task_{22, 2};
};

TEST_F(Planning, TurnsDownASlowLinkAndSaysWhy) {
  const Outcome outcome = succeed(command(
      "train", {"--ranks=2", "--link_latency_us=20000", "--micro_batches=1", "--num_units=4"}));
  EXPECT_THAT(outcome.err, HasSubstr("Why: One CPU rank: a second would"));
  EXPECT_EQ(read("model/plan.json")["ranks"], 1);
  const Json planning = read("model/planning.json");
  EXPECT_EQ(planning["emulated"], true);
  EXPECT_EQ(step_ms(planning["chosen"]), step_ms(read("model/plan.json")));
  EXPECT_GE(planning["scaling"][1]["predicted_exchange_ms"], 20);
  expect_as_single(0, {"--num_units=4"});
}

TEST_F(Planning, ReleasesTheProcessesThatItDoesNotNeed) {
  const Outcome outcome = succeed(command("train", profile_with_links_of(10)));
  EXPECT_THAT(outcome.err, HasSubstr("Plan: single on 1 rank, 1 micro-batch\n"));
  expect_as_single(0);
}

TEST_F(Planning, UsesDevicesThatPay) {
  const Arguments flags = profile_with_links_of(1e-6);
  succeed(command("train", flags));
  EXPECT_EQ(read("model/plan.json")["strategy"], "data");
  expect_as_single(1e-4);

  // The same file gives the same choice without a job, and that choice is a plan to run.
  const Json chosen =
      Json::parse(succeed(command("plan", flags + Arguments{"--json"})).out)["chosen"];
  EXPECT_EQ(chosen, read("model/planning.json")["chosen"]);
  succeed(command("train", {"--plan", task_.files().write("chosen.json", chosen.dump())}, "again"));
  expect_same_run(task_.path("model"), task_.path("again"), 0);

  const Json elsewhere =
      Json::parse(succeed(command("plan", {flags[1], "--cluster=4xv100-nvlink", "--json"})).out);
  EXPECT_EQ(elsewhere["block_times"], "saved profile");
  EXPECT_GT(elsewhere["chosen"]["ranks"], 2);
  expect_failure(run_baton(command("train", flags + Arguments{"--num_units=8"}, "other")), 2,
                 {"another model", "16 units", "8 units"});
}

TEST_F(Planning, TakesARankingForItsChosenPlan) {
  succeed(command("train", profile_with_links_of(1e-6) + Arguments{"--num_train_steps=2"}));
  const Json ranking = read("model/planning.json");
  const Outcome outcome = succeed(
      command("train", {"--plan", task_.path("model/planning.json"), "--strategy=pipeline"}));
  EXPECT_THAT(outcome.err, HasSubstr("--strategy has no effect with --plan"));
  EXPECT_EQ(read("model/plan.json")["stages"], ranking["chosen"]["stages"]);
  EXPECT_EQ(read("model/planning.json"), ranking);
}

TEST_F(Planning, cuda_GivesTheResultOfOneDevice) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << "no GPU: " << gpus.why_none;
  const Arguments gpu = {"--device=cuda", "--precision=fp32", "--attention=luong"};
  succeed(command("train", gpu + Arguments{"--gpu_partitions=2"}));
  EXPECT_EQ(read("model/planning.json")["scaling"].size(), 2);
  EXPECT_EQ(read("model/plan.json")["format_version"], 1);
  expect_as_single(1e-4, gpu);
}

TEST_F(Planning, TimesNothingForOneDevice) {
  const Outcome outcome = Process(Arguments{"env", "XDG_CACHE_HOME=" + task_.path("cache")} +
                                  baton_command(command("train", {})))
                              .wait();
  EXPECT_THAT(outcome.err, Not(HasSubstr("Planning")));
  EXPECT_FALSE(fs::exists(task_.path("cache")));
  EXPECT_FALSE(fs::exists(task_.path("model/planning.json")));
  EXPECT_GT(step_ms(read("model/plan.json")), 0);
  EXPECT_THAT(read("model/plan.json")["predicted_from"], HasSubstr("a model of"));
}

TEST_F(Planning, CutsTheBatchOrTheModelToFit) {
  const auto limit_below = [&](const Arguments& flags, double share) {
    const Json plan =
        Json::parse(succeed(command("plan", flags + Arguments{"--json"})).out)["chosen"];
    return "--memory_limit_mb=" +
           std::to_string(share * plan["predicted_memory_bytes"].get<double>() / (1 << 20));
  };
  succeed(command("train", {limit_below({}, 0.8)}));
  EXPECT_GT(read("model/plan.json")["micro_batches"], 1);
  expect_as_single(1e-4);

  const std::string tight = limit_below({"--micro_batches=7", "--optimizer=adam"}, 0.8);
  expect_failure(run_baton(command("train", {tight, "--optimizer=adam"}, "one")), 1,
                 {"do not fit"});
  succeed(command("train", {tight, "--optimizer=adam", "--ranks=2"}, "two"));
  EXPECT_EQ(read("two/plan.json")["ranks"], 2);
}

TEST_F(Planning, KeepsTimingsInTheCacheFolder) {
  const Arguments home = {"HOME=" + task_.path("home")};
  const auto is_cached = [&](const Arguments& flags = {}) {
    return Json::parse(plan_with(home, flags).out)["cached"].get<bool>();
  };
  const Json first = Json::parse(plan_with(home).out);
  const Json second = Json::parse(plan_with(home, {"--random_seed=9"}).out);
  EXPECT_EQ(first["cached"], false);
  EXPECT_EQ(second["cached"], true);
  EXPECT_EQ(second["candidates"], first["candidates"]);

  const fs::path file = fs::directory_iterator(task_.path("home/.cache/baton"))->path();
  std::string altered = read_file(file);
  altered.insert(altered.find("\"positions\":") + 12, "1");
  for (const std::string& damage : {altered, altered.substr(0, 99), std::string("[]")}) {
    task_.files().write(file.string(), damage);
    EXPECT_FALSE(is_cached());
  }
  EXPECT_TRUE(is_cached());
  for (const char* change : {"--profile_cache=refresh", "--profile_cache=off", "--num_units=8",
                             "--batch_size=5", "--threads=2"}) {
    EXPECT_FALSE(is_cached({change})) << change;
  }
  EXPECT_EQ(Json::parse(plan_with(home + Arguments{"BATON_CPU_KERNELS=onednn"}).out)["cached"],
            false);
}

TEST_F(Planning, DoesNotTrustAnotherBuildsTimings) {
  const std::string cache = "XDG_CACHE_HOME=" + task_.path("cache");
  plan_with({cache});
  Arguments other = baton_command(command("plan", {"--json"}));
  other.front() = task_.files().write("baton", read_file(other.front()) + "another build");
  fs::permissions(other.front(), fs::perms::owner_all);
  EXPECT_EQ(Json::parse(Process(Arguments{"env", cache} + other).wait().out)["cached"], false);
}

TEST_F(Planning, CachesTrialsWithTheLinks) {
  const Arguments cache = {"XDG_CACHE_HOME=" + task_.path("cache")};
  const Json first = Json::parse(plan_with(cache, {"--ranks=2"}).out);
  const Json second = Json::parse(plan_with(cache, {"--ranks=2"}).out);
  EXPECT_EQ(second["cached"], true);
  EXPECT_EQ(second["candidates"], first["candidates"]);
  EXPECT_EQ(second["chosen"], first["chosen"]);
}

TEST_F(Planning, GoesOnWithoutACacheFolder) {
  EXPECT_THAT(plan_with({}).err, Not(HasSubstr("notice")));
  EXPECT_THAT(plan_with({"XDG_CACHE_HOME=" + task_.path("vocab.en")}).err,
              HasSubstr("cannot be kept"));
}

TEST_F(Planning, RunsThePlansThatAreClose) {
  // By this profile, one and two micro-batches on each rank take the same time.
  const Arguments flags = profile_with_links_of(1e-6) +
                          Arguments{"--trial_runs", "--json", "--steps_per_round=1", "--rounds=1"};
  const Json planning = Json::parse(succeed(command("compare", flags)).out);
  const auto with_margin = [](const Json& plan) {
    return plan.value("measured_trial_ms", HUGE_VAL) + plan["predicted_margin_ms"].get<double>();
  };
  double fastest = HUGE_VAL;
  int tried = 0;
  for (const Json& plan : planning["candidates"]) {
    tried += static_cast<int>(plan.contains("measured_trial_ms"));
    fastest = std::min(fastest, with_margin(plan));
    EXPECT_EQ(plan["predicted_margin_ms"] > 0, plan["ranks"] > 1);
  }
  EXPECT_GE(tried, 2);
  EXPECT_LE(with_margin(planning["chosen"]), 1.02 * fastest);
}

TEST_F(Planning, ComparesEveryStrategyOnTheSameBatches) {
  fs::create_directory(task_.path("model"));
  const Arguments flags = {"--ranks=3", "--trial_runs=false", "--rounds=2", "--steps_per_round=1"};
  const std::string table = succeed(command("compare", flags)).out;
  EXPECT_THAT(table, HasSubstr("Measured ms  Predicted"));

  const Json compared = read("model/comparison.json")["compared"];
  std::size_t place = 0;
  for (const char* strategy : {"single", "data", "pipeline", "hybrid"}) {
    const Json& plan = compared.at(place++);
    EXPECT_THAT(table, HasSubstr(strategy));
    EXPECT_EQ(plan["strategy"], strategy);
    EXPECT_EQ(plan["ranks"], place == 1 ? 1 : 3);
    EXPECT_GT(plan["measured_step_ms"], 0);
    EXPECT_EQ(plan["measured_memory_bytes"], plan["predicted_memory_bytes"]);
    EXPECT_NEAR(plan["measured_loss"], compared[0]["measured_loss"], 1e-3);
  }
}

TEST_F(Planning, InheritsTheSettingsOfAModelFolder) {
  succeed(command("train", {"--attention=luong", "--num_train_steps=1"}));
  const Json planning = plan_json({"--out_dir", task_.path("model"), "--cluster=2xa100-nvlink"});
  EXPECT_LE(planning["batch_size"], 7);
  EXPECT_THAT(planning["chosen"].dump(), HasSubstr("decoder/attention"));
}

}  // namespace
}  // namespace baton::testing
