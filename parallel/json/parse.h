#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

// Every JSON file about a run or a plan is parsed here, by nlohmann/json.

namespace baton::parallel {

inline constexpr std::size_t kMaxJsonBytes = std::size_t{4} << 20;
inline constexpr int kMaxJsonDepth = 32;
/// An ordered object looks its keys up one by one, so their number needs a bound of its own.
inline constexpr int kMaxJsonKeys = 16384;

/// Whether the text is safe to parse. It may still be malformed.
bool within_json_limits(std::string_view text);
/// The limits in words, for a message.
std::string json_limits();

/// Throws std::invalid_argument for text that is not JSON or is beyond the limits. The message
/// starts with `subject`, which names the text.
nlohmann::ordered_json parse_json(std::string_view text, std::string_view subject);

/// A whole number, however it is written: 28, 28.0 or 2.8e1. Many programs write all numbers as
/// reals.
std::optional<std::int64_t> whole_number(double number);
std::optional<std::int64_t> whole_number(const nlohmann::ordered_json& value);

}  // namespace baton::parallel
