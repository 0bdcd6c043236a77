#include "parallel/comm/local/thread_job.h"

#include <cstdlib>
#include <deque>
#include <thread>

#include "parallel/comm/checked_communicator.h"
#include "parallel/comm/fault_reporter.h"
#include "parallel/comm/local/hub.h"
#include "parallel/comm/rank_devices.h"

namespace baton::parallel {
namespace {

/// Where the threads of a job hand each other bytes.
class Table {
 public:
  using Round = std::shared_ptr<std::vector<std::string>>;

  /// Waits for all ranks, and returns what each has brought.
  Round meet(Liveness& liveness, std::string bytes) {
    liveness.check();
    const Liveness::Waiting waiting(liveness);
    std::unique_lock lock(mutex_);
    if (!round_) round_ = std::make_shared<std::vector<std::string>>(liveness.count());
    Round round = round_;
    (*round)[liveness.rank()] = std::move(bytes);
    if (++present_ == liveness.count()) {
      present_ = 0;
      round_ = nullptr;
      complete_.notify_all();
    }
    if (!complete_.wait(lock, liveness.failure(), [&] { return round_ != round; }))
      liveness.check();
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
  LocalControl(Table& table, Liveness& liveness) : table_(table), liveness_(liveness) {}

  std::string broadcast(std::string bytes) override {
    return table_.meet(liveness_, std::move(bytes))->front();
  }
  std::vector<std::string> gather(std::string bytes) override {
    const Table::Round round = table_.meet(liveness_, std::move(bytes));
    return liveness_.rank() == 0 ? std::move(*round) : std::vector<std::string>();
  }
  std::vector<std::string> all_gather(std::string bytes) override {
    return *table_.meet(liveness_, std::move(bytes));
  }
  void progress() override { liveness_.progress(); }

 private:
  Table& table_;
  Liveness& liveness_;
};

class ThreadJob {
 public:
  ThreadJob(const JobOptions& options, const std::function<void(Rank&)>& body)
      : options_(options),
        body_(body),
        devices_(make_thread_devices(options)),
        fault_reporter_(options.ranks, options.stall_seconds, kGraceSeconds),
        hub_(devices_, options.link) {
    for (int rank = 0; rank < options.ranks; ++rank) {
      liveness_.emplace_back(rank, options.ranks, fault_reporter_.failure(),
                             [this](const Fault& fault) { fault_reporter_.report(fault); });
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
        fault_reporter_.report(
            {.text = std::string("cannot start a thread for a rank: ") + error.what()});
      }
    }
    if (own || fault_reporter_.failure().stop_requested()) fault_reporter_.throw_verdict(own);
  }

 private:
  std::exception_ptr run_rank(int index) {
    Liveness& liveness = liveness_[index];
    Device& device = *devices_[index];
    LocalControl control(table_, liveness);
    CheckedCommunicator communicator(hub_.make_transport(liveness), device, control, liveness,
                                     options_.stall_seconds);
    std::exception_ptr error;
    try {
      device.bind();
      Rank rank{index, options_.ranks, device, communicator, control};
      body_(rank);
      communicator.finish();
      finish_line_.meet(liveness, {});
    } catch (...) {
      error = std::current_exception();
      fault_reporter_.report(Fault::thrown(index, error));
    }
    hub_.halt();
    return error;
  }

  void watch(const std::stop_token& done) {
    while (sleep_a_tick(done)) {
      for (const Liveness& liveness : liveness_)
        fault_reporter_.observe(liveness.rank(), liveness.heartbeat());
      // A thread that does not come back can be ended only with its process.
      if (const std::optional<std::string> message = fault_reporter_.tick()) {
        print_failure(*message);
        std::_Exit(EXIT_FAILURE);
      }
    }
  }

  const JobOptions& options_;
  const std::function<void(Rank&)>& body_;
  std::vector<std::unique_ptr<Device>> devices_;
  FaultReporter fault_reporter_;
  std::deque<Liveness> liveness_;
  Table table_;
  Table finish_line_;
  Hub hub_;
};

}  // namespace

void run_threads(const JobOptions& options, const std::function<void(Rank&)>& body) {
  ThreadJob(options, body).run();
}

}  // namespace baton::parallel
