#include "src/search/searcher.h"

#include <algorithm>
#include <bit>
#include <memory>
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
/// With none left to let in, a CPU's search is narrowed once the number divided by this is free.
constexpr int kNarrowingDivisor = 6;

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
      if (lag == 0 && waiting_.empty() && free_ * kNarrowingDivisor >= size_.slots) narrow();
      known_.advance.run(workspace_.device(), workspace_.stream(), [&] { search().advance(); });
      searcher_.reports_.pass(launches_++, [&](std::byte* host) { search().ask_for_report(host); });
      if (launches_ > lag) read_report(launches_ - 1 - lag);
    } while (free_ < size_.slots || !waiting_.empty());
    workspace_.stream().synchronize();
  }

 private:
  struct Tenant {
    Beam beam;
    std::size_t result;
    int first_launch;
    int words;
  };

  Search& search() { return narrowed_ ? *narrowed_ : known_.search; }

  /// Fills free slots from the first batch that is waiting.
  void admit() {
    const Batch& batch = waiting_.front();
    if (next_ == 0) encode(batch);
    std::vector<Search::Arrival> arrivals;
    for (int slot = 0; slot < size_.slots && next_ < std::ssize(batch); ++slot) {
      if (slots_[slot]) continue;
      const SlotRequest& request = batch[next_];
      slots_[slot] = {Beam(wanted_, request.cap, options_.length_penalty), results_.size(),
                      launches_, static_cast<int>(request.words.size())};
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

  /// Leaves the free slots behind. The last launch's report must have been read.
  void narrow() {
    std::vector<Search::Transfer> transfers;
    for (int slot = 0; slot < size_.slots; ++slot) {
      if (slots_[slot]) transfers.push_back({slot, slots_[slot]->words});
    }
    std::erase_if(slots_, [](const std::optional<Tenant>& tenant) { return !tenant; });
    size_.slots -= std::exchange(free_, 0);
    auto narrower = std::make_unique<Search>(
        searcher_.lay_out(size_, options_, searcher_.narrow_memory_[narrowings_++ % 2]));
    searcher_.orders_.await(orders_);
    searcher_.orders_.pass(
        orders_++, [&](std::byte* host) { narrower->take_over(search(), transfers, host); });
    narrowed_ = std::move(narrower);
  }

  void read_report(int launch) {
    std::byte* const report = searcher_.reports_.await(launch);
    for (int slot = 0; slot < size_.slots; ++slot) {
      std::optional<Tenant>& tenant = slots_[slot];
      if (!tenant || tenant->first_launch > launch) continue;
      const Progress progress = search().progress(slot, report);
      tenant->beam.record(progress);
      if (!tenant->beam.settled(progress)) continue;
      results_[tenant->result] = tenant->beam.results(progress, search().end_word());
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
  std::unique_ptr<Search> narrowed_;
  int narrowings_ = 0;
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
      narrow_memory_{{{workspace.device(), workspace.stream(), GrowingBuffer::Place::kDevice},
                      {workspace.device(), workspace.stream(), GrowingBuffer::Place::kDevice}}},
      orders_(workspace.device(), workspace.stream()),
      reports_(workspace.device(), workspace.stream()) {}

void Searcher::forget() {
  memory_.release();
  for (GrowingBuffer& memory : narrow_memory_) memory.release();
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

Search::Size Searcher::size_for(std::span<const Batch> batches,
                                const SearchOptions& options) const {
  const int longest = longest_of(batches.front());
  std::int64_t sentences = 0;
  std::int64_t caps = 0;
  for (const Batch& batch : batches) {
    sentences += std::ssize(batch);
    for (const SlotRequest& request : batch) caps += request.cap;
  }
  const std::int64_t allowed =
      std::max<std::int64_t>(1, std::int64_t{options.batch_size} * kPositionsPerSlot /
                                    std::max(longest, kPositionsPerSlot));
  if (!asynchronous_) return {static_cast<int>(std::min(sentences, allowed)), longest, 1};

  // A GPU keeps its slots until the longest sentence ends. More than can be kept busy for about
  // that time would only make each step dearer.
  const std::int64_t busy = ceil_div(caps + caps / 4, std::int64_t{batches.front().front().cap});
  const std::int64_t cheap = kCheapRows / options.beam_width;
  const auto slots = static_cast<int>(std::min({sentences, allowed, std::max(busy, cheap)}));
  return {round_up(slots, kSlotMultiple), padded_length(longest), kStepsPerLaunch};
}

Search Searcher::lay_out(const Search::Size& size, const SearchOptions& options,
                         GrowingBuffer& memory) {
  const auto make = [&](const Arena& arena, bool dry) {
    return Search(workspace_.members(dry), options, size, arena, workspace_.stream(dry),
                  workspace_.work());
  };
  Search trial = make(Arena::measuring(), true);
  trial.advance();
  if (&memory == &memory_ && trial.bytes() > memory.bytes()) known_.clear();
  memory.fit(trial.bytes());
  orders_.fit(trial.order_bytes());
  reports_.fit(trial.report_bytes());
  return make({memory.get(), memory.bytes()}, false);
}

Searcher::Known& Searcher::find(const Search::Size& size, const SearchOptions& options) {
  if (known_.size() > kMaxShapes) known_.clear();
  const std::pair key(options, size);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  return known_.emplace(key, Known{lay_out(size, options, memory_)}).first->second;
}

}  // namespace baton::decode
