#include "src/cli/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <stdexcept>

#include "data/text/text.h"

namespace baton::cli {
namespace {

namespace po = boost::program_options;
using settings::Command;
using settings::Option;

bool is_flag(std::string_view argument) {
  return argument.starts_with("--");
}

po::options_description describe_to_boost(unsigned commands) {
  po::options_description description;
  for (const Option& option : settings::all_options()) {
    if ((option.commands & commands) == 0) continue;
    po::typed_value<std::string>* value = po::value<std::string>();
    if (option.is_switch()) value->implicit_value("true");
    description.add_options()(std::string(option.name).c_str(), value);
  }
  return description;
}

/// Rewrites `--a-b=c` as `--a_b=c`, and `--a=` as `--a ""`: Boost knows one spelling of a name, and
/// refuses an empty value after `=`.
std::vector<std::string> in_boosts_spelling(std::span<const std::string> arguments) {
  std::vector<std::string> words;
  for (std::string word : arguments) {
    const std::size_t equals = std::min(word.find('='), word.size());
    const bool empty_value = is_flag(word) && equals + 1 == word.size();
    if (is_flag(word)) std::replace(word.begin() + 2, word.begin() + equals, '-', '_');
    words.push_back(empty_value ? word.substr(0, equals) : word);
    if (empty_value) words.emplace_back();
  }
  return words;
}

std::string wrap(std::string_view text) {
  constexpr std::size_t kWidth = 80;
  constexpr std::string_view kIndent = "     ";
  std::string lines;
  std::string line(kIndent);
  for (const std::string_view word : data::split_tokens(text)) {
    if (line.size() + 1 + word.size() > kWidth) lines += std::exchange(line, kIndent) + '\n';
    line.append(" ").append(word);
  }
  return text.empty() ? "" : lines + line + '\n';
}

std::string describe(const Option& option) {
  const std::string value = option.is_switch() ? "[=true|false]" : "=" + option.placeholder();
  const std::string fallback =
      option.default_text.empty() ? "" : fmt::format("  (default: {})", option.default_text);
  return fmt::format("  --{}{}{}\n{}", option.name, value, fallback, wrap(option.help));
}

}  // namespace

unsigned accepted_by(Command command) {
  return (command & settings::kPlanCommands) != 0 ? command | settings::kTrain : command;
}

settings::Layer parse_flags(Command command, std::span<const std::string> arguments) {
  const unsigned commands = accepted_by(command);
  const po::options_description description = describe_to_boost(commands);
  namespace style = po::command_line_style;
  std::vector<po::option> flags;
  try {
    flags = po::command_line_parser(in_boosts_spelling(arguments))
                .options(description)
                .style(style::allow_long | style::long_allow_adjacent | style::long_allow_next)
                .allow_unregistered()
                .run()
                .options;
  } catch (const po::error_with_option_name& failure) {
    throw std::invalid_argument(failure.get_option_name() + " needs a value");
  }

  settings::Layer layer;
  for (const po::option& flag : flags) {
    const std::string origin = "--" + flag.string_key;
    if (flag.unregistered) {
      throw std::invalid_argument(fmt::format("unknown flag {:.80}{}", origin,
                                              settings::hint_for(flag.string_key, commands)));
    }
    // Boost would take the next flag for the value.
    if (flag.original_tokens.size() > 1 && is_flag(flag.original_tokens.back())) {
      throw std::invalid_argument(origin + " needs a value");
    }
    if (flag.string_key.empty()) {
      const bool reads_input = command == settings::kTranslate || command == settings::kScore;
      throw std::invalid_argument(
          fmt::format("unexpected argument '{:.80}': flags start with --{}", flag.value.front(),
                      reads_input ? ", and text comes on standard input (< FILE)" : ""));
    }
    layer.push_back({settings::find_option(flag.string_key, commands),
                     flag.value.empty() ? "true" : flag.value.front(), origin});
  }
  return layer;
}

std::string describe_flags(Command command) {
  std::vector<std::pair<std::string_view, std::string>> groups;
  for (const Option& option : settings::all_options()) {
    if ((option.commands & command) == 0) continue;
    auto group = std::ranges::find_if(groups, [&](auto& one) { return one.first == option.group; });
    if (group == groups.end()) group = groups.emplace(group, option.group, "");
    group->second += describe(option);
  }
  std::string text;
  for (const auto& group : groups) text += fmt::format("\n{}:\n{}", group.first, group.second);
  return text;
}

}  // namespace baton::cli
