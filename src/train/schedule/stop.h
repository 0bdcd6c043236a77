#pragma once

#include <cstdint>

#include "parallel/comm/communicator.h"
#include "src/base/console.h"

namespace baton::train {

/// From now on SIGINT and SIGTERM ask training to save and stop. So do SIGHUP and SIGPIPE, unless
/// they are ignored, as under nohup. A SIGINT that comes a second or more after such a request ends
/// the process at once.
void catch_stop_signals();

/// Has all ranks stop after the same step, whichever of them got the signal.
///
/// They vote at each stats boundary, and in between about twice a second if steps are that slow.
class StopVote {
 public:
  StopVote(parallel::Rank& rank, std::int64_t first_step);

  /// Every rank calls it after every step. `at_boundary` forces a vote.
  bool should_stop(std::int64_t step, bool at_boundary);

 private:
  parallel::Rank& rank_;
  std::int64_t last_vote_;
  std::int64_t interval_ = 1;
  report::Stopwatch since_vote_;
};

}  // namespace baton::train
