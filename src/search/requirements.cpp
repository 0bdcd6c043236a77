#include "src/search/requirements.h"

namespace baton::decode {

int Requirements::term_words() const {
  int count = 0;
  for (const auto& term : terms) count += static_cast<int>(term.size());
  return count;
}

std::vector<std::int32_t> Requirements::row() const {
  std::vector<std::int32_t> all;
  const auto add = [&all](const std::vector<std::int32_t>& phrase) {
    all.push_back(static_cast<std::int32_t>(phrase.size()));
    all.insert(all.end(), phrase.begin(), phrase.end());
  };
  add(prefix);
  for (const auto& term : terms) add(term);
  return all;
}

}  // namespace baton::decode
