#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "src/decode/input.h"

namespace baton::library {

inline constexpr const char* kLinesName = "the sentences";
inline constexpr const char* kTargetsName = "the targets";

/// One call of a Translator. It owns its text, so that a caller who gives up need not wait.
struct Call {
  std::vector<std::string> lines;
  std::vector<std::string> beside;  ///< None, or each line's prefix or given translation.
  bool scoring = false;
  TranslateOptions options;
  std::uint64_t first_place = 0;

  std::atomic<bool> abandoned = false;
  std::promise<void> done;
  // The caller may read these once it is done.
  std::vector<Result> results;
  std::vector<Message> messages;

  std::unique_ptr<decode::Input> input;  ///< The worker's own.
};

/// A model on a thread of its own, since a device is bound to a thread and changes its settings.
/// It works in rounds, each of which takes the waiting calls that can share a batch.
class Worker {
 public:
  /// Returns once the model is loaded, and throws what loading threw.
  Worker(const settings::Request& request, const std::string& folder,
         std::vector<Message>& messages);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  const ModelInfo& info() const { return model_->info(); }
  const TranslateOptions& options() const { return model_->options(); }
  void submit(std::span<const std::shared_ptr<Call>> calls);
  /// How many rounds have gone to the model.
  std::int64_t batches() const { return batches_; }

 private:
  /// A call's lines in one round.
  struct Share {
    std::shared_ptr<Call> call;
    std::size_t lines = 0;
  };

  using Clock = std::chrono::steady_clock;

  void serve();
  bool has_room(const decode::Chunk& chunk) const;
  /// Pauses briefly after a round that took this long, until so many calls are waiting.
  void gather(std::size_t callers, Clock::duration round);
  std::size_t count_waiting();
  /// Waits for a call, if `like` is null. Otherwise takes one that can share its batch, if any.
  std::shared_ptr<Call> take(const Call* like);
  /// Adds the call's next lines to the chunk. A call that fails here is finished.
  void read(std::shared_ptr<Call> call, decode::Chunk& chunk, std::vector<Share>& shares);
  /// Returns how many calls were running or waiting when the model finished.
  std::size_t run(std::span<const Share> shares, std::span<decode::Line> lines);
  void deliver(const Share& share, std::span<decode::Answer> answers);

  std::optional<decode::SavedModel> model_;
  std::span<const Share> running_;
  std::atomic<std::int64_t> batches_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Call>> waiting_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace baton::library
