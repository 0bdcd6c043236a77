#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "parallel/comm/job.h"

namespace baton::parallel {

/// Holds rank 0's process id in the ranks that `run_job` has started.
inline constexpr const char* kParentVariable = "BATON_PARENT";

/// A variable's value, or nothing if it is unset or empty.
using Environment = std::function<std::optional<std::string>(const char* name)>;

std::optional<std::string> process_environment(const char* name);

/// What the variables say about the job that a process belongs to.
struct Launch {
  Placement place;
  bool knows_local_rank = true;
  bool one_machine = false;  ///< Known to be so.
  std::string token;         ///< The same on all ranks of this job, and on no other job's.
  std::string host;          ///< Rank 0's. Empty if the variables do not say.
  int port = 0;
  bool watches_parent = false;  ///< The parent is a launcher, without which the job must end.
  int parent = 0;               ///< Rank 0's process id, if `run_job` started this process.
};

/// Nothing if no launcher's variables are set, or if they describe a single task.
std::optional<Launch> find_launch(const Environment& environment);

/// The NAME=value settings from which `find_launch` knows a rank that `run_job` has started.
std::vector<std::string> child_variables(int rank, int count, const std::string& token);

/// Takes rank 0's address from "host", "host:port" or "[IPv6]:port".
void set_rendezvous(Launch& launch, const std::string& address);

}  // namespace baton::parallel
