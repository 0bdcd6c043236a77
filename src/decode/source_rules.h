#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton::settings {
struct Settings;
}

namespace baton::store {
struct Vocabularies;
}

namespace baton::decode {

/// What a model's settings ask for around each source: a tag, restoring diacritics, folding
/// capitals, and repairing copies and names.
struct SourceRules {
  /// Throws std::invalid_argument for a --tag or a language model that the model lacks.
  SourceRules(const settings::Settings& settings, const store::Vocabularies& vocabularies);

  /// The id of the tag that `line` starts with, which is removed, or else that of --tag.
  std::optional<std::int32_t> take_tag(std::string_view& line) const;

  /// In the direction of --tag.
  std::string source_language;
  std::string target_language;
  std::filesystem::path trigrams;  ///< Empty unless diacritics are restored.
  bool folds_capitals = false;
  bool repairs_copies = false;
  bool repairs_names = false;

 private:
  struct Tag {
    std::string token;
    std::int32_t id = 0;
  };

  std::vector<Tag> tags_;
  std::optional<std::int32_t> default_tag_;
};

/// Attention of the shape [targets, 1 + sources] without its first column, which is the tag's, and
/// with each row summing to one again. So alignments and copied words know nothing of tags.
std::vector<float> without_tag(std::span<const float> attention, std::size_t sources);

}  // namespace baton::decode
