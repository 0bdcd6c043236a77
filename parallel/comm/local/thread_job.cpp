#include "parallel/comm/local/thread_job.h"

#include <cstdlib>
#include <deque>
#include <thread>

#include "parallel/comm/checked_communicator.h"
#include "parallel/comm/local/hub.h"
#include "parallel/comm/rank_devices.h"
#include "parallel/comm/referee.h"

namespace baton::parallel {
namespace {

/// Where the threads of a job hand each other bytes.
class Table {
 public:
  using Round = std::shared_ptr<std::vector<std::string>>;

  /// Waits for all ranks, and returns what each has brought.
  Round meet(Vitals& vitals, std::string bytes) {
    vitals.check();
    const Vitals::Waiting waiting(vitals);
    std::unique_lock lock(mutex_);
    if (!round_) round_ = std::make_shared<std::vector<std::string>>(vitals.count());
    Round round = round_;
    (*round)[vitals.rank()] = std::move(bytes);
    if (++present_ == vitals.count()) {
      present_ = 0;
      round_ = nullptr;
      complete_.notify_all();
    }
    if (!complete_.wait(lock, vitals.failure(), [&] { return round_ != round; })) vitals.check();
    return round;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any complete_;
  Round round_;
  int present_ = 0;
};

class LocalControl final : public Control {
 public:
  LocalControl(Table& table, Vitals& vitals) : table_(table), vitals_(vitals) {}

  std::string broadcast(std::string bytes) override {
    return table_.meet(vitals_, std::move(bytes))->front();
  }
  std::vector<std::string> gather(std::string bytes) override {
    const Table::Round round = table_.meet(vitals_, std::move(bytes));
    return vitals_.rank() == 0 ? std::move(*round) : std::vector<std::string>();
  }
  std::vector<std::string> all_gather(std::string bytes) override {
    return *table_.meet(vitals_, std::move(bytes));
  }
  void progress() override { vitals_.progress(); }

 private:
  Table& table_;
  Vitals& vitals_;
};

class ThreadJob {
 public:
  ThreadJob(const JobOptions& options, const std::function<void(Rank&)>& body)
      : options_(options),
        body_(body),
        devices_(make_thread_devices(options)),
        referee_(options.ranks, options.stall_seconds, kGraceSeconds),
        hub_(devices_, options.link) {
    for (int rank = 0; rank < options.ranks; ++rank) {
      vitals_.emplace_back(rank, options.ranks, referee_.failure(),
                           [this](const Fault& fault) { referee_.report(fault); });
    }
  }

  void run() {
    if (options_.ranks == 1) {
      if (const std::exception_ptr error = run_rank(0)) std::rethrow_exception(error);
      return;
    }
    const std::jthread watcher([this](const std::stop_token& done) { watch(done); });
    std::exception_ptr own;
    {
      std::vector<std::jthread> others;
      try {
        for (int rank = 1; rank < options_.ranks; ++rank) {
          others.emplace_back([this, rank] { run_rank(rank); });
        }
        own = run_rank(0);
      } catch (const std::system_error& error) {
        referee_.report({.text = std::string("cannot start a thread for a rank: ") + error.what()});
      }
    }
    if (own || referee_.failure().stop_requested()) referee_.throw_verdict(own);
  }

 private:
  std::exception_ptr run_rank(int index) {
    Vitals& vitals = vitals_[index];
    Device& device = *devices_[index];
    LocalControl control(table_, vitals);
    CheckedCommunicator communicator(hub_.make_carrier(vitals), device, control, vitals,
                                     options_.stall_seconds);
    std::exception_ptr error;
    try {
      device.bind();
      Rank rank{index, options_.ranks, device, communicator, control};
      body_(rank);
      communicator.finish();
      finish_line_.meet(vitals, {});
    } catch (...) {
      error = std::current_exception();
      referee_.report(Fault::thrown(index, error));
    }
    hub_.halt();
    return error;
  }

  void watch(const std::stop_token& done) {
    while (sleep_a_tick(done)) {
      for (const Vitals& vitals : vitals_) referee_.observe(vitals.rank(), vitals.pulse());
      // A thread that does not come back can be ended only with its process.
      if (const std::optional<std::string> message = referee_.tick()) {
        print_failure(*message);
        std::_Exit(EXIT_FAILURE);
      }
    }
  }

  const JobOptions& options_;
  const std::function<void(Rank&)>& body_;
  std::vector<std::unique_ptr<Device>> devices_;
  Referee referee_;
  std::deque<Vitals> vitals_;
  Table table_;
  Table finish_line_;
  Hub hub_;
};

}  // namespace

void run_threads(const JobOptions& options, const std::function<void(Rank&)>& body) {
  ThreadJob(options, body).run();
}

}  // namespace baton::parallel
