// What a run says about its time, its trace, and `baton report`.

#include <nlohmann/json.hpp>

#include "layers/backend/devices.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::ContainsRegex;

class Reporting : public ::testing::Test {
 protected:
  Arguments train(const Arguments& more = {}) const { return task_.train("model") + more; }
  json read(const std::string& file) const { return json::parse(task_.read("model/" + file)); }

  void expect_bottleneck(const Arguments& flags, const std::string& name, const std::string& key) {
    SCOPED_TRACE(flags.back());
    fs::remove_all(model_);
    const Outcome outcome = succeed(train(flags));
    EXPECT_THAT(outcome.err, HasSubstr("Bottleneck: " + name + ". "));
    const json summary = read("summary.json");
    EXPECT_EQ(summary["bottleneck"], name);
    EXPECT_THAT(outcome.err, HasSubstr(summary["remedy"].get<std::string>()));
    EXPECT_GT(summary["time_shares"][key], 0.5) << outcome.err;
  }

  std::string page(const Arguments& more = {}) const {
    succeed(Arguments{"report", "--model", model_} + more);
    return read_file(model_ + "/report.html");
  }

  ToyTask task_;
  std::string model_ = task_.path("model");
};

TEST_F(Reporting, TheSharesCoverTheRunOnEveryRank) {
  const Outcome outcome = succeed(train({"--ranks=2", "--strategy=pipeline"}));
  EXPECT_THAT(outcome.err, ContainsRegex("pipeline idle time +[0-9.]+%"));
  const json summary = read("summary.json");
  ASSERT_EQ(summary["rank_time_shares"].size(), 2);
  for (const json& shares : {summary["time_shares"], summary["rank_time_shares"][1]}) {
    double total = 0;
    for (const json& share : shares) total += share.get<double>();
    EXPECT_NEAR(total, 1, 1e-9);
    for (const char* key : {"compute", "data", "evaluation", "saving"}) {
      EXPECT_GT(shares.at(key), 0) << key;
    }
  }
  EXPECT_GT(summary["time_shares"]["pipeline_idle"], 0);
}

TEST_F(Reporting, SlowInputIsNamed) {
  expect_bottleneck({"--input_delay_ms=100"}, "data loading", "data");
  expect_bottleneck({"--input_delay_ms=100", "--ranks=2", "--strategy=data"}, "data loading",
                    "data");
}

TEST_F(Reporting, ASlowLinkIsNamed) {
  const Arguments flags = {"--ranks=2", "--link_latency_us=100000", "--num_train_steps=6"};
  expect_bottleneck(flags + Arguments{"--strategy=data"}, "communication", "communication");
  expect_bottleneck(flags + Arguments{"--micro_batches=2", "--strategy=pipeline"}, "communication",
                    "communication");
}

TEST_F(Reporting, cuda_SlowInputAndASlowLinkAreNamed) {
  if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  expect_bottleneck({"--device=cuda", "--input_delay_ms=150"}, "data loading", "data");
  expect_bottleneck({"--device=cuda", "--ranks=2", "--link_latency_us=50000", "--strategy=data"},
                    "communication", "communication");
}

TEST_F(Reporting, ATraceHasEachRankAndChangesNoResult) {
  const Arguments flags = {"--ranks=2", "--strategy=pipeline", "--micro_batches=2",
                           "--schedule=gpipe"};
  succeed(task_.train("plain") + flags);
  EXPECT_FALSE(fs::exists(task_.path("plain/trace.json")));
  succeed(train(flags) + Arguments{"--trace", "--trace_steps=5"});
  expect_same_run(task_.path("plain"), model_, 0);

  std::map<int, std::int64_t> ends;
  std::map<int, std::vector<int>> steps;
  const json trace = read("trace.json");
  for (const json& event : trace["traceEvents"]) {
    if (event["ph"] != "X") continue;
    std::int64_t& end = ends[event["tid"]];
    EXPECT_GE(event["ts"], end);
    end = event["ts"].get<std::int64_t>() + event["dur"].get<std::int64_t>();
    if (event["name"] == "forward 1") steps[event["tid"]].push_back(event["args"]["step"]);
  }
  const std::vector last = {16, 17, 18, 19, 20};
  EXPECT_EQ(steps, (std::map<int, std::vector<int>>{{1, last}, {2, last}}));
}

TEST_F(Reporting, ThePageHasEveryPartAndStandsAlone) {
  succeed(train({"--ranks=2", "--strategy=pipeline", "--steps_per_external_eval=10"}));
  const std::string plans = R"([
      {"strategy": "single", "ranks": 1, "predicted_step_ms": 4.25, "predicted_wps": 100,
       "measured_step_ms": 4.5},
      {"strategy": "data", "ranks": 2, "predicted_step_ms": 2.5, "predicted_wps": 170}])";
  task_.files().write("model/comparison.json", R"({"hardware": "two cards", "candidates": )" +
                                                   plans + R"(, "scaling": )" + plans +
                                                   R"(, "compared": )" + plans + "}");
  const std::string html = page();
  for (const char* part : {"aria-label='Perplexity'", "aria-label='BLEU'",
                           "<b>Bottleneck: ", "Steps 18 to 20", ">rank 1<", "compute: forward 0",
                           "4.5 ms measured", "4.25 ms predicted", "two cards: 170 (devices 2)"}) {
    EXPECT_THAT(html, HasSubstr(part));
  }
  EXPECT_THAT(html,
              Not(ContainsRegex("<script|<link|<img|href=|src=|url\\(|[' ,]-?(nan|inf)[' ,]")));
}

TEST_F(Reporting, ThePagePredictsScalingByItself) {
  succeed(train({"--batch_size=64"}));
  EXPECT_THAT(page(), ContainsRegex("H100[^<]*: [0-9.e+]+ \\(devices 8\\)"));
  EXPECT_THAT(page({"--cluster=4xv100-nvlink"}),
              ContainsRegex("V100[^<]*: [0-9.e+]+ \\(devices 4"));
  expect_failure(run_baton({"report", "--model", model_, "--cluster=none"}), 2, {"--cluster"});
}

TEST_F(Reporting, ThePageShowsSacrebleuWhereARunHasIt) {
  succeed(train());
  EXPECT_THAT(page(), Not(HasSubstr("sacreBLEU")));
  succeed(train({"--metrics=sacrebleu", "--num_train_steps=21"}));
  const std::string html = page();
  EXPECT_THAT(html, HasSubstr("aria-label='sacreBLEU, on ordinary text'"));
  EXPECT_THAT(html, HasSubstr("</b>test sacreBLEU"));
}

TEST_F(Reporting, AWavefrontsBarsShowTheirDirectionAndLeaveItsRolesReadable) {
  succeed(train());
  const auto page_of = [&](const std::string& role) {
    const json spans = {{0, 1, "compute", "forward 0 decoder/layer1 1/2, forward 0 softmax 1/2"},
                        {1, 2, "compute", "forward 0 softmax 2/2, backward 0 softmax 2/2"},
                        {2, 3, "compute", "backward 0 encoder/forward1, weights 0 softmax"}};
    const json rank = {{"role", role}, {"spans", spans}};
    const json timeline = {{"first_step", 1}, {"last_step", 1}, {"ranks", json::array({rank})}};
    task_.files().write("model/timeline.json", timeline.dump());
    const std::string html = page();
    return html.substr(html.find("aria-label='Timeline'"));
  };
  EXPECT_THAT(page_of("softmax"),
              ContainsRegex("class='forward' x='[0-9.]+' y='6'.*class='compute' x.*'backward' x"));
  EXPECT_THAT(page_of(std::string(80, 'b')), HasSubstr("class='forward' x='16.00' y='20'"));
}

TEST_F(Reporting, AFailedWriteKeepsTheEarlierPage) {
  succeed(train());
  const std::string html = page();
  const Arguments limited = {"sh", "-c", "ulimit -f 2; exec \"$@\"", "sh"};
  expect_failure(Process(limited + baton_command({"report", "--model", model_})).wait(), 1,
                 {"report.html"});
  EXPECT_EQ(task_.read("model/report.html"), html);
}

TEST_F(Reporting, UsersTextStaysText) {
  const std::string name = "<img src=x onerror=alert(1)>'\"&amp;{}\x01\xFF";
  fs::copy(task_.path("dev.vi"), task_.path("<b>dev.vi"));
  fs::copy(task_.path("dev.en"), task_.path("<b>dev.en"));
  succeed(train({"--dev_prefix=" + task_.path("<b>dev")}));
  fs::rename(model_, task_.path(name));
  model_ = task_.path(name);
  const json plan = {{"strategy", "</text><script>"}, {"ranks", 1}, {"predicted_step_ms", 1}};
  const json planning = {{"hardware", "'><script> `card`"},
                         {"reason", "`<script>` ` <script>"},
                         {"candidates", {plan}},
                         {"scaling", {plan}}};
  const std::string html =
      page({"--plan_json", task_.files().write("plan.json", planning.dump()).string()});
  EXPECT_THAT(html, Not(ContainsRegex("<img|<script|<b>dev")));
  EXPECT_THAT(html, HasSubstr("<h1>&#60;img src=x onerror=alert(1)&#62;&#39;&#34;&#38;amp;{}"
                              "\uFFFD\uFFFD</h1>"));
  EXPECT_THAT(html, HasSubstr("&#60;b&#62;dev</dd>"));
  EXPECT_THAT(html, HasSubstr("`card`, batch"));
  EXPECT_THAT(html, HasSubstr("&#60;/text&#62;&#60;script&#62;"));
}

TEST_F(Reporting, ThePageTakesAnUnfinishedRunAndRefusesBadFiles) {
  expect_failure(run_baton({"report"}), 2, {"--model"});
  expect_failure(run_baton({"report", "--model", model_}), 1, {"no model folder"});
  succeed(train());
  fs::remove(model_ + "/summary.json");
  fs::remove(model_ + "/timeline.json");
  task_.files().write("model/metrics.jsonl", R"({"step": 7, "ppl": null, "lr": 1e300, "wps": 5})"
                                             "\n{\"step\": 8, \"pp");
  const std::string html = page();
  EXPECT_THAT(html, HasSubstr("<b>7</b>steps"));
  EXPECT_THAT(html, HasSubstr("records this when it ends"));

  const std::string bad = task_.files().write("bad.json", R"({"candidates": [{"ranks": "x"}]})");
  expect_failure(run_baton({"report", "--model", model_, "--compare_json", bad}), 1, {bad});
  EXPECT_EQ(task_.read("model/report.html"), html);
}

}  // namespace
}  // namespace baton::testing
