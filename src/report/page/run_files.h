#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "parallel/metering/usage.h"
#include "src/base/json.h"

// What the page is drawn from. Readers throw data::InputError, naming a file that is not as
// expected.

namespace baton::report {

/// The sound lines of a file such as metrics.jsonl. None if it does not exist.
std::vector<store::Record> read_journal(const std::filesystem::path& path);

struct Timeline {
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
  std::vector<parallel::RankUsage> ranks;  ///< Spans are in milliseconds.
};

Timeline read_timeline(const std::filesystem::path& path);

struct PlanFigures {
  std::string strategy;
  int ranks = 0;
  int micro_batches = 0;
  double step_ms = 0;  ///< Predicted, as are the next three.
  double exchange_ms = 0;
  double idle_ms = 0;
  double words_per_second = 0;
  std::optional<double> measured_ms;
};

/// What `baton plan --json` or `baton compare --json` prints.
struct Planning {
  std::string hardware;
  std::string block_times;
  std::string reason;
  int batch_size = 0;
  bool emulated = false;
  std::vector<PlanFigures> candidates;  ///< Fastest first.
  std::vector<PlanFigures> scaling;
  std::vector<PlanFigures> compared;
};

Planning parse_planning(std::string_view text, const std::string& name);

}  // namespace baton::report
