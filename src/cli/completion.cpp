#include "src/cli/completion.h"

#include <algorithm>

#include "src/cli/flags.h"

namespace baton::cli {
namespace {

using settings::Option;
using Candidates = std::vector<std::string>;

Candidates starting_with(Candidates candidates, std::string_view start) {
  std::erase_if(candidates, [&](const std::string& word) { return !word.starts_with(start); });
  return candidates;
}

std::string with_underscores(std::string flag) {
  if (flag.starts_with("--")) std::replace(flag.begin() + 2, flag.end(), '-', '_');
  return flag;
}

const Option* option_of(const std::string& flag, settings::Command command) {
  if (!flag.starts_with("--")) return nullptr;
  return settings::find_option(with_underscores(flag).substr(2), accepted_by(command));
}

Candidates values_of(const Option* option, const std::string& prefix = "") {
  if (option == nullptr) return {};
  if (option->is_switch()) return {prefix + "true", prefix + "false"};
  Candidates values;
  for (const std::string_view choice : option->choices) {
    if (!choice.empty()) values.push_back(prefix + std::string(choice));
  }
  return values;
}

Candidates flags_of(settings::Command command) {
  Candidates flags = {"--help", "--version"};
  for (const Option& option : settings::all_options()) {
    const bool useful = option.role < settings::Role::kIgnored;
    if (!useful || (option.commands & command) == 0) continue;
    flags.push_back("--" + std::string(option.name) + (option.is_switch() ? "" : "="));
  }
  return flags;
}

}  // namespace

Candidates complete(std::span<const CommandName> commands, std::span<const std::string> words) {
  if (words.empty()) return {};
  const auto from_end = [&](std::size_t places) {
    return places < words.size() ? words[words.size() - 1 - places] : "";
  };
  const std::string& last = words.back();
  const bool after_help = words.size() == 2 && words[0] == "help";
  if ((words.size() == 1 && !last.starts_with('-')) || after_help) {
    Candidates names;
    for (const CommandName& command : commands) names.emplace_back(command.name);
    if (!after_help) names.emplace_back("help");
    return starting_with(names, last);
  }

  const auto named = std::ranges::find(commands, words[0], &CommandName::name);
  if (named == commands.end() && !words[0].starts_with('-')) return {};
  const settings::Command command = named != commands.end() ? named->id : settings::kTrain;
  if (last == "=") return values_of(option_of(from_end(1), command));
  if (from_end(1) == "=") return starting_with(values_of(option_of(from_end(2), command)), last);
  if (const std::size_t equals = last.find('='); equals != std::string::npos) {
    const std::string flag = last.substr(0, equals);
    return starting_with(values_of(option_of(flag, command), flag + "="), last);
  }
  const Option* before = option_of(from_end(1), command);
  if (before != nullptr && !before->is_switch()) return starting_with(values_of(before), last);
  return starting_with(flags_of(command), with_underscores(last));
}

}  // namespace baton::cli
