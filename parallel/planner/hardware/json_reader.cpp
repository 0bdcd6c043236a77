#include "parallel/planner/hardware/json_reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "parallel/json/parse.h"

namespace baton::parallel {

nlohmann::json JsonReader::parse(std::string_view text) {
  return parse_json(text, "it");
}

JsonReader::JsonReader(const nlohmann::json& value, std::string path)
    : value_(value), path_(std::move(path)) {}

JsonReader JsonReader::operator[](const char* key) const {
  if (!value_.is_object()) refuse("an object");
  const std::string path = path_.empty() ? key : path_ + "." + key;
  if (!has(key)) throw std::invalid_argument(fmt::format("\"{}\" is missing", path));
  return JsonReader(value_.at(key), path);
}

std::vector<JsonReader> JsonReader::items(std::size_t fewest) const {
  if (!value_.is_array()) refuse("a list");
  if (value_.size() < fewest) refuse(fmt::format("a list of at least {}", fewest));
  std::vector<JsonReader> all;
  for (const nlohmann::json& item : value_) {
    all.emplace_back(item, fmt::format("{}[{}]", path_, all.size()));
  }
  return all;
}

std::string JsonReader::text() const {
  const auto is_control = [](unsigned char c) { return c < ' '; };
  if (!is_text() || std::ranges::any_of(value_.get<std::string>(), is_control)) {
    refuse("a line of text");
  }
  return value_.get<std::string>();
}

double JsonReader::number(double lowest, double highest) const {
  if (!value_.is_number() || value_.get<double>() < lowest || value_.get<double>() > highest) {
    refuse(fmt::format("a number from {:g} to {:g}", lowest, highest));
  }
  return value_.get<double>();
}

int JsonReader::count(int lowest, int highest) const {
  const auto whole = value_.is_number() ? whole_number(value_.get<double>()) : std::nullopt;
  if (!whole || *whole < lowest || *whole > highest) {
    refuse(fmt::format("a whole number from {} to {}", lowest, highest));
  }
  return static_cast<int>(*whole);
}

void JsonReader::allow_only(std::initializer_list<std::string_view> keys) const {
  if (!value_.is_object()) refuse("an object");
  for (const auto& item : value_.items()) {
    if (std::ranges::count(keys, item.key()) > 0) continue;
    throw std::invalid_argument(fmt::format("{:.80} is an unknown key; expected {}",
                                            nlohmann::json(item.key()).dump(),
                                            fmt::join(keys.begin(), keys.end(), ", ")));
  }
}

void JsonReader::require_version(int version) const {
  if (!has("format_version")) return;
  if (const int found = (*this)["format_version"].count(0, 1 << 20); found != version) {
    throw std::invalid_argument(
        fmt::format("it has format version {}, and this Baton reads version {}", found, version));
  }
}

void JsonReader::refuse(std::string_view expected) const {
  throw std::invalid_argument(fmt::format("{} must be {}, not {:.80}",
                                          path_.empty() ? "it" : '"' + path_ + '"', expected,
                                          value_.dump()));
}

}  // namespace baton::parallel
