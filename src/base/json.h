#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "parallel/json/parse.h"

namespace baton::store {

using parallel::kMaxJsonBytes;
using parallel::kMaxJsonDepth;
using parallel::within_json_limits;

/// An object, or a list of other things than strings, as JSON text.
struct NestedJson {
  std::string text;

  bool operator==(const NestedJson&) const = default;
};

/// std::monostate is null.
using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string,
                           std::vector<std::string>, NestedJson>;

/// A JSON object that keeps its keys in order.
class Record {
 public:
  using Entry = std::pair<std::string, Value>;

  Record() = default;
  Record(std::initializer_list<Entry> entries) : entries_(entries) {}

  /// Throws data::InputError, which calls the text `name`, unless it is an object.
  static Record parse(std::string_view text, std::string_view name);
  static Record read(const std::filesystem::path& path);

  void set(std::string key, Value value);
  /// Null if the key is absent, or its value has another type.
  template <typename T>
  const T* find(std::string_view key) const {
    for (const Entry& entry : entries_) {
      if (entry.first == key) return std::get_if<T>(&entry.second);
    }
    return nullptr;
  }
  /// These give nothing if the key is absent or has another kind of value. 28 and 28.0 are alike.
  std::optional<double> number(std::string_view key) const;
  std::optional<std::int64_t> count(std::string_view key) const;
  std::string text(std::string_view key) const;
  /// The objects in a list.
  std::vector<Record> records(std::string_view key) const;
  const std::vector<Entry>& entries() const { return entries_; }

  /// Both end with a newline. Numbers keep every digit, and those that are not finite become null.
  std::string line() const { return dump(-1); }
  std::string pretty() const { return dump(2); }

 private:
  static Record from(const nlohmann::ordered_json& object);
  std::string dump(int indent) const;

  std::vector<Entry> entries_;
};

NestedJson list_of(std::span<const Record> records);

/// The text of a JSON file. Throws data::InputError if it is beyond the limits.
std::string read_json_text(const std::filesystem::path& path);

}  // namespace baton::store
