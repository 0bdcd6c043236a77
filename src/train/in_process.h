#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "src/base/console.h"
#include "src/base/json.h"
#include "src/settings/request.h"

namespace baton::train {

/// All are optional, and are called on the thread that calls `train_in_process`. A result of false
/// asks the run to save and stop. An exception does so too, and is then thrown again.
struct Callbacks {
  /// About ten times a second. Both numbers are zero while the files are being read.
  std::function<bool(std::int64_t step, std::int64_t last_step)> on_progress;
  /// Each line of metrics.jsonl ("metrics") and evaluations.jsonl ("evaluation"). Training waits.
  std::function<bool(std::string_view kind, const store::Record&)> on_record;
  /// Without it, messages go to standard error.
  report::Redirect::Handler on_message;
};

struct Outcome {
  bool finished = false;  ///< Otherwise it was stopped, and the same request carries on.
  std::int64_t step = 0;
  store::Record summary;  ///< As in summary.json. Empty unless it is finished.
};

/// Trains as `baton train` does, on one device, for a host such as Python. It handles no signals,
/// starts no processes, never exits, and leaves standard output alone. It throws what that command
/// would report, and refuses to run twice at once.
Outcome train_in_process(const settings::Request& request, const Callbacks& callbacks);

}  // namespace baton::train
