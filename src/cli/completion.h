#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/settings/options.h"

namespace baton::cli {

struct CommandName {
  std::string_view name;
  settings::Command id;
};

/// What the last of `words` may become. They are the arguments up to the cursor, as bash splits
/// them, so an `=` is usually a word of its own. A flag that needs a value ends with `=`.
std::vector<std::string> complete(std::span<const CommandName> commands,
                                  std::span<const std::string> words);

}  // namespace baton::cli
