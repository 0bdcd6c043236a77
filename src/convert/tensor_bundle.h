#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/convert/leveldb_table.h"

namespace baton::convert {

using Shape = std::vector<std::int64_t>;

/// A TensorFlow checkpoint: PREFIX.index lists the variables, and PREFIX.data-* hold their bytes.
/// All that is read is verified against its checksum. A fault is a data::InputError.
class TensorBundle {
 public:
  explicit TensorBundle(std::filesystem::path prefix);

  const std::filesystem::path& prefix() const { return prefix_; }
  /// Of the variables, in sorted order.
  std::vector<std::string> names() const;
  bool contains(std::string_view name) const { return index_.contains(name); }

  /// These take one of `names`.
  Shape shape(const std::string& name) const;
  /// Row-major. A variable that was saved in slices of rows is put together.
  std::vector<float> read_floats(const std::string& name) const;
  /// Nothing unless the variable is one integer.
  std::optional<std::int64_t> read_integer(const std::string& name) const;

 private:
  struct Entry;

  [[noreturn]] void fail(std::string_view problem) const;
  void read_header();
  Entry parse_entry(std::string_view name, std::string_view message) const;
  /// The entry of a whole variable, or those of its slices in the order of their rows.
  std::vector<Entry> parts_of(const std::string& name) const;
  std::string read_bytes(std::string_view name, const Entry& entry, std::size_t element) const;

  std::filesystem::path prefix_;
  Table index_;
  std::int32_t shards_ = 0;
};

/// CRC-32C, masked as LevelDB and TensorFlow store it.
std::uint32_t masked_crc32c(std::string_view bytes);

}  // namespace baton::convert
