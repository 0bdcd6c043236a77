#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "parallel/planner/search/search.h"
#include "src/settings/settings.h"

namespace baton::plan {

enum class Source : std::uint8_t { kNone, kMeasured, kSavedProfile, kCardModel, kCluster };

/// A candidate, with where its time goes.
struct Finalist : parallel::Candidate {
  parallel::Breakdown breakdown;
};

/// Where more devices gain little: what they would gain at a larger batch.
struct BreakEven {
  bool found = false;  ///< If not, this is the largest batch that was looked at.
  int sentences = 0;
  int devices = 0;
  double speed_up = 0;
};

/// The planner's findings.
struct Planning {
  std::string hardware;
  std::string device_noun;  ///< Such as "GPU".
  int devices = 1;
  std::string precision;  ///< As --precision has it.
  double sentences = 0;   ///< In a step.
  double words = 0;
  std::int64_t steps = 0;  ///< Of the whole run.

  Source block_times = Source::kMeasured;
  Source link_times = Source::kNone;
  bool emulated = false;
  bool cached = false;  ///< Nothing had to be timed.
  double seconds = 0;

  /// The best of each strategy on each number of ranks, and those that had trials or were asked
  /// for. The fastest by prediction come first.
  std::vector<Finalist> finalists;
  std::size_t chosen = 0;
  std::string fixed_by;  ///< The flag that has narrowed the choice, if one has.
  /// The best on one device, even if the flags rule it out. Absent if unknown, or if none fits.
  std::optional<Finalist> one_device;
  bool one_device_is_too_small = false;
  /// What half the batch takes of the whole batch's time on one device, if that is known.
  std::optional<double> half_batch_share;
  /// A step with --gradient_exchange=auto, if that is not allowed but would be faster.
  std::optional<double> seconds_with_half_exchange;
  std::optional<BreakEven> break_even;
  std::string kernel_advice;  ///< Empty unless the chosen plan misses a fused kernel.

  const Finalist& choice() const { return finalists[chosen]; }
};

/// What the flags fix, for `ranks` devices that have this memory.
parallel::Constraints constraints_of(const settings::Settings& settings, int ranks,
                                     parallel::MemoryBudget memory);

/// One device keeps the batch whole if it fits, and otherwise cuts it as little as it must.
int fewest_micro_batches(const parallel::Workload& workload, Device& device,
                         const parallel::Constraints& constraints);

/// Gives a notice for each of these flags that is set, and that `stronger`, such as "--plan", makes
/// pointless.
void notice_overruled(const settings::Settings& settings, std::string_view stronger,
                      std::initializer_list<std::string_view> flags);

/// Throws std::invalid_argument unless the file holds a profile.
parallel::Profile read_profile(const std::string& file);
/// Throws std::invalid_argument unless the profile is of this workload's model.
void require_same_subject(const parallel::Profile& profile, const std::string& file,
                          const parallel::Workload& workload);

/// The search, from the flags to the findings. It runs on one rank, and times nothing itself.
class PlanSearch {
 public:
  /// A `thorough` study also looks at what the flags rule out, for the sake of the reason.
  PlanSearch(const settings::Settings& settings, const parallel::Workload& workload, Device& device,
             const parallel::Constraints& constraints, bool thorough);

  /// The numbers of micro-batches that the profile should cover.
  std::vector<int> counts_to_profile() const;
  /// The profile and the topology must outlive the study.
  void search(const parallel::Profile& profile, const parallel::Topology& topology,
              const std::function<void()>& progress = {});

  /// After the search. Trial times may be added to them.
  std::vector<parallel::Candidate>& candidates() { return candidates_; }
  bool needs_slice_times() const;
  bool follows_a_file() const { return given_.has_value(); }

  /// Fills in all of `planning` that is not about the hardware, with `more` further finalists.
  void conclude(Planning& planning, int more = 0);

 private:
  Finalist finalist(const parallel::Candidate& candidate);
  std::optional<parallel::Candidate> best_under(const parallel::Constraints& constraints);
  void add_context(Planning& planning);
  void find_break_even(Planning& planning);

  const settings::Settings& settings_;
  const parallel::Workload& workload_;
  Device& device_;
  parallel::Constraints constraints_;
  parallel::Constraints alone_;  // For one device.
  bool thorough_;
  std::optional<parallel::Plan> given_;
  std::optional<parallel::Predictor> predictor_;
  std::vector<parallel::Candidate> candidates_;
  std::vector<parallel::Candidate> baselines_;
};

}  // namespace baton::plan
