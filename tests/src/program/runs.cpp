#include "tests/src/program/runs.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace baton::testing {

namespace fs = std::filesystem;

Outcome succeed(const Arguments& arguments, const std::string& input) {
  Outcome outcome = run_baton(arguments, input);
  if (outcome.status == 0) return outcome;
  throw std::runtime_error("baton ended with " + std::to_string(outcome.status) + ":\n" +
                           outcome.err);
}

void expect_failure(const Outcome& outcome, int status, const std::vector<std::string>& parts) {
  EXPECT_EQ(outcome.status, status) << outcome.err;
  const std::size_t start = outcome.err.find("error: ");
  ASSERT_NE(start, std::string::npos) << outcome.err;
  EXPECT_EQ(outcome.err.rfind("error: "), start) << outcome.err;
  for (const std::string& part : parts) EXPECT_THAT(outcome.err.substr(start), HasSubstr(part));
}

double number_in(const store::Record& record, const std::string& key) {
  if (const auto* whole = record.find<std::int64_t>(key)) return static_cast<double>(*whole);
  if (const auto* real = record.find<double>(key)) return *real;
  throw std::runtime_error("there is no number " + key + " in " + record.line());
}

std::vector<double> logged(const std::string& out_dir, const std::string& key,
                           const std::string& file) {
  std::vector<double> numbers;
  for (const std::string& line : split_lines(read_file(fs::path(out_dir) / file))) {
    numbers.push_back(number_in(store::Record::parse(line, file), key));
  }
  return numbers;
}

double summary(const std::string& out_dir, const std::string& key) {
  return number_in(store::Record::read(out_dir + "/summary.json"), key);
}

std::vector<std::int64_t> saved_steps(const std::string& out_dir) {
  return store::ModelFolder(out_dir).steps();
}

store::Checkpoint latest_checkpoint(const std::string& out_dir) {
  return store::read_named_checkpoint(out_dir, store::Tensors::kAll).checkpoint;
}

void expect_same_run(const std::string& expected_dir, const std::string& out_dir,
                     double tolerance) {
  ASSERT_EQ(logged(out_dir, "step"), logged(expected_dir, "step"));
  const std::vector<double> expected_losses = logged(expected_dir, "loss");
  const std::vector<double> losses = logged(out_dir, "loss");
  ASSERT_FALSE(losses.empty());
  for (std::size_t i = 0; i < losses.size(); ++i) {
    ASSERT_NEAR(losses[i], expected_losses[i], tolerance * expected_losses[i]) << "record " << i;
  }

  const std::vector<HostTensor> expected = latest_checkpoint(expected_dir).state.weights;
  const std::vector<HostTensor> weights = latest_checkpoint(out_dir).state.weights;
  ASSERT_EQ(weights.size(), expected.size());
  for (std::size_t t = 0; t < weights.size(); ++t) {
    ASSERT_EQ(weights[t].values.size(), expected[t].values.size());
    float largest = 0;
    float error = 0;
    for (std::size_t i = 0; i < weights[t].values.size(); ++i) {
      largest = std::max(largest, std::abs(expected[t].values[i]));
      error = std::max(error, std::abs(weights[t].values[i] - expected[t].values[i]));
    }
    EXPECT_LE(error, tolerance * largest) << weights[t].name;
  }
}

std::map<std::string, std::string> folder_state(const std::string& folder) {
  std::map<std::string, std::string> state;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const std::size_t content =
        entry.is_regular_file() ? std::hash<std::string>()(read_file(entry)) : 0;
    state[entry.path()] = std::to_string(content) + " at " +
                          std::to_string(entry.last_write_time().time_since_epoch().count());
  }
  return state;
}

void await_step(const Process& run, const std::string& out_dir, std::size_t step) {
  const fs::path file = out_dir + "/metrics.jsonl";
  const auto reached = [&] {
    return fs::exists(file) && split_lines(read_file(file)).size() >= step;
  };
  eventually([&] { return reached() || run.err_so_far().find("error: ") != std::string::npos; });
  if (!reached()) throw std::runtime_error("the run did not get there:\n" + run.err_so_far());
}

}  // namespace baton::testing
