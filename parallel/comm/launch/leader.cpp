#include <fmt/format.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <deque>
#include <thread>

#include "parallel/comm/fault_reporter.h"
#include "parallel/comm/launch/channel.h"
#include "parallel/comm/launch/children.h"
#include "parallel/comm/launch/supervisor.h"
#include "parallel/comm/network/interfaces.h"

namespace baton::parallel {
namespace {

/// mpirun kills the remaining ranks two seconds after one has died, and the message must be out.
constexpr double kLauncherGraceSeconds = 0.75;
/// Connections that have not said who they are, beyond one for each rank.
constexpr int kMostStrangers = 16;
/// A wrong address or a stray variable should not look like a hang until the time-out.
constexpr double kQuietJoiningSeconds = 5;

class Leader final : public Supervisor {
 public:
  Leader(const Launch& launch, const JobOptions& options)
      : launch_(launch),
        patience_(patience(options.stall_seconds)),
        fault_reporter_(launch.place.count, options.stall_seconds,
                        launch.place.by_launcher ? kLauncherGraceSeconds : kGraceSeconds),
        liveness_(0, launch.place.count, fault_reporter_.failure(),
                  [this](const Fault& fault) { fault_reporter_.report(fault); }),
        listener_(listen_for_ranks(launch)) {
    if (!launch.place.by_launcher) children_.start(launch, options.command);
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  Liveness& liveness() override { return liveness_; }
  std::string join() override { return fetch(kAddressKey); }

  void publish(const std::string& key, const std::string& value) override {
    tell_all({note::kEntry, key, value});
    remember(key, value);
  }

  void finish() override {
    for (int rank = 1; rank < launch_.place.count; ++rank) fetch(done_key(rank));
    const std::lock_guard lock(judging_);
    liveness_.check();
    finished_ = true;
    publish(kFinishedKey, "");
  }

  void leave() override {
    for (AwakeClock clock; clock.seconds() < patience_;) {
      for (const Children::Exit& exit : children_.reap()) {
        if (!exit.success) throw JobError(exit.message);
      }
      // Closing a connection before its other end does could lose the last note.
      if (children_.running().empty() && connected_ == 0) return;
      std::this_thread::sleep_for(kTick / 10);
    }
    const Group late = children_.running();
    if (!late.empty()) throw JobError(name_ranks(late) + " did not exit at the end of the job");
  }

  [[noreturn]] void fail(const std::exception_ptr& error) override {
    fault_reporter_.report(Fault::thrown(0, error));
    try {
      fault_reporter_.throw_verdict(error);
    } catch (...) {
      tell_all({note::kFailed});
      children_.kill_all();
      throw;
    }
  }

 private:
  void run(const std::stop_token& stop) {
    AwakeClock clock;
    double next_heartbeat = 0;
    while (!stop.stop_requested()) {
      try {
        await_input(open_sockets());
        const double now = clock.seconds();
        if (listener_) admit_ranks(now);
        const std::lock_guard lock(judging_);
        for (const auto& [rank, channel] : members_) hear(rank, *channel);
        if (now >= next_heartbeat) {
          next_heartbeat = now + std::chrono::duration<double>(kTick).count();
          for (const auto& [rank, channel] : members_) channel->send_if_idle({note::kHeartbeat});
        }
      } catch (const std::exception& error) {
        fault_reporter_.report({.thrower = 0, .text = error.what()});
      }
      judge();
    }
  }

  std::vector<const Socket*> open_sockets() const {
    std::vector<const Socket*> sockets = {&listener_};
    for (const auto& channel : strangers_) sockets.push_back(&channel->socket());
    for (const auto& [rank, channel] : members_) {
      if (!channel->closed()) sockets.push_back(&channel->socket());
    }
    return sockets;
  }

  void admit_ranks(double now) {
    while (Socket socket = accept_rank(listener_)) {
      strangers_.push_back(std::make_unique<Channel>(std::move(socket)));
    }
    for (std::unique_ptr<Channel>& channel : strangers_) greet(channel);
    std::erase(strangers_, nullptr);
    while (std::ssize(strangers_) > launch_.place.count + kMostStrangers) strangers_.pop_front();

    Group missing = all_ranks(launch_.place.count);
    std::erase_if(missing, [&](int rank) { return rank == 0 || members_.contains(rank); });
    if (missing.empty()) {
      listener_ = Socket();
      strangers_.clear();
      publish(kAddressKey, own_ip());
    } else if (now > patience_) {
      fault_reporter_.report(
          {.text = fmt::format("{} did not join the job at {} within {} s", name_ranks(missing),
                               describe_meeting_place(launch_), patience_)});
    } else if (launch_.place.by_launcher && now > kQuietJoiningSeconds &&
               !std::exchange(mentioned_missing_, true)) {
      print_notice(fmt::format("waiting up to {} s for {} to join the job at {}", patience_,
                               name_ranks(missing), describe_meeting_place(launch_)));
    }
  }

  /// Makes a member of a connection that has said a proper hello, and drops one that has said
  /// anything else.
  void greet(std::unique_ptr<Channel>& channel) {
    const std::optional<Note> hello = channel->receive();
    if (!hello && !channel->closed()) return;
    std::unique_ptr<Channel> taken = std::move(channel);
    if (!hello) return;
    int rank = 0;  // Which is refused, if the note has no number.
    if (hello->size() == 4) {
      const std::string& digits = (*hello)[2];
      std::from_chars(digits.data(), digits.data() + digits.size(), rank);
    }
    const std::string refusal = why_refuse(*hello, rank);
    taken->send({note::kAnswer, refusal});
    if (!refusal.empty()) return;
    const std::lock_guard lock(members_mutex_);
    members_.emplace(rank, std::move(taken));
    fault_reporter_.observe(rank, {.awaited = {0}});
    ++connected_;
  }

  std::string why_refuse(const Note& hello, int rank) const {
    const int count = launch_.place.count;
    if (hello.size() != 4 || hello[0] != note::kHello) return "it runs another version of Baton";
    if (hello[1] != launch_.token) return "it leads another job";
    if (hello[3] != std::to_string(count) || rank < 1 || rank >= count) {
      return fmt::format("its job has {} ranks", count);
    }
    return members_.contains(rank) ? "another process has joined as that rank" : "";
  }

  /// The address at which ranks on other machines have reached this one, if there are any.
  std::string own_ip() const {
    for (const auto& [rank, channel] : members_) {
      std::string ip = channel->socket().own_ip();
      if (!is_loopback(ip)) return ip;
    }
    return kLoopback;
  }

  void hear(int rank, Channel& channel) {
    if (channel.closed()) return;
    while (const std::optional<Note> heard = channel.receive()) {
      const std::string& kind = heard->at(0);
      if (kind == note::kHeartbeat) fault_reporter_.observe(rank, heartbeat_of(*heard));
      if (kind == note::kEntry) publish(heard->at(1), heard->at(2));
      if (kind == note::kFault && !finished_) fault_reporter_.report(fault_of(*heard));
      // This process was stopped for too long, and rank 1 has said so.
      if (kind == note::kFailed) end_process();
    }
    if (!channel.closed()) return;
    --connected_;
    if (finished_) return;
    // The exit status of a child, which is about to come, says more.
    fault_reporter_.report(
        {launch_.place.by_launcher ? Fault::Weight::kCause : Fault::Weight::kSilence, -1,
         fmt::format("rank {} died, or its machine cannot be reached", rank)});
  }

  void judge() {
    const std::lock_guard lock(judging_);
    if (finished_) return;
    for (const Children::Exit& exit : children_.reap())
      fault_reporter_.report({.text = exit.message});
    if (const std::optional<Fault> fault = check_launcher(launch_)) fault_reporter_.report(*fault);
    fault_reporter_.observe(0, liveness_.heartbeat());
    const std::optional<std::string> overdue = fault_reporter_.tick();
    if (fault_reporter_.failure().stop_requested() && !std::exchange(told_of_failure_, true)) {
      tell_all({note::kFailed});
    }
    if (!overdue) return;
    print_failure(*overdue);
    end_process();
  }

  void tell_all(const Note& note) {
    const std::lock_guard lock(members_mutex_);
    for (const auto& [rank, channel] : members_) channel->send(note);
  }

  [[noreturn]] void end_process() {
    tell_all({note::kFailed});
    children_.kill_all();
    std::_Exit(EXIT_FAILURE);
  }

  Launch launch_;
  double patience_;
  OutliveParent outlive_parent_;
  FaultReporter fault_reporter_;
  Liveness liveness_;
  Socket listener_;
  std::deque<std::unique_ptr<Channel>> strangers_;
  std::mutex members_mutex_;  ///< Only the supervising thread changes `members_`.
  std::map<int, std::unique_ptr<Channel>> members_;
  std::atomic<int> connected_ = 0;
  std::mutex judging_;  ///< Keeps a job from both finishing and failing.
  bool finished_ = false;
  bool told_of_failure_ = false;
  bool mentioned_missing_ = false;
  Children children_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Supervisor> lead(const Launch& launch, const JobOptions& options) {
  return std::make_unique<Leader>(launch, options);
}

}  // namespace baton::parallel
