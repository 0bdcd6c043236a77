#include "data/io/byte_source.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <initializer_list>
#include <new>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "data/base/input_error.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{64} << 10;

std::string last_system_error() {
  return std::generic_category().message(errno);
}

class DescriptorSource final : public ByteSource {
 public:
  DescriptorSource(int descriptor, bool owned) : descriptor_(descriptor), owned_(owned) {}
  ~DescriptorSource() override {
    // Nothing was written, so a failure to close loses nothing.
    if (owned_) ::close(descriptor_);
  }
  DescriptorSource(const DescriptorSource&) = delete;
  DescriptorSource& operator=(const DescriptorSource&) = delete;

  Status read(std::string& out, bool wait) override {
    if (!readable(wait)) return Status::kNotReady;
    const ssize_t count = ::read(descriptor_, piece_.data(), piece_.size());
    if (count == 0) return Status::kEnd;
    if (count > 0) {
      out.append(piece_.data(), static_cast<std::size_t>(count));
    } else if (errno != EINTR && errno != EAGAIN) {
      throw InputError("cannot read: " + last_system_error());
    }
    return Status::kMore;
  }

 private:
  // Waiting here and not in read() also serves a descriptor that was left non-blocking.
  bool readable(bool wait) const {
    pollfd request{descriptor_, POLLIN, 0};
    while (true) {
      const int count = ::poll(&request, 1, wait ? -1 : 0);
      if (count >= 0) return count > 0;
      if (errno != EINTR) throw InputError("cannot read: " + last_system_error());
    }
  }

  int descriptor_;
  bool owned_;
  std::array<char, kPieceBytes> piece_{};
};

/// A source that looks for a mark at the start of another source, and converts what follows it.
class MarkedSource : public ByteSource {
 public:
  Status read(std::string& out, bool wait) final {
    if (!decided_) return look_for_mark(wait);
    if (convert(out)) return Status::kMore;
    if (!ended_) return fill(wait);
    finish();
    return Status::kEnd;
  }

 protected:
  MarkedSource(std::unique_ptr<ByteSource> inner, std::initializer_list<std::string_view> marks)
      : inner_(std::move(inner)), marks_(marks) {}

  /// Called once, with the mark that `pending_` starts with, if there is one.
  virtual void begin(std::string_view mark) = 0;
  /// Moves what it can from `pending_` to `out`. Returns false if it needs more input first.
  virtual bool convert(std::string& out) = 0;
  /// Throws if the input ended where it may not.
  virtual void finish() const = 0;

  bool pass_through(std::string& out) {
    if (pending_.empty()) return false;
    out += pending_;
    pending_.clear();
    return true;
  }

  std::string pending_;

 private:
  Status fill(bool wait) {
    const Status status = inner_->read(pending_, wait);
    ended_ = status == Status::kEnd;
    return ended_ ? Status::kMore : status;
  }

  // It reads on only while the bytes could still become a mark. No mark holds an LF, so a short
  // first line is never held back.
  Status look_for_mark(bool wait) {
    for (const std::string_view mark : marks_) {
      if (pending_.starts_with(mark)) {
        begin(mark);
        break;
      }
      if (!ended_ && mark.starts_with(pending_)) return fill(wait);
    }
    decided_ = true;
    return Status::kMore;
  }

  std::unique_ptr<ByteSource> inner_;
  std::vector<std::string_view> marks_;
  bool decided_ = false;
  bool ended_ = false;
};

class GzipSource final : public MarkedSource {
 public:
  explicit GzipSource(std::unique_ptr<ByteSource> inner)
      : MarkedSource(std::move(inner), {"\x1F\x8B"}) {}
  ~GzipSource() override {
    if (compressed_) inflateEnd(&stream_);
  }
  GzipSource(const GzipSource&) = delete;
  GzipSource& operator=(const GzipSource&) = delete;

 private:
  void begin(std::string_view /*mark*/) override {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
    compressed_ = true;
  }

  bool convert(std::string& out) override {
    if (!compressed_) return pass_through(out);
    if (!in_member_ && !begin_member()) return false;
    stream_.next_in = reinterpret_cast<Bytef*>(pending_.data());
    stream_.avail_in = static_cast<uInt>(pending_.size());
    stream_.next_out = reinterpret_cast<Bytef*>(piece_.data());
    stream_.avail_out = static_cast<uInt>(piece_.size());
    const int status = inflate(&stream_, Z_SYNC_FLUSH);
    if (status == Z_BUF_ERROR) return false;
    if (status != Z_OK && status != Z_STREAM_END) fail(status);
    out.append(piece_.data(), piece_.size() - stream_.avail_out);
    pending_.erase(0, pending_.size() - stream_.avail_in);
    in_member_ = status == Z_OK;
    return true;
  }

  // A gzip file may be several joined end to end, and may be padded with zeros.
  bool begin_member() {
    pending_.erase(0, pending_.find_first_not_of('\0'));
    if (pending_.empty()) return false;
    if (const int status = inflateReset(&stream_); status != Z_OK) fail(status);
    in_member_ = true;
    return true;
  }

  void finish() const override {
    if (in_member_) throw InputError("the gzip data ends early; the file is probably incomplete");
  }

  [[noreturn]] void fail(int status) const {
    throw InputError(fmt::format("the gzip data is damaged here or further on ({})",
                                 stream_.msg != nullptr ? stream_.msg : zError(status)));
  }

  z_stream stream_{};
  bool compressed_ = false;
  bool in_member_ = false;
  std::array<char, kPieceBytes> piece_{};
};

class Utf8Source final : public MarkedSource {
 public:
  explicit Utf8Source(std::unique_ptr<ByteSource> inner)
      : MarkedSource(std::move(inner), {kByteOrderMark, kLittleEndian, kBigEndian}) {}

 private:
  static constexpr std::string_view kLittleEndian = "\xFF\xFE";
  static constexpr std::string_view kBigEndian = "\xFE\xFF";

  static bool is_high_surrogate(char32_t unit) { return (unit & 0xFC00) == 0xD800; }
  static bool is_low_surrogate(char32_t unit) { return (unit & 0xFC00) == 0xDC00; }

  void begin(std::string_view mark) override {
    pending_.erase(0, mark.size());
    utf16_ = mark != kByteOrderMark;
    high_byte_ = mark == kLittleEndian ? 1 : 0;
  }

  bool convert(std::string& out) override {
    if (!utf16_) return pass_through(out);
    const std::size_t whole = pending_.size() - pending_.size() % 2;
    for (std::size_t at = 0; at < whole; at += 2) {
      const auto high = static_cast<unsigned char>(pending_[at + high_byte_]);
      const auto low = static_cast<unsigned char>(pending_[at + 1 - high_byte_]);
      add_unit(static_cast<char32_t>(high << 8 | low), out);
    }
    pending_.erase(0, whole);
    return whole > 0;
  }

  void add_unit(char32_t unit, std::string& out) {
    const char32_t first = std::exchange(high_surrogate_, 0);
    if ((first != 0) != is_low_surrogate(unit)) {
      throw InputError("not valid UTF-16: half of a surrogate pair stands alone");
    }
    if (first != 0) {
      append_utf8(out, 0x10000 + ((first & 0x3FF) << 10 | (unit & 0x3FF)));
    } else if (is_high_surrogate(unit)) {
      high_surrogate_ = unit;
    } else {
      append_utf8(out, unit);
    }
  }

  void finish() const override {
    if (!pending_.empty() || high_surrogate_ != 0) {
      throw InputError("not valid UTF-16: the text ends in the middle of a character");
    }
  }

  bool utf16_ = false;
  std::size_t high_byte_ = 0;  ///< Which byte of a 16-bit unit is the high one.
  char32_t high_surrogate_ = 0;
};

}  // namespace

std::unique_ptr<ByteSource> open_file(const std::filesystem::path& path) {
  std::error_code ignored;  // open() names any fault better.
  if (std::filesystem::is_directory(path, ignored)) {
    throw InputError(fmt::format("{}: is a folder, not a file", path.string()));
  }
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    const std::string cause = last_system_error();
    throw InputError(fmt::format("{}: cannot open: {}", path.string(), cause));
  }
  return std::make_unique<DescriptorSource>(descriptor, true);
}

std::unique_ptr<ByteSource> borrow_descriptor(int descriptor) {
  // poll() would ignore a negative descriptor, and wait for ever.
  if (descriptor < 0) throw std::invalid_argument("cannot read from a negative descriptor");
  return std::make_unique<DescriptorSource>(descriptor, false);
}

std::unique_ptr<ByteSource> decompress(std::unique_ptr<ByteSource> source) {
  return std::make_unique<GzipSource>(std::move(source));
}

std::unique_ptr<ByteSource> decode_to_utf8(std::unique_ptr<ByteSource> source) {
  return std::make_unique<Utf8Source>(std::move(source));
}

}  // namespace baton::data
