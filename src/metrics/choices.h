#pragma once

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>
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
    std::string message = std::string(flag) + " takes ";
    for (std::size_t i = 0; i < Count; ++i) {
      if (names[i] == name) return static_cast<Enum>(i);
      if (i > 0) message += i + 1 < Count ? ", " : " or ";
      message += names[i];
    }
    throw std::invalid_argument(message + ", not " + data::quote(name));
  }
};

}  // namespace baton::metrics
