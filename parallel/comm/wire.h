#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace baton::parallel {

/// Joins byte strings, each after its length, for another rank of the same job.
inline std::string pack(const std::vector<std::string>& fields) {
  std::string bytes;
  for (const std::string& field : fields) {
    const std::uint64_t size = field.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
  }
  return bytes;
}

/// The reverse of `pack`. Throws std::out_of_range on other bytes.
inline std::vector<std::string> unpack(std::string_view bytes) {
  std::vector<std::string> fields;
  while (!bytes.empty()) {
    std::uint64_t size = 0;
    const std::string_view rest = bytes.substr(sizeof size);
    std::memcpy(&size, bytes.data(), sizeof size);
    fields.emplace_back(rest.substr(0, size));
    bytes = rest.substr(size);
  }
  return fields;
}

}  // namespace baton::parallel
