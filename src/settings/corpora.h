#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/settings/settings.h"

// What the flags say about each training corpus. A tag is given here as its token, such as "<bt>",
// and is empty for none. All functions throw std::invalid_argument on a flag that makes no sense.

namespace baton::settings {

struct Corpus {
  std::string prefix;
  std::optional<double> weight;  ///< Either all corpora have one, or none has.
  std::string tag;
  bool reversed = false;
};

/// In the order of the flags, without those of weight 0.
std::vector<Corpus> corpora(const Settings& settings);

/// Every tag that the source vocabulary needs a token for, in the order of their ids.
std::vector<std::string> model_tags(const Settings& settings);

/// The tag in front of text to translate.
std::string chosen_tag(const Settings& settings);

/// Whether that tag asks for a translation from --tgt to --src.
bool is_reversed(const Settings& settings, const std::string& tag);

}  // namespace baton::settings
