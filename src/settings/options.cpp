#include "src/settings/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "data/text/edit_distance.h"

namespace baton::settings {
namespace {

/// Flags of older versions of tensorflow/nmt, which still circulate, and their successors.
constexpr std::pair<std::string_view, std::string_view> kRetired[] = {
    {"start_decay_step", "--decay_scheme"},
    {"decay_steps", "--decay_scheme"},
    {"decay_factor", "--decay_scheme"},
    {"learning_rate_decay_scheme", "--decay_scheme"},
    {"learning_rate_warmup_steps", "--warmup_steps"},
    {"model_dir", "--out_dir"},
    {"bpe_delimiter", "--subword_option=bpe"},
    {"source_reverse", "--encoder_type=bi"},
};

constexpr std::pair<Command, std::string_view> kCommandNames[] = {
    {kTrain, "train"}, {kTranslate, "translate"}, {kScore, "score"},   {kBench, "bench"},
    {kPlan, "plan"},   {kCompare, "compare"},     {kReport, "report"}, {kAverage, "average"},
    {kServe, "serve"}, {kDoctor, "doctor"},       {kImport, "import"}, {kExport, "export"}};

/// Shells leave the tilde of `--out_dir=~/model` alone. A folder that really has that name wins.
std::string with_home_folder(std::string_view text) {
  const char* home = std::getenv("HOME");
  std::error_code absent;
  if (!text.starts_with("~/") || home == nullptr || std::filesystem::exists("~", absent)) {
    return std::string(text);
  }
  return std::string(home).append(text.substr(1));
}

/// Reads `text` into a field of any type.
struct Parser {
  const Option& option;
  std::string_view text;
  std::string_view origin;

  [[noreturn]] void fail(std::string_view expected) const {
    throw std::invalid_argument(fmt::format("{} must be {}, not '{:.80}'", origin, expected, text));
  }

  void operator()(bool& field) const {
    std::string word(text);
    for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (word != "true" && word != "false") fail("true or false");
    field = word == "true";
  }

  template <typename Number>
  requires std::is_arithmetic_v<Number>
  void operator()(Number& field) const {
    const char* begin = text.data();
    const char* end = begin + text.size();
    const auto result = std::from_chars(begin, end, field);
    const Range range = option.range;
    if (result.ec == std::errc() && result.ptr == end && field >= range.lowest &&
        field <= range.highest) {
      return;
    }
    const char* kind = std::is_integral_v<Number> ? "a whole number" : "a number";
    fail(fmt::format("{} from {} to {}", kind, range.lowest, range.highest));
  }

  void operator()(std::string& field) const {
    if (!option.choices.empty() && std::ranges::count(option.choices, text) == 0) {
      fail("one of " + option.placeholder());
    }
    field = with_home_folder(text);
  }

  void operator()(std::vector<std::string>& field) const {
    if (option.repeats && !text.empty()) {
      field.push_back(with_home_folder(text));
      return;
    }
    field.clear();
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view item = rest.substr(0, rest.find(','));
      field.emplace_back(item);
      rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    }
  }

  template <typename T>
  void operator()(std::optional<T>& field) const {
    (*this)(field.emplace());
  }
};

struct ToValue {
  store::Value operator()(int number) const { return std::int64_t{number}; }
  template <typename T>
  store::Value operator()(const std::optional<T>& field) const {
    return field ? (*this)(*field) : store::Value();
  }
  store::Value operator()(const auto& field) const { return field; }
};

struct ToText {
  std::string operator()(std::monostate /*null*/) const { return ""; }
  std::string operator()(const store::NestedJson& nested) const { return nested.text; }
  std::string operator()(const std::vector<std::string>& items) const {
    return fmt::format("{}", fmt::join(items, ","));
  }
  std::string operator()(double number) const {
    const std::optional<std::int64_t> whole = parallel::whole_number(number);
    return whole ? fmt::format("{}", *whole) : fmt::format("{}", number);
  }
  std::string operator()(const auto& value) const { return fmt::format("{}", value); }
};

}  // namespace

std::string Option::placeholder() const {
  if (!choices.empty()) {
    std::vector<std::string_view> shown = choices;
    std::ranges::replace(shown, std::string_view(), std::string_view("\"\""));
    return fmt::format("{}", fmt::join(shown, "|"));
  }
  if (std::holds_alternative<std::string Settings::*>(field) || repeats) return "TEXT";
  return std::holds_alternative<std::vector<std::string> Settings::*>(field) ? "A,B" : "N";
}

void Option::assign(Settings& settings, std::string_view text, std::string_view origin) const {
  std::visit([&](auto member) { Parser{*this, text, origin}(settings.*member); }, field);
}

void Option::reset(Settings& settings) const {
  std::visit([&](auto member) { settings.*member = {}; }, field);
  if (!default_text.empty()) assign(settings, default_text, name);
  settings.origins.erase(std::string(name));
}

store::Value Option::value(const Settings& settings) const {
  return std::visit([&](auto member) { return ToValue{}(settings.*member); }, field);
}

const Option* find_option(std::string_view name, unsigned commands) {
  for (const Option& option : all_options()) {
    if (option.name == name && (option.commands & commands) != 0) return &option;
  }
  return nullptr;
}

const Option& option_named(std::string_view name) {
  const auto found = std::ranges::find(all_options(), name, &Option::name);
  if (found == all_options().end()) throw std::logic_error(fmt::format("no option {}", name));
  return *found;
}

std::string hint_for(std::string_view name, unsigned commands) {
  for (const auto& retired : kRetired) {
    if (retired.first == name && (commands & kTrain) != 0) {
      return fmt::format("; tensorflow/nmt retired it, so use {}", retired.second);
    }
  }
  for (const auto& command : kCommandNames) {
    if (find_option(name, command.first) != nullptr) {
      return fmt::format("; it belongs to `baton {}`", command.second);
    }
  }
  std::vector<std::string_view> names;
  for (const Option& option : all_options()) {
    if ((option.commands & commands) != 0) names.push_back(option.name);
  }
  const std::string_view guess = nearest(name, names);
  return guess.empty() ? "" : fmt::format("; did you mean --{}?", guess);
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  word = word.substr(0, 64);
  std::string_view best;
  const std::size_t farthest = (word.size() + 1) / 3;
  std::size_t best_distance = farthest + 1;
  for (const std::string_view candidate : candidates) {
    std::size_t distance = data::edit_distance(word, candidate);
    // A good part of a name, such as "beam", counts as a near miss. So does one that lacks its
    // middle word, such as "num_steps", or whose last word is off, such as "beam_size".
    const bool part = word.size() >= 4 && 3 * word.size() >= candidate.size() &&
                      candidate.find(word) != std::string_view::npos;
    const std::size_t cut = word.rfind('_');
    const bool same_start =
        cut != std::string_view::npos && candidate.starts_with(word.substr(0, cut + 1));
    if (part || (same_start && candidate.ends_with(word.substr(cut)))) {
      distance = std::min({distance, farthest, std::size_t{2}});
    } else if (same_start && distance <= word.size() / 2) {
      distance = std::min(distance, farthest);
    }
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string to_text(const store::Value& value) {
  return std::visit(ToText{}, value);
}

std::string flag_text(const Settings& settings, std::string_view name) {
  return to_text(option_named(name).value(settings));
}

}  // namespace baton::settings
