#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/vocabulary/vocabulary.h"
#include "layers/backend/device.h"
#include "layers/model_config.h"
#include "src/search/search_options.h"
#include "src/settings/values/data.h"
#include "src/settings/values/decoding.h"
#include "src/settings/values/learning.h"
#include "src/settings/values/leftovers.h"
#include "src/settings/values/machine.h"
#include "src/settings/values/mixing.h"
#include "src/settings/values/parallelism.h"
#include "src/settings/values/reports.h"
#include "src/settings/values/scoring.h"
#include "src/settings/values/serving.h"

namespace baton::settings {

/// The value of every option, under the name of its flag. `Request::resolve` makes one, and
/// tables/ has each one's default, range and meaning.
struct Settings : DataSettings,
                  DecodingSettings,
                  ScoringSettings,
                  ServingSettings,
                  ParallelismSettings,
                  LearningSettings,
                  ReportSettings,
                  MachineSettings,
                  MixingSettings,
                  LeftoverSettings {
  /// For each option that is not at its default: the flag, preset or file that set it.
  std::map<std::string, std::string, std::less<>> origins;

  std::int64_t checkpoint_period() const;
  std::int64_t evaluation_period() const;
};

/// The place of `value` among the choices of an option, as an enumeration that has their order.
int choice_index(std::string_view option, std::string_view value);
template <typename Enum>
Enum choice(std::string_view option, std::string_view value) {
  return static_cast<Enum>(choice_index(option, value));
}

data::VocabularyOptions vocabulary_options(const Settings& settings);

ModelConfig model_config(const Settings& settings, int source_vocabulary, int target_vocabulary);
ModelConfig model_config(const Settings& settings, const data::Vocabulary& source,
                         const data::Vocabulary& target);

/// Throws std::invalid_argument if the decoding flags contradict each other or the model.
decode::SearchOptions search_options(const Settings& settings, DeviceKind device);
/// The part of `notices` that is about those flags.
std::vector<std::string> search_notices(const Settings& settings);

/// Names and values on which the ranks of a job must agree.
using Facts = std::vector<std::pair<std::string, std::string>>;

/// The settings that decide what training does.
Facts result_facts(const Settings& settings);

/// What the user should hear about settings that are accepted but not followed to the letter.
std::vector<std::string> notices(const Settings& settings);

}  // namespace baton::settings
