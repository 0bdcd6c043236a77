#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "src/store/model_folder.h"
#include "tests/support/toy_task.h"

// What the tests of the whole program share: running it, and reading what a run has left.

namespace baton::testing {

using ::testing::HasSubstr;
using ::testing::Not;

/// Runs `baton`, and throws with what it said unless it succeeds.
Outcome succeed(const Arguments& arguments, const std::string& input = "");

/// Expects this status, and one error message that holds all of `parts`.
void expect_failure(const Outcome& outcome, int status, const std::vector<std::string>& parts);

/// One number from each line of a folder's metrics.jsonl, or of another such file.
std::vector<double> logged(const std::string& out_dir, const std::string& key,
                           const std::string& file = "metrics.jsonl");
double number_in(const store::Record& record, const std::string& key);
double summary(const std::string& out_dir, const std::string& key);

std::vector<std::int64_t> saved_steps(const std::string& out_dir);
store::Checkpoint latest_checkpoint(const std::string& out_dir);

/// Expects the same losses and final weights, to a relative tolerance. Zero means bit for bit.
void expect_same_run(const std::string& expected_dir, const std::string& out_dir, double tolerance);

/// The content and modification time of everything in a folder.
std::map<std::string, std::string> folder_state(const std::string& folder);

/// Waits until a run has logged this step or a later one.
void await_step(const Process& run, const std::string& out_dir, std::size_t step);

}  // namespace baton::testing
