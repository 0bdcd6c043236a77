#include "src/decode/searcher.h"

#include <algorithm>

namespace baton::decode {
namespace {

/// A GPU is given this many steps at a time. It is one launch ahead of what the host knows of the
/// scores, so it never waits, and runs a few steps too many.
constexpr int kStepsPerLaunch = 2;
constexpr std::size_t kMaxShapes = 256;

}  // namespace

Searcher::Searcher(Workspace& workspace)
    : workspace_(workspace),
      asynchronous_(workspace.device().info().asynchronous),
      mirror_(workspace.device(), Room::Place::kHost) {
  for (auto& event : polled_) event = workspace.device().make_event(false);
}

Searcher::Known& Searcher::find(const BatchShape& shape, const SearchOptions& options) {
  Room& memory = workspace_.memory();
  const auto drop_stale = [&] {
    if (options != options_ || memory.moves() != moves_ || known_.size() > kMaxShapes) forget();
    options_ = options;
    moves_ = memory.moves();
  };
  drop_stale();
  const std::pair key(shape.sentences, shape.source_length);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  const int steps = options.cap(shape.source_length);
  const auto lay_out = [&](Arena arena, bool dry) {
    const BatchView batch = workspace_.place(shape, arena);
    return Search(workspace_.members(dry), options, batch, steps, arena, workspace_.stream(dry),
                  workspace_.work());
  };
  Search trial = lay_out(Arena::measuring(), true);
  trial.start();
  trial.step();
  memory.fit(trial.bytes());
  drop_stale();
  return known_.emplace(key, Known{lay_out({memory.get(), memory.bytes()}, false)}).first->second;
}

void Searcher::queue(const std::function<void()>& work, bool& tried,
                     std::unique_ptr<Graph>& graph) {
  if (!std::exchange(tried, true) || !asynchronous_) return work();
  if (!graph) graph = workspace_.stream().capture(work);
  workspace_.stream().launch(*graph);
}

std::vector<std::vector<Hypothesis>> Searcher::run(std::span<const Request> requests,
                                                   const SearchOptions& options, int wanted) {
  std::vector<SentencePair> batch(requests.size());
  std::ranges::transform(requests, batch.begin(), [](const Request& request) {
    return SentencePair{request.words, {}};
  });
  const BatchShape shape = workspace_.pack(batch);
  Known& known = find(shape, options);
  Search& search = known.search;
  const std::size_t host_bytes = round_up(search.host_bytes(), kAlignment);
  std::byte* const mirror = mirror_.fit(host_bytes + polled_.size() * search.score_bytes());
  const auto scores_of = [&](int launch) {
    return mirror + host_bytes + launch % polled_.size() * search.score_bytes();
  };

  workspace_.send(shape);
  search.send(requests, mirror);
  queue([&] { search.start(); }, known.started, known.start);

  const int stride = asynchronous_ ? kStepsPerLaunch : 1;
  const auto take_steps = [&] {
    for (int i = 0; i < stride; ++i) search.step();
  };
  const int most = std::ranges::max(requests, {}, &Request::cap).cap;
  int launches = 0;
  while (true) {
    queue(take_steps, known.stepped, known.steps);
    const int launch = launches++;
    if (launches * stride >= most) break;
    search.ask_for_scores(scores_of(launch));
    workspace_.stream().record(*polled_[launch % polled_.size()]);
    const int seen = asynchronous_ ? launch - 1 : launch;
    if (seen < 0) continue;
    polled_[seen % polled_.size()]->synchronize();
    if (search.settled(requests, wanted, scores_of(seen))) break;
  }
  return search.results(static_cast<int>(requests.size()), wanted, launches * stride, mirror);
}

}  // namespace baton::decode
