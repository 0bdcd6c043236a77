#include "src/library/worker.h"

#include <algorithm>
#include <exception>
#include <stdexcept>
#include <utility>

#include "src/decode/messages.h"
#include "src/decode/options.h"

namespace baton::library {
namespace {

/// A round is shorter than a chunk of the command line, because other calls may be waiting.
constexpr std::size_t kRoundsInChunk = 4;
/// The pause after a round is at most its length divided by this, and never longer than that.
constexpr int kPauseDivisor = 10;
constexpr std::chrono::milliseconds kLongestPause(50);

void fail(Call& call, std::exception_ptr failure) {
  call.input.reset();
  call.done.set_exception(std::move(failure));
}

}  // namespace

Worker::Worker(const settings::Request& request, const std::string& folder,
               std::vector<Message>& messages) {
  std::packaged_task<void()> load([&] {
    const decode::MessageCapture capture(messages);
    model_.emplace(request, folder, store::Prefer::kBest, [this] {
      const auto abandoned = [](const Share& share) { return share.call->abandoned.load(); };
      if (!running_.empty() && std::ranges::all_of(running_, abandoned)) {
        throw std::runtime_error("the call was abandoned");
      }
    });
  });
  std::future<void> loaded = load.get_future();
  thread_ = std::thread([this, load = std::move(load)]() mutable {
    load();
    if (model_) serve();
    model_.reset();
  });
  try {
    loaded.get();
  } catch (...) {
    thread_.join();
    throw;
  }
}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Worker::submit(std::span<const std::shared_ptr<Call>> calls) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.insert(waiting_.end(), calls.begin(), calls.end());
  }
  changed_.notify_one();
}

std::shared_ptr<Call> Worker::take(const Call* like) {
  std::unique_lock lock(mutex_);
  if (like == nullptr) changed_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
  const auto found = std::ranges::find_if(waiting_, [like](const std::shared_ptr<Call>& call) {
    return like == nullptr ||
           (call->scoring == like->scoring && decode::share_a_batch(call->options, like->options));
  });
  if (found == waiting_.end()) return nullptr;
  std::shared_ptr<Call> call = std::move(*found);
  waiting_.erase(found);
  return call;
}

void Worker::serve() {
  while (const std::shared_ptr<Call> first = take(nullptr)) {
    const Clock::time_point start = Clock::now();
    decode::Chunk chunk;
    std::vector<Share> shares;
    read(first, chunk, shares);
    while (has_room(chunk)) {
      std::shared_ptr<Call> next = take(first.get());
      if (!next) break;
      read(std::move(next), chunk, shares);
    }
    if (shares.empty()) continue;
    const std::size_t callers = run(shares, chunk.lines);
    if (has_room(chunk)) gather(callers, Clock::now() - start);
  }
}

bool Worker::has_room(const decode::Chunk& chunk) const {
  return chunk.sentences < model_->chunk_size() / kRoundsInChunk;
}

// Callers tend to come back as soon as they have their answers. Starting without them would split
// the callers into two groups that take turns, each with half a batch. A lone one never waits.
void Worker::gather(std::size_t callers, Clock::duration round) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::min<Clock::duration>(round / kPauseDivisor, kLongestPause),
                    [&] { return closing_ || waiting_.size() >= callers; });
}

std::size_t Worker::count_waiting() {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

void Worker::read(std::shared_ptr<Call> call, decode::Chunk& chunk, std::vector<Share>& shares) {
  if (call->abandoned) return;
  const std::size_t before = chunk.lines.size();
  std::size_t index = call->results.size();
  std::exception_ptr failure;
  try {
    const decode::MessageCapture capture(call->messages);
    if (!call->input) {
      call->input = std::make_unique<decode::Input>(*model_, call->options, kLinesName,
                                                    call->scoring ? kTargetsName : "");
      call->input->set_place(call->first_place);
    }
    for (; index < call->lines.size() && has_room(chunk); ++index) {
      chunk.add(call->input->read(call->lines[index], static_cast<std::int64_t>(index) + 1,
                                  call->beside.empty() ? std::string_view() : call->beside[index]));
    }
  } catch (const data::InputError& fault) {
    failure = std::make_exception_ptr(BadLine(fault.what(), index));
  } catch (...) {
    failure = std::current_exception();
  }
  if (failure) {
    chunk.lines.resize(before);
    return fail(*call, failure);
  }
  shares.push_back({std::move(call), chunk.lines.size() - before});
}

std::size_t Worker::run(std::span<const Share> shares, std::span<decode::Line> lines) {
  const Call& first = *shares.front().call;
  std::vector<decode::Answer> answers;
  std::exception_ptr failure;
  running_ = shares;
  ++batches_;
  try {
    answers = first.scoring ? model_->score(lines, first.options)
                            : model_->translate(lines, first.options, decode::Scores::kNeeded);
  } catch (...) {
    failure = std::current_exception();
  }
  running_ = {};
  const std::size_t callers = shares.size() + count_waiting();
  if (failure && shares.size() == 1) {
    fail(*shares.front().call, failure);
    return callers;
  }
  std::size_t done = 0;
  for (const Share& share : shares) {
    if (!failure) {
      deliver(share, std::span(answers).subspan(done, share.lines));
    } else if (!share.call->abandoned) {
      // One call's lines may have been too much for the device, so each is tried alone.
      run({&share, 1}, lines.subspan(done, share.lines));
    }
    done += share.lines;
  }
  return callers;
}

void Worker::deliver(const Share& share, std::span<decode::Answer> answers) {
  Call& call = *share.call;
  const bool last = call.results.size() + answers.size() == call.lines.size();
  try {
    const decode::MessageCapture capture(call.messages);
    call.input->review(answers);
    for (Result& result : answers) call.results.push_back(std::move(result));
    if (!last) return submit({&share.call, 1});
    call.input->finish();
  } catch (...) {
    return fail(call, std::current_exception());
  }
  call.input.reset();
  call.done.set_value();
}

}  // namespace baton::library
