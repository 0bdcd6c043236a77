#include "tests/support/tensorflow_files.h"

#include <fmt/format.h>
#include <leveldb/env.h>
#include <leveldb/table_builder.h>

#include <array>
#include <bit>
#include <fstream>
#include <memory>
#include <protozero/pbf_writer.hpp>
#include <stdexcept>
#include <string_view>

namespace baton::testing {
namespace {

using Shape = std::vector<std::int64_t>;

constexpr int kShards = 2;
constexpr int kFloat = 1;
constexpr int kInt32 = 3;

/// Bit by bit, and so independently of the reader.
std::uint32_t checksum_of(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 == 1 ? 0x82F63B78U : 0);
  }
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

std::string type_and_shape(int type, const Shape& shape) {
  std::string dimensions;
  for (const std::int64_t extent : shape) {
    std::string dimension;
    protozero::pbf_writer(dimension).add_int64(1, extent);
    protozero::pbf_writer(dimensions).add_message(2, dimension);
  }
  std::string message;
  protozero::pbf_writer(message).add_enum(1, type);
  protozero::pbf_writer(message).add_message(2, dimensions);
  return message;
}

/// TensorFlow's ordered code for the extents of a matrix's slice, which must be below 64.
std::string slice_key(const std::string& name, std::int64_t first, const Shape& shape) {
  std::string key = '\0' + name + std::string("\0\1\1\2", 4);
  for (const std::int64_t number : {first, shape.at(0), std::int64_t{0}, shape.at(1)}) {
    key += static_cast<char>(0x80 + number);
  }
  return key;
}

class Shards {
 public:
  /// Returns the entry.
  std::string add(int type, const Shape& shape, const void* data, std::size_t size) {
    const int shard = added_++ % kShards;
    const std::string_view bytes(static_cast<const char*>(data), size);
    std::string message = type_and_shape(type, shape);
    protozero::pbf_writer fields(message);
    fields.add_int32(3, shard);
    fields.add_uint64(4, contents_[shard].size());
    fields.add_uint64(5, size);
    fields.add_fixed32(6, checksum_of(bytes));
    contents_[shard] += bytes;
    return message;
  }

  void write(const std::filesystem::path& prefix) const {
    for (int shard = 0; shard < kShards; ++shard) {
      std::ofstream(fmt::format("{}.data-{:05}-of-{:05}", prefix.string(), shard, kShards))
          << contents_[shard];
    }
  }

 private:
  std::array<std::string, kShards> contents_;
  int added_ = 0;
};

void require_ok(const leveldb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

IndexEntries write_tensorflow_data(const std::filesystem::path& prefix,
                                   const TensorflowVariables& variables, std::int32_t step) {
  Shards shards;
  IndexEntries entries;
  protozero::pbf_writer(entries[""]).add_int32(1, kShards);
  entries["Variable"] = shards.add(kInt32, {}, &step, sizeof step);
  for (const auto& [name, variable] : variables) {
    const auto& [shape, values, slices] = variable;
    if (slices == 0) {
      entries[name] = shards.add(kFloat, shape, values.data(), values.size() * sizeof(float));
      continue;
    }
    entries[name] = type_and_shape(kFloat, shape);
    for (int slice = 0; slice < slices; ++slice) {
      const std::int64_t first = shape[0] * slice / slices;
      const Shape part{shape[0] * (slice + 1) / slices - first, shape[1]};
      entries[slice_key(name, first, part)] =
          shards.add(kFloat, part, &values[first * shape[1]], part[0] * part[1] * sizeof(float));
      std::string rows;
      protozero::pbf_writer(rows).add_int64(1, first);
      protozero::pbf_writer(rows).add_int64(2, part[0]);
      std::string extents;
      protozero::pbf_writer(extents).add_message(1, rows);
      protozero::pbf_writer(extents).add_message(1, std::string());
      protozero::pbf_writer(entries[name]).add_message(7, extents);
    }
  }
  shards.write(prefix);
  return entries;
}

void write_tensorflow_index(const std::filesystem::path& prefix, const IndexEntries& entries) {
  leveldb::WritableFile* opened = nullptr;
  require_ok(leveldb::Env::Default()->NewWritableFile(prefix.string() + ".index", &opened));
  const std::unique_ptr<leveldb::WritableFile> file(opened);
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;
  options.block_size = 256;  // So that there are several blocks.
  leveldb::TableBuilder table(options, file.get());
  for (const auto& [key, value] : entries) table.Add(key, value);
  require_ok(table.Finish());
  require_ok(file->Close());
}

}  // namespace baton::testing
