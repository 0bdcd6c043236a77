#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "parallel/comm/communicator.h"

// Numbers and small structs, as they cross between ranks: decimal text that keeps every digit, and
// so depends on no compiler's padding. A struct takes part through a function in its namespace:
//
//   inline auto fields_of(Point& point) { return std::tie(point.x, point.y); }

namespace baton::parallel {

/// Calls `visit` with each number in `value`. Enumerations and bools go as their integers.
template <typename T, typename Visit>
void for_each_number_in(T& value, const Visit& visit) {
  if constexpr (std::is_class_v<T>) {
    std::apply([&](auto&... field) { (for_each_number_in(field, visit), ...); }, fields_of(value));
  } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
    auto number = static_cast<std::int64_t>(value);
    visit(number);
    value = static_cast<T>(number);
  } else {
    visit(value);
  }
}

template <typename T>
std::string encode(T value) {
  std::string text;
  for_each_number_in(value, [&](auto number) {
    std::array<char, 32> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr) += ' ';
  });
  return text;
}

/// Throws std::runtime_error unless `text` is the encoding of a T.
template <typename T>
T decode(std::string_view text) {
  T value{};
  bool sound = true;
  for_each_number_in(value, [&](auto& number) {
    const auto read = std::from_chars(text.data(), text.data() + text.size(), number);
    text.remove_prefix(read.ptr - text.data());
    sound = sound && read.ec == std::errc() && text.starts_with(' ');
    if (sound) text.remove_prefix(1);
  });
  if (sound && text.empty()) return value;
  throw std::runtime_error("a message from another rank is malformed: do all run the same Baton?");
}

/// Rank 0's value. Every rank calls it.
template <typename T>
T from_rank_0(Control& control, const T& value) {
  return decode<T>(control.broadcast(encode(value)));
}

}  // namespace baton::parallel
