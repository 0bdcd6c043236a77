#include "src/report/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>

#include "src/base/console.h"
#include "src/base/file.h"
#include "src/report/uses.h"

namespace baton::report {
namespace {

constexpr const char* kTraceFile = "trace.json";

using parallel::RankUsage;
using parallel::Span;
using parallel::Use;

constexpr std::int64_t kTimelineUpdates = 3;
/// Ranks and spans beyond these are left out. They keep the file within the limits on JSON.
constexpr std::size_t kTimelineRanks = 32;
constexpr std::size_t kTimelineSpans = 1000;

/// Steps `first` to `last`.
struct Steps {
  std::int64_t first = 0;
  std::int64_t last = -1;
};

/// The latest of the longest series of updates that no evaluation interrupts.
Steps choose_steps(const RankUsage& rank) {
  std::map<std::int64_t, bool> interrupted;
  for (const Span& span : rank.spans) {
    if (span.use == Use::kEvaluation || span.use == Use::kSaving) interrupted[span.step] = true;
    if (span.use == Use::kCompute) interrupted.try_emplace(span.step, false);
  }
  Steps best;
  Steps series;
  for (const auto& [step, after_pause] : interrupted) {
    if (after_pause && step == interrupted.rbegin()->first) break;  // The end of the run.
    if (after_pause || step != series.last + 1) series.first = step;
    series = {std::max(series.first, step + 1 - kTimelineUpdates), step};
    if (series.last - series.first >= best.last - best.first) best = series;
  }
  return best;
}

/// Those of the steps, without the gap in front of the first.
std::span<const Span> spans_within(const RankUsage& rank, const Steps& steps) {
  const auto begin = std::ranges::find_if(rank.spans, [&](const Span& span) {
    return span.step >= steps.first && !span.detail.empty();
  });
  const auto end = std::find_if(begin, rank.spans.end(),
                                [&](const Span& span) { return span.step > steps.last; });
  return {begin, end};
}

std::string name_of(const Span& span) {
  return span.name.empty() ? std::string(names_of(span.use).label) : span.name;
}

}  // namespace

// Names and details are Baton's own words, which need no escaping.

void write_timeline(const std::filesystem::path& folder, const parallel::Usage& usage) {
  const Steps steps = choose_steps(usage.ranks.front());
  std::vector<std::span<const Span>> shown;
  double origin = std::numeric_limits<double>::infinity();
  for (std::size_t rank = 0; rank < std::min(usage.ranks.size(), kTimelineRanks); ++rank) {
    const std::span<const Span> spans = spans_within(usage.ranks[rank], steps);
    shown.push_back(spans.first(std::min(spans.size(), kTimelineSpans)));
    if (!spans.empty()) origin = std::min(origin, spans.front().begin);
  }
  std::string text =
      fmt::format(R"({{"first_step":{},"last_step":{},"ranks":[)", steps.first + 1, steps.last + 1);
  for (std::size_t rank = 0; rank < shown.size(); ++rank) {
    text += fmt::format(R"({}{{"role":"{}","spans":[)", rank > 0 ? ",\n" : "\n",
                        usage.ranks[rank].role);
    for (const Span& span : shown[rank]) {
      text += fmt::format(R"({}[{:.4f},{:.4f},"{}","{:.{}}"])",
                          &span == shown[rank].data() ? "" : ",", (span.begin - origin) * 1e3,
                          (span.end - origin) * 1e3, names_of(span.use).key,
                          span.name.empty() ? span.detail : span.name, kTimelineNameBytes);
    }
    text += "]}";
  }
  store::replace_file(folder / kTimelineFile, text + "]}\n");
}

void write_trace(const std::filesystem::path& folder, const parallel::Usage& usage) {
  double origin = std::numeric_limits<double>::infinity();
  for (const RankUsage& rank : usage.ranks) {
    if (!rank.spans.empty()) origin = std::min(origin, rank.spans.front().begin);
  }
  const std::filesystem::path path = folder / kTraceFile;
  store::replace_file(path, [&](store::File& file) {
    file.write(R"({"displayTimeUnit":"ms","traceEvents":[)"
               "\n"
               R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"baton train"}})");
    for (std::size_t rank = 0; rank < usage.ranks.size(); ++rank) {
      std::string text = ",\n" + fmt::format(R"({{"ph":"M","pid":1,"tid":{},"name":"thread_name",)"
                                             R"("args":{{"name":"rank {}: {}"}}}})",
                                             rank + 1, rank, usage.ranks[rank].role);
      // Viewers drop spans that overlap, if only by a rounding.
      std::int64_t end = 0;
      for (const Span& span : usage.ranks[rank].spans) {
        const auto begin = std::max(end, static_cast<std::int64_t>((span.begin - origin) * 1e6));
        end = std::max(begin, static_cast<std::int64_t>((span.end - origin) * 1e6));
        if (end == begin) continue;
        text += ",\n" + fmt::format(R"({{"ph":"X","pid":1,"tid":{},"ts":{},"dur":{},"cat":"{}",)"
                                    R"("name":"{}","args":{{"step":{},"actions":"{}"}}}})",
                                    rank + 1, begin, end - begin, names_of(span.use).key,
                                    name_of(span), span.step + 1, span.detail);
      }
      file.write(text);
    }
    file.write("\n]}\n");
  });
  say(fmt::format("The trace is in {}", path.string()));
}

void discard_unfinished_spans(const std::filesystem::path& folder) {
  for (const char* name : {kTimelineFile, kTraceFile}) {
    std::filesystem::remove((folder / name).concat(store::kUnfinishedSuffix));
  }
}

}  // namespace baton::report
