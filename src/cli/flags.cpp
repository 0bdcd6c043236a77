#include "src/cli/flags.h"

#include <fmt/core.h>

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

/// Takes a flag off the front of `arguments`. Boost's own rule for that knows only one spelling of
/// a name, and refuses the empty value in `--attention=`.
std::vector<po::option> take_flag(unsigned commands, std::vector<std::string>& arguments) {
  const std::string argument = arguments.front();
  if (!is_flag(argument)) return {};
  arguments.erase(arguments.begin());

  const std::size_t equals = argument.find('=');
  po::option flag;
  flag.string_key = argument.substr(0, equals).substr(2);
  flag.original_tokens = {argument};
  std::ranges::replace(flag.string_key, '-', '_');
  const Option* option = settings::find_option(flag.string_key, commands);
  if (option == nullptr) {
    throw std::invalid_argument(fmt::format("unknown flag {:.80}{}", argument.substr(0, equals),
                                            settings::hint_for(flag.string_key, commands)));
  }
  if (equals != std::string::npos) {
    flag.value = {argument.substr(equals + 1)};
  } else if (!option->is_switch() && (arguments.empty() || is_flag(arguments.front()))) {
    throw std::invalid_argument(fmt::format("{} needs a value", argument));
  }
  return {flag};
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
    flags = po::command_line_parser(std::vector(arguments.begin(), arguments.end()))
                .options(description)
                .style(style::allow_long | style::long_allow_adjacent | style::long_allow_next)
                .extra_style_parser([&](auto& rest) { return take_flag(commands, rest); })
                .run()
                .options;
  } catch (const po::error& failure) {
    throw std::invalid_argument(failure.what());
  }

  settings::Layer layer;
  for (const po::option& flag : flags) {
    if (flag.string_key.empty()) {
      const bool reads_input = command == settings::kTranslate || command == settings::kScore;
      throw std::invalid_argument(
          fmt::format("unexpected argument '{:.80}': flags start with --{}", flag.value.front(),
                      reads_input ? ", and text comes on standard input (< FILE)" : ""));
    }
    layer.push_back({settings::find_option(flag.string_key, commands),
                     flag.value.empty() ? "true" : flag.value.front(), "--" + flag.string_key});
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
