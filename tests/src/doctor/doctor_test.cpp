#include <gmock/gmock.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <variant>
#include <vector>

#include "src/doctor/device_checks.h"
#include "src/doctor/job_checks.h"
#include "tests/layers/reference/reference_device.h"
#include "tests/parallel/mock_gpu.h"
#include "tests/src/plan/fake_card.h"
#include "tests/support/program.h"

namespace baton::doctor {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using testing::FakeCard;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Json = nlohmann::json;

std::vector<std::string> failures_in(const std::vector<Check>& checks) {
  std::vector<std::string> failures;
  for (const Check& check : checks) {
    if (!check.passed) failures.push_back(check.name + ": " + check.detail + " / " + check.remedy);
  }
  return failures;
}

std::vector<Check> check_card(FakeCard& card) {
  return DeviceChecker({{"tutorial", 8}}, 1).check(card, "GPU 0");
}

void spoil_embedding_gradient(const op::Any& operation) {
  if (const auto* sum = std::get_if<op::SumGroups>(&operation)) *sum->to.as<float>() += 1;
}

TEST(Doctor, PassesACardThatComputesAsTheCpuDoes) {
  FakeCard card("a");
  const std::vector<Check> checks = check_card(card);
  EXPECT_EQ(checks.size(), 2);
  EXPECT_THAT(failures_in(checks), IsEmpty());
}

TEST(Doctor, NamesWhatACardComputesWrongly) {
  FakeCard card("a");
  card.after_operation = spoil_embedding_gradient;
  const Diagnosis diagnosis{.checks = check_card(card)};
  EXPECT_THAT(
      failures_in(diagnosis.checks),
      ElementsAre(AllOf(HasSubstr("fp32 tutorial model: wrong results"), HasSubstr("embedding"))));
  EXPECT_THAT(describe(diagnosis),
              AllOf(HasSubstr("FAILED GPU 0"), HasSubstr("1 of 2 checks failed"),
                    HasSubstr("- GPU 0: do not train on this card")));
  EXPECT_EQ(Json::parse(to_json(diagnosis))["healthy"], false);

  card.after_operation = [](const op::Any& operation) {
    if (const auto* gemm = std::get_if<op::Gemm>(&operation)) *gemm->c.as<float>() += 1;
  };
  EXPECT_THAT(failures_in(check_card(card)).at(0), HasSubstr("fp32 GEMM: wrong results"));
}

TEST(Doctor, GoesOnAfterACheckThatThrows) {
  FakeCard card("a");
  card.limit_memory(1);
  EXPECT_THAT(failures_in(check_card(card)),
              ElementsAre(HasSubstr("out of memory"), HasSubstr("end the other processes")));
}

TEST(Doctor, AllowsForSixteenBitRoundingAndReplaysGraphs) {
  const Model model(small_model("iwslt15", 8));
  const ShortRun expected = run_alone(*make_cpu_device(1), model, DType::kF32);
  for (const DType type : {DType::kBF16, DType::kF16}) {
    parallel::fixtures::MockGpu card(reference::make_device());
    const ShortRun actual = run_alone(card, model, type);
    const Agreement agreement = compare(actual, expected, type);
    EXPECT_TRUE(agreement.close) << agreement.detail;
    if (type == DType::kBF16) {
      EXPECT_FALSE(compare(actual, expected, DType::kF32).close);
    }
    EXPECT_GT(card.launches, 0);
  }
}

parallel::JobOptions two_threads() {
  return {.ranks = 2, .threads = 1, .transport = parallel::CommunicatorKind::kLocal};
}

TEST(Doctor, NamesASilentLink) {
  // The link never answers, and nothing healthy runs under the short time-out.
  parallel::JobOptions job = two_threads();
  job.link.latency_seconds = 1e6;
  job.stall_seconds = 1;
  Diagnosis diagnosis;
  check_job(job, diagnosis);
  EXPECT_THAT(failures_in(diagnosis.checks),
              ElementsAre(AllOf(HasSubstr("links: "), HasSubstr("rank"), HasSubstr("firewall"))));
  EXPECT_THAT(diagnosis.links, IsEmpty());
}

TEST(Doctor, FindsARankThatSpoilsStepsAcrossDevices) {
  parallel::JobOptions job = two_threads();
  job.make_device = [](int rank) {
    auto card = std::make_unique<FakeCard>(std::to_string(rank));
    if (rank == 1) card->after_operation = spoil_embedding_gradient;
    return card;
  };
  Diagnosis diagnosis;
  check_job(job, diagnosis);
  EXPECT_THAT(failures_in(diagnosis.checks).at(0), HasSubstr("data parallel steps: wrong results"));
}

TEST(Doctor, AdvisesOnCardsThatWorkButCouldDoBetter) {
  DeviceReport card{"GPU 0", FakeCard("a").info(), FakeCard::kBytes, {1}};
  EXPECT_THAT(advice_for({.devices = {card, card}}), IsEmpty());
  DeviceReport poor = card;
  poor.info.native_code = false;
  poor.free_bytes /= 4;
  poor.peers.clear();
  EXPECT_THAT(advice_for({.devices = {card, poor}}),
              ElementsAre(HasSubstr("ARCHITECTURES=86"), HasSubstr("other processes"),
                          HasSubstr("peer access")));
}

Json examine(const testing::Arguments& flags) {
  using testing::operator+;
  const testing::Outcome outcome = testing::run_baton(
      testing::Arguments{"doctor", "--json", "--threads=1", "--stall_timeout=300"} + flags);
  EXPECT_EQ(outcome.status, 0) << outcome.err << outcome.out;
  return Json::parse(outcome.out);
}

TEST(Doctor, PassesTheCpuAndTwoProcesses) {
  const Json report = examine({"--device=cpu"});
  EXPECT_EQ(report["healthy"], true);
  EXPECT_THAT(report["why_no_gpu"].get<std::string>(), HasSubstr("--device=cpu"));
  EXPECT_EQ(report["communicator"], "gloo");
  EXPECT_GT(report["links"].at(1)["gb_per_s"], 0);
  std::vector<std::string> names;
  for (const Json& check : report["checks"]) names.push_back(check["name"]);
  EXPECT_THAT(names, ElementsAre("fp32 GEMM", "training", "links", "data parallel steps",
                                 "pipelined steps"));
}

TEST(Doctor, FailsIfAGpuIsRequiredAndSaysWhyThereIsNone) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count > 0) GTEST_SKIP() << "there is a GPU";
  const testing::Outcome outcome = testing::run_baton({"doctor", "--device=cuda", "--threads=1"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("No GPU is used: " + gpus.why_none),
                                 HasSubstr("nvidia-smi"), Not(HasSubstr("Everything"))));
  EXPECT_THAT(outcome.err, HasSubstr(gpus.why_none));
}

TEST(Doctor, cuda_PassesEveryCardAndTwoNcclRanks) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  EXPECT_EQ(examine({"--device=cuda", "--ranks=2"})["communicator"], "nccl");
}

}  // namespace
}  // namespace baton::doctor
