#include "src/convert/leveldb_table.h"

#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/table.h>

#include <cstdint>
#include <memory>
#include <protozero/varint.hpp>

#include "data/base/input_error.h"

namespace baton::convert {
namespace {

constexpr std::size_t kFooterBytes = 48;
constexpr std::string_view kMagic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";
/// A block's compression type and checksum.
constexpr std::size_t kTrailerBytes = 5;

class BytesInMemory final : public leveldb::RandomAccessFile {
 public:
  explicit BytesInMemory(std::string_view bytes) : bytes_(bytes) {}

  leveldb::Status Read(std::uint64_t offset, std::size_t count, leveldb::Slice* result,
                       char* /*scratch*/) const override {
    // Less than a trailer is asked for only if a block's size has overflowed.
    if (offset > bytes_.size() || count > bytes_.size() - offset || count < kTrailerBytes) {
      return leveldb::Status::Corruption("a block lies outside the file");
    }
    *result = leveldb::Slice(bytes_.data() + offset, count);
    return leveldb::Status::OK();
  }

 private:
  std::string_view bytes_;
};

/// The footer has no checksum, and LevelDB allocates whatever size it finds there.
void check_footer(std::string_view bytes) {
  if (bytes.size() < kFooterBytes || !bytes.ends_with(kMagic)) {
    throw data::InputError("it is truncated, or is no index of a TensorFlow checkpoint");
  }
  const char* end = bytes.data() + bytes.size();
  const char* next = end - kFooterBytes;
  constexpr int kOffsetsAndSizes = 4;
  try {
    for (int i = 0; i < kOffsetsAndSizes; ++i) {
      if (protozero::decode_varint(&next, end) <= bytes.size()) continue;
      throw data::InputError("its footer points outside the file");
    }
  } catch (const protozero::exception&) {
    throw data::InputError("its footer cannot be read");
  }
}

void require_ok(const leveldb::Status& status) {
  if (!status.ok()) throw data::InputError("LevelDB reports \"" + status.ToString() + '"');
}

}  // namespace

Table parse_table(std::string_view bytes) {
  check_footer(bytes);
  BytesInMemory file(bytes);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  require_ok(leveldb::Table::Open(options, &file, bytes.size(), &opened));
  const std::unique_ptr<leveldb::Table> table(opened);

  leveldb::ReadOptions reading;
  reading.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> entry(table->NewIterator(reading));
  Table entries;
  for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
    entries.emplace(entry->key().ToString(), entry->value().ToString());
  }
  require_ok(entry->status());
  return entries;
}

}  // namespace baton::convert
