// The messages are those of TensorFlow's tensor_bundle.proto and tensor_shape.proto.

#include "src/convert/tensor_bundle.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <boost/crc.hpp>
#include <cstring>
#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <utility>

#include "data/base/input_error.h"
#include "src/base/file.h"
#include "src/store/checkpoint.h"

namespace baton::convert {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_reader;
using protozero::pbf_wire_type;

/// Of TensorFlow's DataType.
constexpr std::int32_t kFloat = 1;
constexpr std::int32_t kInt32 = 3;
constexpr std::int32_t kInt64 = 9;

constexpr std::uint64_t kMaxIndexBytes = std::uint64_t{64} << 20;
constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

constexpr std::uint32_t number_field(std::uint32_t tag) {
  return protozero::tag_and_type(tag, pbf_wire_type::varint);
}

constexpr std::uint32_t message_field(std::uint32_t tag) {
  return protozero::tag_and_type(tag, pbf_wire_type::length_delimited);
}

/// An absent field is zero.
std::int64_t number_in(pbf_reader message, std::uint32_t tag) {
  return message.next(tag, pbf_wire_type::varint) ? message.get_int64() : 0;
}

Shape parse_shape(pbf_reader message) {
  Shape shape;
  while (message.next(2, pbf_wire_type::length_delimited)) {
    shape.push_back(number_in(message.get_message(), 1));
  }
  return shape;
}

/// Negative if the shape is impossible.
std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > kMaxElements / std::max<std::int64_t>(count, 1)) return -1;
    count *= extent;
  }
  return count;
}

/// The key of a slice goes on with its extents, in a code that sorts as the numbers do.
std::string start_of_slice_keys(const std::string& name) {
  return '\0' + name + std::string("\0\1", 2);
}

}  // namespace

struct TensorBundle::Entry {
  std::int32_t type = 0;
  Shape shape;
  std::int32_t shard = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint32_t checksum = 0;
  bool sliced = false;
};

TensorBundle::TensorBundle(fs::path prefix) : prefix_(std::move(prefix)) {
  const fs::path path = fs::path(prefix_).concat(".index");
  store::File file(path, O_RDONLY);
  if (file.size() > kMaxIndexBytes) throw store::DamagedCheckpoint(path, "it is too large");
  std::string bytes(file.size(), '\0');
  if (!file.read(bytes.data(), bytes.size())) throw store::DamagedCheckpoint(path, "it has shrunk");
  try {
    index_ = parse_table(bytes);
  } catch (const data::InputError& fault) {
    throw store::DamagedCheckpoint(path, fault.what());
  }
  read_header();
}

void TensorBundle::fail(std::string_view problem) const {
  throw store::DamagedCheckpoint(prefix_, problem);
}

void TensorBundle::read_header() {
  const auto header = index_.find("");
  if (header == index_.end()) fail("its index has no header");
  try {
    shards_ = static_cast<std::int32_t>(number_in(pbf_reader(header->second), 1));
    if (number_in(pbf_reader(header->second), 2) == 0) return;
  } catch (const protozero::exception&) {
    fail("the header of its index cannot be read");
  }
  throw data::InputError(fmt::format(
      "{} was written on a big-endian machine, which Baton does not support", prefix_.string()));
}

std::vector<std::string> TensorBundle::names() const {
  std::vector<std::string> names;
  for (const auto& [key, message] : index_) {
    if (!key.empty() && key.front() != '\0') names.push_back(key);
  }
  return names;
}

TensorBundle::Entry TensorBundle::parse_entry(std::string_view name,
                                              std::string_view message) const {
  Entry entry;
  try {
    for (pbf_reader fields(message.data(), message.size()); fields.next();) {
      switch (fields.tag_and_type()) {
        case number_field(1):
          entry.type = fields.get_enum();
          break;
        case message_field(2):
          entry.shape = parse_shape(fields.get_message());
          break;
        case number_field(3):
          entry.shard = fields.get_int32();
          break;
        case number_field(4):
          entry.offset = fields.get_uint64();
          break;
        case number_field(5):
          entry.size = fields.get_uint64();
          break;
        case protozero::tag_and_type(6, pbf_wire_type::fixed32):
          entry.checksum = fields.get_fixed32();
          break;
        default:
          entry.sliced = entry.sliced || fields.tag_and_type() == message_field(7);
          fields.skip();
      }
    }
  } catch (const protozero::exception&) {
    fail(fmt::format("the entry of {} cannot be read", name));
  }
  if (element_count(entry.shape) < 0) fail(fmt::format("{} has an impossible shape", name));
  return entry;
}

Shape TensorBundle::shape(const std::string& name) const {
  return parse_entry(name, index_.at(name)).shape;
}

std::vector<TensorBundle::Entry> TensorBundle::parts_of(const std::string& name) const {
  const Entry whole = parse_entry(name, index_.at(name));
  if (!whole.sliced) return {whole};
  const std::string start = start_of_slice_keys(name);
  std::vector<Entry> slices;
  std::int64_t rows = 0;
  for (auto at = index_.lower_bound(start); at != index_.end() && at->first.starts_with(start);
       ++at) {
    const Shape& shape = slices.emplace_back(parse_entry(name, at->second)).shape;
    if (shape.empty() || shape.size() != whole.shape.size() ||
        !std::equal(shape.begin() + 1, shape.end(), whole.shape.begin() + 1)) {
      fail(fmt::format("a slice of {} does not consist of whole rows", name));
    }
    rows += shape.front();
  }
  if (slices.empty() || rows != whole.shape.front()) {
    fail(fmt::format("the slices of {} do not add up to it", name));
  }
  return slices;
}

std::string TensorBundle::read_bytes(std::string_view name, const Entry& entry,
                                     std::size_t element) const {
  if (entry.size != element_count(entry.shape) * element) {
    fail(fmt::format("the size of {} does not match its shape", name));
  }
  const fs::path path =
      fs::path(prefix_).concat(fmt::format(".data-{:05}-of-{:05}", entry.shard, shards_));
  if (!fs::is_regular_file(path)) fail(fmt::format("{} is missing", path.filename().string()));
  const std::uint64_t size = store::File(path, O_RDONLY).size();
  if (entry.offset > size || entry.size > size - entry.offset) {
    fail(fmt::format("{} is truncated", path.filename().string()));
  }
  std::string bytes(entry.size, '\0');
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(entry.offset));
  if (!file.read(bytes.data(), std::ssize(bytes))) {
    throw data::InputError(fmt::format("cannot read {}", path.string()));
  }
  if (masked_crc32c(bytes) != entry.checksum) {
    fail(fmt::format("the checksum of {} does not match", name));
  }
  return bytes;
}

std::vector<float> TensorBundle::read_floats(const std::string& name) const {
  std::vector<float> values;
  for (const Entry& part : parts_of(name)) {
    if (part.type != kFloat) {
      throw data::InputError(fmt::format("{} in {} is not float32", name, prefix_.string()));
    }
    const std::string bytes = read_bytes(name, part, sizeof(float));
    const std::size_t done = values.size();
    values.resize(done + bytes.size() / sizeof(float));
    std::ranges::copy(bytes, reinterpret_cast<char*>(values.data() + done));
  }
  return values;
}

std::optional<std::int64_t> TensorBundle::read_integer(const std::string& name) const {
  const Entry entry = parse_entry(name, index_.at(name));
  const auto read = [&](auto number) -> std::int64_t {
    std::memcpy(&number, read_bytes(name, entry, sizeof number).data(), sizeof number);
    return number;
  };
  if (!entry.shape.empty()) return std::nullopt;
  if (entry.type == kInt32) return read(std::int32_t{});
  if (entry.type == kInt64) return read(std::int64_t{});
  return std::nullopt;
}

std::uint32_t masked_crc32c(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xA282EAD8U;
}

}  // namespace baton::convert
