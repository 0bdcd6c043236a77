#include "data/vocabulary/tags.h"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>
#include <vector>

#include "data/subwords/pieces.h"

namespace baton::data {

std::optional<std::int32_t> find_tag(const Vocabulary& vocabulary, const std::string& tag) {
  return vocabulary.find(vocabulary.pieces() ? std::string(kWordStart) + tag : tag);
}

std::int32_t tag_id(const Vocabulary& vocabulary, const std::string& tag) {
  if (const std::optional<std::int32_t> id = find_tag(vocabulary, tag)) return *id;
  throw std::invalid_argument(fmt::format(
      "the model has no token for the tag {}, and a trained model's vocabulary cannot grow: leave "
      "the tag out, or train a new model, where --known_tags keeps tags for later",
      tag));
}

Vocabulary with_tags(Vocabulary vocabulary, std::span<const std::string> tags,
                     const VocabularyOptions& options) {
  std::vector<std::string> missing;
  for (const std::string& tag : tags) {
    if (!find_tag(vocabulary, tag)) missing.push_back(tag);
  }
  if (missing.empty()) return vocabulary;
  if (vocabulary.pieces()) return {vocabulary.pieces()->with_words(missing), options};
  std::vector<std::string> tokens;
  tokens.reserve(vocabulary.size() + missing.size());
  for (std::int32_t id = 0; id < vocabulary.size(); ++id) tokens.push_back(vocabulary.token(id));
  tokens.insert(tokens.end(), missing.begin(), missing.end());
  return Vocabulary(std::move(tokens), options);
}

}  // namespace baton::data
