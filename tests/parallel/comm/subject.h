#pragma once

#include <functional>
#include <string>
#include <vector>

#include "parallel/comm/job.h"

namespace baton::testing {

/// One process to start, as a launcher would.
struct Task {
  std::vector<std::string> variables;  ///< NAME=value
  std::vector<std::string> wrapper;    ///< Comes before the command.
};

struct Outcome {
  std::vector<int> statuses;        ///< By task: the exit status, or minus the fatal signal.
  std::vector<std::string> errors;  ///< The lines that start with "error: ", without that.
};

/// Runs a job in other processes, which repeat the present test up to this call and then behave
/// like the main program. Fails the test if any process, or any descendant, outlasts `seconds`.
Outcome run_subject(const parallel::JobOptions& options,
                    const std::function<void(parallel::Rank&)>& body,
                    const std::vector<Task>& tasks = {Task()}, double seconds = 15);

/// Whether this process is one of those.
bool is_subject();

}  // namespace baton::testing
