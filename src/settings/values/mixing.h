#pragma once

#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in tables/mixing.cpp.
struct MixingSettings {
  // Several corpora.
  std::vector<std::string> corpus_weights, corpus_tags, corpus_directions, known_tags;
  std::string tag;

  // Everyday text.
  double case_noise{}, diacritic_noise{}, copy_noise{};
  bool fold_capitals{};
  std::string restore_diacritics, repair_copies, repair_names;
};

}  // namespace baton::settings
