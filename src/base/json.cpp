#include "src/base/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "data/io/line_reader.h"

namespace baton::store {
namespace {

using Json = nlohmann::ordered_json;

Value to_value(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_number()) {
    const auto whole = json.is_number_float() ? std::nullopt : parallel::whole_number(json);
    return whole ? Value(*whole) : Value(json.get<double>());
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

}  // namespace

Record Record::from(const Json& object) {
  Record record;
  for (const auto& item : object.items()) {
    record.entries_.emplace_back(item.key(), to_value(item.value()));
  }
  return record;
}

Record Record::parse(std::string_view text, std::string_view name) {
  try {
    if (const Json json = parallel::parse_json(text, name); json.is_object()) return from(json);
  } catch (const std::invalid_argument& failure) {
    throw data::InputError(failure.what());
  }
  throw data::InputError(fmt::format("{} is not a JSON object", name));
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

std::optional<double> Record::number(std::string_view key) const {
  if (const auto* whole = find<std::int64_t>(key)) return static_cast<double>(*whole);
  if (const auto* real = find<double>(key)) return *real;
  return std::nullopt;
}

std::optional<std::int64_t> Record::count(std::string_view key) const {
  if (const auto* whole = find<std::int64_t>(key)) return *whole;
  if (const auto* real = find<double>(key)) return parallel::whole_number(*real);
  return std::nullopt;
}

std::string Record::text(std::string_view key) const {
  const auto* found = find<std::string>(key);
  return found != nullptr ? *found : "";
}

std::vector<Record> Record::records(std::string_view key) const {
  std::vector<Record> items;
  const auto* nested = find<NestedJson>(key);
  if (nested == nullptr) return items;
  for (const Json& item : Json::parse(nested->text)) {
    if (item.is_object()) items.push_back(from(item));
  }
  return items;
}

std::string Record::dump(int indent) const {
  Json json = Json::object();
  for (const Entry& entry : entries_) json[entry.first] = std::visit(ToJson{}, entry.second);
  // A path need not be valid UTF-8.
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

NestedJson list_of(std::span<const Record> records) {
  std::string items;
  for (const Record& record : records) items += (items.empty() ? "" : ",") + record.line();
  return {"[" + items + "]"};
}

std::string read_json_text(const std::filesystem::path& path) {
  std::string text = data::read_text(path, kMaxJsonBytes);
  if (within_json_limits(text)) return text;
  throw data::InputError(fmt::format("{}: {}", path.string(), parallel::json_limits()));
}

}  // namespace baton::store
