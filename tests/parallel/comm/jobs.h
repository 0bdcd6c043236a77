#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "parallel/comm/job.h"
#include "tests/parallel/comm/queued_device.h"

namespace baton::testing {

/// The arguments with which this program runs the present test and no other. A failed expectation
/// in such a process shows in its exit status.
inline std::vector<std::string> this_test_alone() {
  // This process has its shard already. Others would look for theirs within the one test.
  for (const char* name : {"GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX"}) unsetenv(name);
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  return {"parallel_tests", "--gtest_brief=1",
          std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()};
}

/// Options for a set-up such as "local", "gloo" or "cuda_nccl". Where the ranks are processes, a
/// test may run only one job.
inline parallel::JobOptions job_options(const std::string& setup, int ranks) {
  parallel::JobOptions options{.ranks = ranks, .threads = 1, .stall_seconds = 60};
  options.command = this_test_alone();
  if (setup.starts_with("cuda")) options.device = DeviceKind::kCuda;
  if (setup != "gloo" && setup != "cuda_nccl")
    options.transport = parallel::CommunicatorKind::kLocal;
  if (setup == "cuda_partitions") options.gpu_partitions = 4;
  if (setup == "queued") options.make_device = [](int) { return make_queued_device(0); };
  if (setup == "queued_cards") options.make_device = make_queued_device;
  if (setup == "queued_partitions") {
    options.make_device = [](int) { return make_queued_partition(); };
  }
  return options;
}

/// A test that runs once for each set-up, and skips those that need a GPU where there is none.
class EachSetup : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam().starts_with("cuda") && find_gpus().count == 0) {
      GTEST_SKIP() << find_gpus().why_none;
    }
  }
};

inline std::string setup_name(const ::testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace baton::testing
