#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace baton::parallel {

/// A value in a JSON file that somebody else wrote. Whatever is not as expected is a
/// std::invalid_argument that says where.
class JsonReader {
 public:
  static nlohmann::json parse(std::string_view text);

  /// `value` must outlive the reader.
  explicit JsonReader(const nlohmann::json& value, std::string path = "");

  bool has(const char* key) const { return value_.is_object() && value_.contains(key); }
  bool is_text() const { return value_.is_string(); }
  JsonReader operator[](const char* key) const;
  /// Of a list that has at least `fewest`.
  std::vector<JsonReader> items(std::size_t fewest = 0) const;

  std::string text() const;
  double number(double lowest = 0, double highest = 1e18) const;
  int count(int lowest, int highest) const;

  void allow_only(std::initializer_list<std::string_view> keys) const;
  /// "format_version" may be absent.
  void require_version(int version) const;
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  const nlohmann::json& value_;
  std::string path_;
};

}  // namespace baton::parallel
