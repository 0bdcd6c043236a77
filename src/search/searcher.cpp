#include "src/search/searcher.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "layers/model/length_classes.h"

namespace baton::decode {
namespace {

/// A GPU is given this many steps at a time. It is one launch ahead of what the host knows of the
/// scores, so it never waits, and runs a few steps too many.
constexpr int kStepsPerLaunch = 2;
/// Sources longer than this get fewer slots, so that they do not multiply the memory.
constexpr int kPositionsPerSlot = 160;
/// Up to this many hypotheses, a step costs a GPU little more than one hypothesis would.
constexpr int kCheapRows = 512;
constexpr int kSlotMultiple = 8;
/// Sentences are let in once the slots' number, divided by this, is free.
constexpr int kAdmissionDivisor = 16;

int longest_of(const Searcher::Batch& batch) {
  return static_cast<int>(batch.front().words.size());
}

/// How many of the batches share a search with the first.
std::size_t count_alike(std::span<const Searcher::Batch> batches) {
  const int longest = longest_of(batches.front());
  return std::ranges::count_if(batches, [&](const Searcher::Batch& batch) {
    return longest <= kPositionsPerSlot || 2 * longest_of(batch) > longest;
  });
}

/// Adds the room that a search under control needs, in powers of two so that sizes recur.
Search::Size with_steering(Search::Size size, std::span<const Searcher::Batch> batches,
                           const SearchOptions& options) {
  const auto fit = [](int& room, std::size_t needed) {
    if (needed > 0) room = std::max(room, static_cast<int>(std::bit_ceil(needed)));
  };
  for (const Searcher::Batch& batch : batches) {
    for (const SlotRequest& request : batch) {
      if (options.steers() || request.requirements != nullptr) fit(size.target_length, request.cap);
      if (request.requirements == nullptr) continue;
      fit(size.requirements, request.requirements->row().size());
      fit(size.terms, request.requirements->terms.size());
    }
  }
  return size;
}

}  // namespace

/// One run of batches through one search.
class Searcher::Session {
 public:
  Session(Searcher& searcher, std::span<const Batch> batches, const SearchOptions& options,
          int wanted, Results& results)
      : searcher_(searcher),
        workspace_(searcher.workspace_),
        options_(options),
        wanted_(wanted),
        results_(results),
        waiting_(batches),
        size_(with_steering(searcher.size_for(batches, options), batches, options)),
        known_(searcher.find(size_, options)),
        slots_(size_.slots),
        free_(size_.slots) {}

  void run() {
    const int lag = searcher_.asynchronous_ ? 1 : 0;
    do {
      if (free_ * kAdmissionDivisor >= size_.slots) {
        while (free_ > 0 && !waiting_.empty()) admit();
      }
      known_.advance.run(workspace_.device(), workspace_.stream(),
                         [&] { known_.search.advance(); });
      searcher_.reports_.pass(launches_++,
                              [&](std::byte* host) { known_.search.ask_for_report(host); });
      if (launches_ > lag) read_report(launches_ - 1 - lag);
    } while (free_ < size_.slots || !waiting_.empty());
    workspace_.stream().synchronize();
  }

 private:
  struct Tenant {
    Beam beam;
    std::size_t result;
    int first_launch;
  };

  /// Fills free slots from the first batch that is waiting.
  void admit() {
    const Batch& batch = waiting_.front();
    if (next_ == 0) encode(batch);
    std::vector<Search::Arrival> arrivals;
    for (int slot = 0; slot < size_.slots && next_ < std::ssize(batch); ++slot) {
      if (slots_[slot]) continue;
      const SlotRequest& request = batch[next_];
      slots_[slot] = {Beam(wanted_, request.cap, options_.length_penalty), results_.size(),
                      launches_};
      results_.emplace_back();
      arrivals.push_back({slot, next_++, request});
      --free_;
    }
    const BatchShape& shape = encoded_->shape;
    searcher_.orders_.await(orders_);
    searcher_.orders_.pass(orders_, [&](std::byte* host) {
      known_.search.order(arrivals, shape, orders_ == 0, host);
    });
    ++orders_;
    known_.admissions[{shape.sentences, shape.source_length}].run(
        workspace_.device(), workspace_.stream(), [&] { known_.search.admit(*encoded_); });
    if (next_ < std::ssize(batch)) return;
    waiting_ = waiting_.subspan(1);
    next_ = 0;
    if (searcher_.on_batch_) searcher_.on_batch_();
  }

  void encode(const Batch& batch) {
    std::vector<SentencePair> pairs(batch.size());
    std::ranges::transform(batch, pairs.begin(), [](const SlotRequest& request) {
      return SentencePair{request.words, {}};
    });
    encoded_ = &searcher_.encoders_.run(pairs);
    const int moves = workspace_.memory().moves();
    if (std::exchange(known_.moves, moves) != moves || known_.admissions.size() > kMaxShapes) {
      known_.admissions.clear();
    }
  }

  void read_report(int launch) {
    std::byte* const report = searcher_.reports_.await(launch);
    for (int slot = 0; slot < size_.slots; ++slot) {
      std::optional<Tenant>& tenant = slots_[slot];
      if (!tenant || tenant->first_launch > launch) continue;
      const Progress progress = known_.search.progress(slot, report);
      tenant->beam.record(progress);
      if (!tenant->beam.settled(progress)) continue;
      results_[tenant->result] = tenant->beam.results(progress, known_.search.end_word());
      tenant.reset();
      ++free_;
    }
  }

  Searcher& searcher_;
  Workspace& workspace_;
  const SearchOptions& options_;
  int wanted_;
  Results& results_;
  std::span<const Batch> waiting_;
  int next_ = 0;  // In the first batch that is waiting, which is encoded unless this is zero.
  const Encoded* encoded_ = nullptr;
  Search::Size size_;
  Known& known_;
  std::vector<std::optional<Tenant>> slots_;
  int free_;
  int launches_ = 0;
  int orders_ = 0;
};

Searcher::Searcher(Workspace& workspace, std::function<void()> on_batch)
    : workspace_(workspace),
      on_batch_(std::move(on_batch)),
      asynchronous_(workspace.device().info().asynchronous),
      encoders_(workspace),
      memory_(workspace.device(), workspace.stream(), GrowingBuffer::Place::kDevice),
      orders_(workspace.device(), workspace.stream()),
      reports_(workspace.device(), workspace.stream()) {}

void Searcher::forget() {
  memory_.release();
  workspace_.memory().release();
  known_.clear();
}

Searcher::Results Searcher::run(std::span<const Batch> batches, const SearchOptions& options,
                                int wanted) {
  Results results;
  while (!batches.empty()) {
    const std::size_t count = count_alike(batches);
    Session(*this, batches.first(count), options, wanted, results).run();
    batches = batches.subspan(count);
  }
  return results;
}

// The search lasts at least as long as its longest sentence. More slots than can be kept busy for
// about that time would only make each step dearer.
Search::Size Searcher::size_for(std::span<const Batch> batches,
                                const SearchOptions& options) const {
  const int longest = longest_of(batches.front());
  std::int64_t sentences = 0;
  std::int64_t caps = 0;
  for (const Batch& batch : batches) {
    sentences += std::ssize(batch);
    for (const SlotRequest& request : batch) caps += request.cap;
  }
  const std::int64_t busy = ceil_div(caps + caps / 4, std::int64_t{batches.front().front().cap});
  const std::int64_t cheap = asynchronous_ ? kCheapRows / options.beam_width : 1;
  const std::int64_t allowed =
      std::max<std::int64_t>(1, std::int64_t{options.batch_size} * kPositionsPerSlot /
                                    std::max(longest, kPositionsPerSlot));
  const auto slots = static_cast<int>(std::min({sentences, allowed, std::max(busy, cheap)}));
  if (!asynchronous_) return {slots, longest, 1};
  return {round_up(slots, kSlotMultiple), padded_length(longest), kStepsPerLaunch};
}

Searcher::Known& Searcher::find(const Search::Size& size, const SearchOptions& options) {
  if (known_.size() > kMaxShapes) known_.clear();
  const std::pair key(options, size);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  const auto lay_out = [&](const Arena& arena, bool dry) {
    return Search(workspace_.members(dry), options, size, arena, workspace_.stream(dry),
                  workspace_.work());
  };
  Search trial = lay_out(Arena::measuring(), true);
  trial.advance();
  if (trial.bytes() > memory_.bytes()) known_.clear();
  memory_.fit(trial.bytes());
  orders_.fit(trial.order_bytes());
  reports_.fit(trial.report_bytes());
  return known_.emplace(key, Known{lay_out({memory_.get(), memory_.bytes()}, false)}).first->second;
}

}  // namespace baton::decode
