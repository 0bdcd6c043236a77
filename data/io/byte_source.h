#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace baton::data {

/// The most that a source reads or unpacks at once.
inline constexpr std::size_t kBlockBytes = std::size_t{64} << 10;

/// A stream of bytes, read in blocks of bounded size. `LineReader` stacks the ones below.
class ByteSource {
 public:
  enum class Status : std::uint8_t { kMore, kNotReady, kEnd };

  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  /// Appends the next block to `out` and returns `kMore`; the block may be empty. Without `wait`
  /// it returns `kNotReady` instead of blocking. It must not be called again after `kEnd`.
  /// A fault is an `InputError` that does not name the file.
  virtual Status read(std::string& out, bool wait) = 0;

  /// The path, if this is a regular file.
  virtual std::filesystem::path regular_file() const { return {}; }
};

/// Throws an `InputError` that names the file if it cannot be opened.
std::unique_ptr<ByteSource> open_file(const std::filesystem::path& path);

/// Leaves `descriptor` open.
std::unique_ptr<ByteSource> borrow_descriptor(int descriptor);

/// Unpacks gzip, xz, bzip2, zstd or a zip of one file, and passes anything else through. All but
/// gzip are unpacked in whole blocks, so a read may wait for the rest of a block that has begun.
std::unique_ptr<ByteSource> decompress(std::unique_ptr<ByteSource> source);

/// Drops a byte-order mark, and turns the encoding that it names into UTF-8. It does not validate
/// text that is UTF-8 already.
std::unique_ptr<ByteSource> decode_to_utf8(std::unique_ptr<ByteSource> source);

}  // namespace baton::data
