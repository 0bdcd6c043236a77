#pragma once

#include <filesystem>
#include <string>

#include "tests/src/program/runs.h"

namespace baton::testing {

inline std::string steps_flag(std::int64_t steps) {
  return "--num_train_steps=" + std::to_string(steps);
}

/// For tests that break off a run of the toy task, and start it again.
class Restarts : public ::testing::Test {
 protected:
  Arguments train(const Arguments& more = {}) const { return task_.train("model") + more; }
  Arguments endless(const Arguments& more = {}) const {
    return baton_command(train({steps_flag(1000000)}) + more);
  }

  /// Finishes the run in "model", and expects what a run without a break gives.
  void expect_unbroken(const Arguments& flags) {
    std::filesystem::remove_all(task_.path("unbroken"));
    succeed(task_.train("unbroken") + flags);
    succeed(train(flags));
    expect_same_run(task_.path("unbroken"), model_, 0);
  }

  ToyTask task_;
  std::string model_ = task_.path("model");
};

}  // namespace baton::testing
