#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <stdexcept>
#include <string_view>

#include "data/text/text.h"

namespace baton::metrics {

/// The names that a flag takes, in the order of the values of `Enum`, which count from 0.
template <typename Enum, std::size_t Count>
struct Choices {
  std::string_view flag;
  std::array<std::string_view, Count> names;

  std::string_view name_of(Enum value) const { return names.at(static_cast<std::size_t>(value)); }

  /// Throws `std::invalid_argument`, with the flag and all the names.
  Enum parse(std::string_view name) const {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return static_cast<Enum>(found - names.begin());
    throw std::invalid_argument(fmt::format("{} takes {} or {}, not {}", flag,
                                            fmt::join(names.begin(), names.end() - 1, ", "),
                                            names.back(), data::quote(name)));
  }
};

}  // namespace baton::metrics
