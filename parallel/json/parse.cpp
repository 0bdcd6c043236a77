#include "parallel/json/parse.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

namespace baton::parallel {
namespace {

using Json = nlohmann::ordered_json;

/// Stops the library's event parser at the limits, before anything is built. Its callback parser
/// could do that in one pass, but takes quadratic time on a long list of objects.
struct LimitCheck {
  int depth = 0;
  int keys = 0;

  bool start_object(std::size_t /*size*/) { return ++depth <= kMaxJsonDepth; }
  bool start_array(std::size_t /*size*/) { return ++depth <= kMaxJsonDepth; }
  bool end_object() { return --depth >= 0; }
  bool end_array() { return --depth >= 0; }
  bool key(const std::string& /*key*/) { return ++keys <= kMaxJsonKeys; }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    return false;
  }

  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool number_integer(std::int64_t /*value*/) { return true; }
  static bool number_unsigned(std::uint64_t /*value*/) { return true; }
  static bool number_float(double /*value*/, const std::string& /*text*/) { return true; }
  static bool string(const std::string& /*value*/) { return true; }
  static bool binary(const Json::binary_t& /*value*/) { return true; }
};

}  // namespace

bool within_json_limits(std::string_view text) {
  if (text.size() > kMaxJsonBytes) return false;
  LimitCheck check;
  return Json::sax_parse(text, &check) ||
         (check.depth <= kMaxJsonDepth && check.keys <= kMaxJsonKeys);
}

std::string json_limits() {
  return fmt::format("JSON may have at most {} bytes, {} keys and {} levels of nesting",
                     kMaxJsonBytes, kMaxJsonKeys, kMaxJsonDepth);
}

Json parse_json(std::string_view text, std::string_view subject) {
  if (!within_json_limits(text)) {
    throw std::invalid_argument(fmt::format("{} is too complex: {}", subject, json_limits()));
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.kind] the cause"
    throw std::invalid_argument(
        fmt::format("{} is not JSON: {:.200}", subject, message.substr(message.find(' ') + 1)));
  }
}

std::optional<std::int64_t> whole_number(double number) {
  if (number != std::trunc(number) || !(std::abs(number) < 0x1p63)) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

std::optional<std::int64_t> whole_number(const Json& value) {
  if (value.is_number_float()) return whole_number(value.get<double>());
  const bool too_large = value.is_number_unsigned() &&
                         value.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max();
  if (!value.is_number() || too_large) return std::nullopt;
  return value.get<std::int64_t>();
}

}  // namespace baton::parallel
