#include "src/base/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "data/io/line_reader.h"

namespace baton::store {
namespace {

using Json = nlohmann::ordered_json;

// Keys are looked up one by one, so their number needs a bound of its own.
constexpr std::ptrdiff_t kMaxJsonKeys = 16384;

Value to_value(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_number()) {
    const bool too_large = json.is_number_unsigned() &&
                           json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max();
    if (json.is_number_float() || too_large) return json.get<double>();
    return json.get<std::int64_t>();
  }
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (json.is_array() && std::all_of(json.begin(), json.end(), is_string)) {
    return json.get<std::vector<std::string>>();
  }
  return NestedJson{json.dump()};
}

struct ToJson {
  Json operator()(std::monostate /*null*/) const { return nullptr; }
  Json operator()(const NestedJson& nested) const { return Json::parse(nested.text); }
  Json operator()(const auto& value) const { return value; }
};

void require_limits(std::string_view text, std::string_view name) {
  if (within_json_limits(text)) return;
  throw data::InputError(
      fmt::format("{}: JSON may have at most {} bytes, {} keys and {} levels of nesting", name,
                  kMaxJsonBytes, kMaxJsonKeys, kMaxJsonDepth));
}

}  // namespace

Record Record::parse(std::string_view text, std::string_view name) {
  require_limits(text, name);
  Json json;
  try {
    json = Json::parse(text);
  } catch (const Json::exception& failure) {
    const std::string_view what = failure.what();  // "[json.exception.ID] explanation"
    throw data::InputError(
        fmt::format("{} is not valid JSON: {:.200}", name, what.substr(what.find(' ') + 1)));
  }
  if (!json.is_object()) throw data::InputError(fmt::format("{} is not a JSON object", name));
  Record record;
  for (const auto& item : json.items()) {
    record.entries_.emplace_back(item.key(), to_value(item.value()));
  }
  return record;
}

Record Record::read(const std::filesystem::path& path) {
  return parse(data::read_text(path, kMaxJsonBytes), path.string());
}

void Record::set(std::string key, Value value) {
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  if (found != entries_.end()) {
    found->second = std::move(value);
  } else {
    entries_.emplace_back(std::move(key), std::move(value));
  }
}

std::string Record::dump(int indent) const {
  Json json = Json::object();
  for (const Entry& entry : entries_) json[entry.first] = std::visit(ToJson{}, entry.second);
  // A path need not be valid UTF-8.
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

bool within_json_limits(std::string_view text) {
  if (text.size() > kMaxJsonBytes) return false;
  int depth = 0;
  std::ptrdiff_t keys = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (c == '\\') ++i;
    } else if (c == '{' || c == '[') {
      if (++depth > kMaxJsonDepth) return false;
    } else if (c == '}' || c == ']') {
      --depth;
    } else if (c == ':' && ++keys > kMaxJsonKeys) {
      return false;
    }
  }
  return true;
}

std::string read_json_text(const std::filesystem::path& path) {
  std::string text = data::read_text(path, kMaxJsonBytes);
  require_limits(text, path.string());
  return text;
}

}  // namespace baton::store
