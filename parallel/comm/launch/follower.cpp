#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "parallel/comm/fault_reporter.h"
#include "parallel/comm/launch/channel.h"
#include "parallel/comm/launch/children.h"
#include "parallel/comm/launch/supervisor.h"
#include "parallel/comm/network/interfaces.h"

namespace baton::parallel {
namespace {

/// The rank that tells the user about rank 0's death or stall.
constexpr int kDeputy = 1;
/// A launcher kills all ranks when one exits, so the one with the message gets a head start.
constexpr std::chrono::milliseconds kHeadStart{300};

Socket reach_rank_0(const Launch& launch, double patience) {
  const Clock::time_point begin = Clock::now();
  while (true) {
    try {
      return connect_to_rank_0(launch);
    } catch (const std::runtime_error& error) {
      // A launcher starts ranks in any order, whereas rank 0 listens before it starts them.
      const bool orphaned = launch.watches_parent && parent_has_died();
      if (!launch.place.by_launcher || orphaned ||
          Clock::now() - begin > std::chrono::duration<double>(patience)) {
        throw JobError(fmt::format("rank {} cannot reach rank 0 at {}: {}", launch.place.rank,
                                   describe_meeting_place(launch), error.what()));
      }
    }
    std::this_thread::sleep_for(kTick);
  }
}

class Follower final : public Supervisor {
 public:
  Follower(const Launch& launch, const JobOptions& options)
      : launch_(launch),
        stall_seconds_(options.stall_seconds),
        channel_(reach_rank_0(launch, patience(stall_seconds_))),
        liveness_(launch.place.rank, launch.place.count, failure_.get_token(),
                  [this](const Fault& fault) { channel_.send(to_note(fault)); }) {
    say_hello();
    outlive_parent_.emplace();
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  Liveness& liveness() override { return liveness_; }

  std::string join() override {
    const std::string leader = fetch(kAddressKey);
    const std::string own = channel_.socket().own_ip();
    // A rank that reached rank 0 over loopback shares its machine, and so its address.
    return is_loopback(own) ? leader : own;
  }

  void publish(const std::string& key, const std::string& value) override {
    channel_.send({note::kEntry, key, value});
  }

  void finish() override {
    publish(done_key(launch_.place.rank), "");
    fetch(kFinishedKey);
  }

  [[noreturn]] void fail(const std::exception_ptr& error) override {
    channel_.send(to_note(Fault::thrown(launch_.place.rank, error)));
    const Liveness::Waiting waiting(liveness_);
    thread_.join();  // It ends the process, unless the job has just finished.
    std::_Exit(EXIT_FAILURE);
  }

 private:
  void say_hello() {
    channel_.send({note::kHello, launch_.token, std::to_string(launch_.place.rank),
                   std::to_string(launch_.place.count)});
    std::optional<Note> answer;
    for (AwakeClock clock;
         !answer && !channel_.closed() && clock.seconds() < patience(stall_seconds_);) {
      await_input({&channel_.socket()});
      answer = channel_.receive();
    }
    const std::string place = describe_meeting_place(launch_);
    if (!answer || answer->size() != 2 || answer->front() != note::kAnswer) {
      throw JobError(
          fmt::format("rank {} got no answer from rank 0 at {}", launch_.place.rank, place));
    }
    if (!answer->back().empty()) {
      throw JobError(fmt::format("rank {} was refused by rank 0 at {}: {}", launch_.place.rank,
                                 place, answer->back()));
    }
  }

  void run(const std::stop_token& stop) {
    AwakeClock clock;
    double heard = 0;
    double next_heartbeat = 0;
    while (!stop.stop_requested()) {
      const double now = clock.seconds();
      while (const std::optional<Note> note = channel_.receive()) {
        heard = now;
        if (note->front() == note::kFailed) await_the_end(2 * kGraceSeconds);
        if (note->front() != note::kEntry || note->size() != 3) continue;
        remember((*note)[1], (*note)[2]);
        if ((*note)[1] == kFinishedKey) return;
      }
      if (channel_.closed()) on_death_of_rank_0();
      if (now - heard > stall_seconds_) {
        // The others leave it to the deputy, unless that is in trouble too.
        if (launch_.place.rank == kDeputy) on_stall_of_rank_0();
        if (now - heard > stall_seconds_ + kGraceSeconds) std::_Exit(EXIT_FAILURE);
      }
      if (now >= next_heartbeat) {
        next_heartbeat = now + std::chrono::duration<double>(kTick).count();
        channel_.send_if_idle(to_note(liveness_.heartbeat()));
        if (const std::optional<Fault> fault = check_launcher(launch_))
          channel_.send(to_note(*fault));
      }
      await_input({&channel_.socket()});
    }
  }

  [[noreturn]] void on_death_of_rank_0() const {
    if (launch_.place.rank != kDeputy) {
      std::this_thread::sleep_for(kHeadStart);
    } else if (!was_interrupted()) {
      print_failure(launch_.one_machine ? "rank 0 died"
                                        : "rank 0 died, or its machine cannot be reached");
    }
    std::_Exit(EXIT_FAILURE);
  }

  [[noreturn]] void on_stall_of_rank_0() {
    print_failure(fmt::format("rank 0 stalled: no sign of life for {} s", stall_seconds_));
    channel_.send({note::kFailed});
    if (launch_.parent == 0) std::_Exit(EXIT_FAILURE);
    // Once it runs again it ends the job, this process included, with the proper status.
    signal_rank_0(SIGCONT);
    await_closing(kGraceSeconds / 2);
    if (!channel_.closed()) signal_rank_0(SIGKILL);
    std::_Exit(EXIT_FAILURE);
  }

  void signal_rank_0(int signal) const {
    if (getppid() == launch_.parent) kill(launch_.parent, signal);
  }

  /// Rank 0 has the word. This rank only breaks off its transfers, and exits after it.
  [[noreturn]] void await_the_end(double seconds) {
    failure_.request_stop();
    await_closing(seconds);
    std::this_thread::sleep_for(kHeadStart);
    std::_Exit(EXIT_FAILURE);
  }

  void await_closing(double seconds) {
    for (AwakeClock clock; !channel_.closed() && clock.seconds() < seconds;) {
      if (!channel_.receive()) await_input({&channel_.socket()});
    }
  }

  Launch launch_;
  double stall_seconds_;
  Channel channel_;
  std::stop_source failure_;
  Liveness liveness_;
  std::optional<OutliveParent> outlive_parent_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Supervisor> follow(const Launch& launch, const JobOptions& options) {
  return std::make_unique<Follower>(launch, options);
}

}  // namespace baton::parallel
