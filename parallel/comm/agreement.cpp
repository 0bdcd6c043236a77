#include <fmt/format.h>

#include <algorithm>

#include "parallel/comm/job.h"
#include "parallel/comm/liveness.h"
#include "parallel/comm/wire.h"

namespace baton::parallel {
namespace {

/// Names and values, by turns.
using Facts = std::vector<std::string>;

/// All values under the name, since a name may be given more than once.
std::string value_of(const Facts& facts, const std::string& name) {
  std::string values;
  for (std::size_t i = 0; i + 1 < facts.size(); i += 2) {
    if (facts[i] == name)
      values += fmt::format("{}\"{}\"", values.empty() ? "" : ", ", facts[i + 1]);
  }
  return values.empty() ? "nothing" : values;
}

void require_same(const std::vector<Facts>& by_rank, const std::string& name) {
  std::vector<std::pair<std::string, Group>> camps;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const std::string value = value_of(by_rank[rank], name);
    auto camp = std::find_if(camps.begin(), camps.end(),
                             [&](const auto& other) { return other.first == value; });
    if (camp == camps.end()) camp = camps.emplace(camp, value, Group{});
    camp->second.push_back(rank);
  }
  if (camps.size() == 1) return;
  std::string sides;
  for (const auto& [value, ranks] : camps) {
    sides += fmt::format("{}{} on {}", sides.empty() ? "" : "; ", value, name_ranks(ranks));
  }
  throw JobError(fmt::format("the ranks differ in {}: {}", name, sides));
}

}  // namespace

void require_agreement(Control& control,
                       const std::vector<std::pair<std::string, std::string>>& facts) {
  Facts own;
  for (const auto& [name, value] : facts) own.insert(own.end(), {name, value});
  std::vector<Facts> by_rank;
  for (const std::string& bytes : control.all_gather(pack(own))) {
    by_rank.push_back(unpack(bytes));
  }
  // Every rank looks in the same order, so that all throw the same error.
  for (int other = 0; other < std::ssize(by_rank); ++other) {
    if (other > 0 && by_rank[other] == by_rank[0]) continue;
    for (std::size_t i = 0; i < by_rank[other].size(); i += 2) {
      require_same(by_rank, by_rank[other][i]);
    }
  }
}

void require_agreement(Rank& rank, const std::vector<std::pair<std::string, std::string>>& facts) {
  require_agreement(rank.control, facts);
}

}  // namespace baton::parallel
