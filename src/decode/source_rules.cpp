#include "src/decode/source_rules.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "data/text/letters.h"
#include "data/text/text.h"
#include "data/text/vietnamese.h"
#include "data/vocabulary/tags.h"
#include "src/settings/corpora.h"
#include "src/store/model_folder.h"

namespace baton::decode {
namespace {

std::filesystem::path trigrams_of(const settings::Settings& settings,
                                  const store::Vocabularies& vocabularies) {
  if (settings.restore_diacritics == "false" || !settings.subword_option.empty()) return {};
  const std::filesystem::path file = store::ModelFolder(vocabularies.folder).trigrams_path();
  if (exists(file) && !is_empty(file)) return absolute(file);
  if (settings.restore_diacritics == "auto") return {};
  throw std::invalid_argument("--restore_diacritics needs " + file.string() +
                              ", which training with that flag writes");
}

}  // namespace

SourceRules::SourceRules(const settings::Settings& settings,
                         const store::Vocabularies& vocabularies)
    : source_language(settings.src),
      target_language(settings.tgt),
      trigrams(trigrams_of(settings, vocabularies)),
      // Text that another tool has cut into pieces would need cutting again.
      folds_capitals(settings.fold_capitals && settings.subword_option.empty()),
      repairs_copies(settings.repair_copies == "auto" ? settings.copy_noise > 0
                                                      : settings.repair_copies == "true") {
  const data::Vocabulary& source = vocabularies.source;
  for (const std::string& token : settings::model_tags(settings)) {
    tags_.push_back({token, data::tag_id(source, token)});
  }
  const std::string chosen = settings::chosen_tag(settings);
  if (!chosen.empty()) default_tag_ = data::tag_id(source, chosen);
  if (settings::is_reversed(settings, chosen)) {
    std::swap(source_language, target_language);
    if (settings.restore_diacritics == "auto") trigrams.clear();
  }
  repairs_names = settings.repair_names == "auto"
                      ? settings.copy_noise > 0 && data::is_vietnamese(source_language) &&
                            data::to_lower(target_language, "en").starts_with("en")
                      : settings.repair_names == "true";
}

std::optional<std::int32_t> SourceRules::take_tag(std::string_view& line) const {
  std::string_view rest = line;
  const auto typed = std::ranges::find(tags_, data::take_token(rest), &Tag::token);
  if (typed == tags_.end()) return default_tag_;
  line = rest;
  return typed->id;
}

std::vector<float> without_tag(std::span<const float> attention, std::size_t sources) {
  std::vector<float> kept;
  for (; !attention.empty(); attention = attention.subspan(1 + sources)) {
    const std::span<const float> row = attention.subspan(1, sources);
    const float sum = std::accumulate(row.begin(), row.end(), 0.0F);
    for (const float weight : row) {
      kept.push_back(sum > 0 ? weight / sum : 1 / static_cast<float>(sources));
    }
  }
  return kept;
}

}  // namespace baton::decode
