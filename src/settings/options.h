#pragma once

#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "src/base/json.h"
#include "src/settings/settings.h"

namespace baton::settings {

/// Bits, so that a set of commands is their sum.
enum Command : std::uint16_t {
  kTrain = 1,
  kTranslate = 2,
  kScore = 4,
  kBench = 8,
  kPlan = 16,
  kCompare = 32,
  kReport = 64,
  kAverage = 128,
  kServe = 256,
  kDoctor = 512,
  kImport = 1024,
  kExport = 2048,
};

/// The commands that study plans. They also accept every flag of training, without listing it.
inline constexpr unsigned kPlanCommands = kPlan | kCompare;

/// The commands that set up updates of a model, and so take its flags and the machine's.
inline constexpr unsigned kUpdateCommands = kTrain | kBench | kPlanCommands;

/// The commands whose options may appear in presets and in JSON files.
inline constexpr unsigned kModelCommands = kUpdateCommands | kTranslate;

enum class Role : std::uint8_t {
  kShape,        ///< Saved with the model, and never changed after that.
  kFact,         ///< Likewise, but found out by Baton. It has no flag.
  kSaved,        ///< Saved, and inherited by later commands that do not set it.
  kPath,         ///< Likewise, but the ranks of a job may differ in it.
  kLocal,        ///< About this command or this machine, so never saved.
  kIgnored,      ///< Of tensorflow/nmt, and unable to change the result.
  kUnsupported,  ///< Of tensorflow/nmt, and refused unless it has its default.
};

template <typename... Types>
using MemberOf = std::variant<Types Settings::*...>;
using Field = MemberOf<bool, int, double, std::string, std::vector<std::string>, std::optional<int>,
                       std::optional<std::int64_t>, std::optional<double>>;

struct Range {
  double lowest = 0;
  double highest = std::numeric_limits<int>::max();
};

/// The one declaration of an option. Its flag, JSON key, checks and help all derive from this.
struct Option {
  std::string_view name;
  Field field;
  std::string_view default_text;  ///< As it would be typed. Empty for none.
  std::string_view help;
  Range range;                            ///< For a number.
  std::vector<std::string_view> choices;  ///< For a word, if it is limited.
  /// A list that takes a flag, not a comma, for each item. An empty value empties it.
  bool repeats = false;

  std::string_view group;
  unsigned commands = 0;
  Role role = Role::kLocal;

  bool is_switch() const { return std::holds_alternative<bool Settings::*>(field); }
  bool is_saved() const { return role <= Role::kPath; }
  /// What help shows for the value, such as "N" or "sgd|adam".
  std::string placeholder() const;

  /// Throws std::invalid_argument, starting with `origin`, unless `text` is a valid value.
  void assign(Settings& settings, std::string_view text, std::string_view origin) const;
  void reset(Settings& settings) const;
  store::Value value(const Settings& settings) const;
};

std::span<const Option> all_options();

/// The first option with this name in one of these commands, or null.
const Option* find_option(std::string_view name, unsigned commands);
/// For names that are written in the code.
const Option& option_named(std::string_view name);

/// What to add to a complaint about an unknown name: what replaced it, which command has it, or
/// the nearest name. It is empty, or starts with a semicolon.
std::string hint_for(std::string_view name, unsigned commands);

/// The candidate that `word` most plausibly misspells, or nothing.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

/// A value as it would be typed after its flag.
std::string to_text(const store::Value& value);
/// Likewise the value that the option of this name has in `settings`.
std::string flag_text(const Settings& settings, std::string_view name);

}  // namespace baton::settings
