#pragma once

#include <span>
#include <string>

#include "src/settings/request.h"

namespace baton::cli {

/// The commands whose flags this one takes. A command line of training becomes one of `baton plan`
/// by changing its first word.
unsigned accepted_by(settings::Command command);

/// Reads the flags of a command. A name may have `-` or `_`, and its value follows `=` or a space.
/// Throws std::invalid_argument for anything else; names are never guessed from a prefix.
settings::Layer parse_flags(settings::Command command, std::span<const std::string> arguments);

/// The flags of a command, in their groups, with their defaults.
std::string describe_flags(settings::Command command);

}  // namespace baton::cli
