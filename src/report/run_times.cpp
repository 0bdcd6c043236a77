#include "src/report/run_times.h"

#include <string>

#include "src/report/uses.h"

namespace baton::report {
namespace {

using parallel::kUses;
using parallel::Use;

}  // namespace

RunTimes RunTimes::from(const store::Record& record) {
  RunTimes times{.starts = record.count("starts").value_or(0),
                 .seconds = record.number("seconds").value_or(0),
                 .train_seconds = record.number("train_seconds").value_or(0),
                 .words = record.count("words").value_or(0)};
  for (const store::Record& rank : record.records("rank_seconds")) {
    times.ranks.push_back(time_spent_in(rank));
  }
  return times;
}

store::Record RunTimes::at_step(std::int64_t step) const {
  std::vector<store::Record> by_rank(ranks.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    for (const Use use : kUses) by_rank[rank].set(std::string(names_of(use).key), ranks[rank][use]);
  }
  return {{"step", step},       {"starts", starts},
          {"seconds", seconds}, {"train_seconds", train_seconds},
          {"words", words},     {"rank_seconds", store::list_of(by_rank)}};
}

void RunTimes::add_ranks_to(parallel::Usage& later) const {
  parallel::TimeSpent mean;
  for (const parallel::TimeSpent& spent : ranks) {
    for (const Use use : kUses) mean[use] += spent[use] / static_cast<double>(ranks.size());
  }
  for (std::size_t rank = 0; rank < later.ranks.size(); ++rank) {
    const parallel::TimeSpent& earlier = ranks.size() == later.ranks.size() ? ranks[rank] : mean;
    for (const Use use : kUses) later.ranks[rank].spent[use] += earlier[use];
  }
}

}  // namespace baton::report
