#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace baton::data {

/// A stream of bytes, read in pieces of bounded size. `LineReader` stacks the ones below.
class ByteSource {
 public:
  enum class Status : std::uint8_t { kMore, kNotReady, kEnd };

  virtual ~ByteSource() = default;

  /// Appends the next piece to `out` and returns `kMore`; the piece may be empty. Without `wait`
  /// it returns `kNotReady` instead of blocking. It must not be called again after `kEnd`.
  /// A fault is an `InputError` that does not name the file.
  virtual Status read(std::string& out, bool wait) = 0;
};

/// Throws an `InputError` that names the file if it cannot be opened.
std::unique_ptr<ByteSource> open_file(const std::filesystem::path& path);

/// Leaves `descriptor` open.
std::unique_ptr<ByteSource> borrow_descriptor(int descriptor);

/// Decompresses `source` if it is gzip, and passes anything else through.
std::unique_ptr<ByteSource> decompress(std::unique_ptr<ByteSource> source);

/// Drops a byte-order mark, and turns UTF-16 that has one into UTF-8. It does not validate UTF-8.
std::unique_ptr<ByteSource> decode_to_utf8(std::unique_ptr<ByteSource> source);

}  // namespace baton::data
