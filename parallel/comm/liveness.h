#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "parallel/comm/communicator.h"

namespace baton::parallel {

/// A transfer has broken off. That usually follows from another rank's failure, so it is shown to
/// the user only if no better cause turns up.
class LinkError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Something that ends a job.
struct Fault {
  /// How well it explains the end, from least to best.
  enum class Weight : std::uint8_t { kSymptom, kSilence, kCause };

  Weight weight = Weight::kCause;
  int thrower = -1;  ///< The rank whose error this is. Negative if the text names the ranks.
  std::string text;

  static Fault thrown(int rank, const std::exception_ptr& error);
  std::string message() const;
};

/// What a rank is doing at one moment.
struct Heartbeat {
  std::uint64_t steps = 0;  ///< Goes up while the rank gets on.
  Group awaited;            ///< Empty unless it is waiting for other ranks.
};

/// One rank's tie to whatever supervises its job. Safe on any thread.
class Liveness {
 public:
  Liveness(int rank, int count, std::stop_token failure, std::function<void(const Fault&)> report);

  int rank() const { return rank_; }
  int count() const { return count_; }

  /// Stopped once the job has failed.
  const std::stop_token& failure() const { return failure_; }
  /// Throws LinkError if the job has failed.
  void check() const;
  /// Ends the job from a thread that has nobody to throw to.
  void report_broken_link(const std::string& text) const;

  void progress() { steps_.fetch_add(1, std::memory_order_relaxed); }
  /// The ranks for which a transfer on the device is waiting, whatever the host is doing.
  void set_device_waiting(const Group& ranks);
  Heartbeat heartbeat() const;

  /// While it lives, the rank is held up by these others, and is not to blame for a stall.
  class Waiting {
   public:
    Waiting(Liveness& liveness, Group ranks);
    /// For all other ranks.
    explicit Waiting(Liveness& liveness);
    ~Waiting();
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

   private:
    void swap();

    Liveness& liveness_;
    Group ranks_;
  };

 private:
  int rank_;
  int count_;
  std::stop_token failure_;
  std::function<void(const Fault&)> report_;
  std::atomic<std::uint64_t> steps_ = 0;
  mutable std::mutex mutex_;
  Group host_awaits_;
  Group device_awaits_;
};

/// Ranks 0 to count - 1.
Group all_ranks(int count);

/// Where a rank stands in a list, or the list's size if it is not in it.
int position_in(const std::vector<int>& ranks, int rank);
bool contains(const Group& group, int rank);

/// Such as "rank 2" or "ranks 0, 1 and 3".
std::string name_ranks(const Group& ranks);

}  // namespace baton::parallel
