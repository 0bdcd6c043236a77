// Unpacks compressed input. data/io/byte_source.h declares it.

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

#include "data/base/input_error.h"
#include "data/io/byte_source.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

using Archive = std::unique_ptr<archive, decltype(&archive_read_free)>;

Archive new_archive() {
  Archive reader(archive_read_new(), archive_read_free);
  if (!reader) throw std::bad_alloc();
  for (const auto support : {archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                             archive_read_support_filter_zstd, archive_read_support_format_zip,
                             archive_read_support_format_raw, archive_read_support_format_empty}) {
    support(reader.get());
  }
  return reader;
}

[[noreturn]] void fail_damaged(const char* cause) {
  throw InputError(
      fmt::format("the compressed data is damaged or incomplete here or further on ({})",
                  cause != nullptr ? cause : "no cause is known"));
}

/// Moves to the next file and gives its name. Folders and the attributes that macOS adds are none.
std::optional<std::string> next_file(archive* reader) {
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(reader, &entry);
    if (status == ARCHIVE_EOF) return std::nullopt;
    if (status < ARCHIVE_WARN) fail_damaged(archive_error_string(reader));
    const char* path = archive_entry_pathname(entry);
    std::string name = path != nullptr ? path : "";
    if (archive_entry_filetype(entry) != AE_IFDIR && !name.starts_with("__MACOSX/")) return name;
  }
}

void require_no_other_file(archive* reader) {
  if (const auto other = next_file(reader)) {
    throw InputError(fmt::format(
        "is a zip of several files, among them {}; unpack it, or save a workbook as CSV in UTF-8",
        quote(*other)));
  }
}

class Decompressor final : public ByteSource {
 public:
  explicit Decompressor(std::unique_ptr<ByteSource> inner) : inner_(std::move(inner)) {}
  ~Decompressor() override { inflateEnd(&gzip_); }

  Status read(std::string& out, bool wait) override {
    if (stage_ == Stage::kStart) return start(wait);
    if (stage_ == Stage::kGzip) return read_gzip(out, wait);
    if (stage_ == Stage::kArchive) return read_archive(out, wait);
    if (pending_.empty()) return ended_ ? Status::kEnd : inner_->read(out, wait);
    out += std::exchange(pending_, {});
    return Status::kMore;
  }

 private:
  enum class Stage : std::uint8_t { kStart, kPlain, kGzip, kArchive };

  Status fill(bool wait) {
    const Status status = ended_ ? Status::kEnd : inner_->read(pending_, wait);
    ended_ = status == Status::kEnd;
    return ended_ ? Status::kMore : status;
  }

  // libarchive is shown only what has arrived by the first LF. It would wait for more, and so hold
  // back a short first line on a pipe.
  Status start(bool wait) {
    constexpr std::size_t kEnough = 1024;
    const bool gzip = pending_.starts_with("\x1F\x8B");
    if (!gzip && !ended_ && pending_.size() < kEnough && pending_.find('\n') == std::string::npos) {
      return fill(wait);
    }
    if (gzip) {
      constexpr int kGzipWrapper = 16;
      if (inflateInit2(&gzip_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
      stage_ = Stage::kGzip;
    } else {
      open_archive();
    }
    return Status::kMore;
  }

  void open_archive() {
    archive* reader = archive_.get();
    const int status = archive_read_open(reader, this, nullptr, supply, nullptr);
    // libarchive would also take text that starts with "PK00" for a zip.
    const bool zip = pending_.starts_with("PK\3\4");
    if (archive_filter_count(reader) <= 1 && stage_ == Stage::kStart && !zip) {
      stage_ = Stage::kPlain;
      return;
    }
    stage_ = Stage::kArchive;
    if (status < ARCHIVE_WARN) fail_damaged(archive_error_string(reader));
    has_file_ = next_file(reader).has_value();
    // Otherwise the first of several files would be blamed for not being a corpus.
    if (const auto path = inner_->regular_file(); zip && !path.empty()) {
      const Archive list = new_archive();
      if (archive_read_open_filename(list.get(), path.c_str(), kBlockBytes) == ARCHIVE_OK &&
          next_file(list.get())) {
        require_no_other_file(list.get());
      }
    }
  }

  static la_ssize_t supply(archive* reader, void* data, const void** block) noexcept {
    auto& self = *static_cast<Decompressor*>(data);
    if (archive_filter_count(reader) > 1) self.stage_ = Stage::kArchive;
    if (std::exchange(self.supplied_, true)) {
      if (self.stage_ == Stage::kStart) return 0;
      try {
        self.pending_.clear();
        while (self.pending_.empty() && !self.ended_) self.fill(true);
      } catch (const std::exception& fault) {
        archive_set_error(reader, -1, "%s", fault.what());
        return ARCHIVE_FATAL;
      }
    }
    *block = self.pending_.data();
    return std::ssize(self.pending_);
  }

  Status read_archive(std::string& out, bool wait) {
    if (!has_file_) return Status::kEnd;
    if (!wait && inner_->regular_file().empty()) return Status::kNotReady;
    const la_ssize_t count = archive_read_data(archive_.get(), block_.data(), block_.size());
    if (count < 0) fail_damaged(archive_error_string(archive_.get()));
    out.append(block_.data(), static_cast<std::size_t>(count));
    if (count > 0) return Status::kMore;
    require_no_other_file(archive_.get());
    return Status::kEnd;
  }

  // libarchive does not check gzip's checksum, so a damaged file would be read as other text.
  Status read_gzip(std::string& out, bool wait) {
    // A gzip file may be several joined end to end, and may be padded with zeros.
    if (!in_member_) pending_.erase(0, pending_.find_first_not_of('\0'));
    if (!in_member_ && pending_.empty()) return ended_ ? Status::kEnd : fill(wait);
    gzip_.next_in = reinterpret_cast<Bytef*>(pending_.data());
    gzip_.avail_in = static_cast<uInt>(pending_.size());
    gzip_.next_out = reinterpret_cast<Bytef*>(block_.data());
    gzip_.avail_out = static_cast<uInt>(block_.size());
    const int status = inflate(&gzip_, Z_SYNC_FLUSH);
    if (status == Z_BUF_ERROR && !ended_) return fill(wait);
    if (status == Z_BUF_ERROR) fail_damaged("it ends early");
    if (status != Z_OK && status != Z_STREAM_END) fail_damaged(gzip_.msg);
    out.append(block_.data(), block_.size() - gzip_.avail_out);
    pending_.erase(0, pending_.size() - gzip_.avail_in);
    in_member_ = status == Z_OK;
    if (!in_member_) inflateReset(&gzip_);
    return Status::kMore;
  }

  std::unique_ptr<ByteSource> inner_;
  std::string pending_;  ///< Read from `inner_`, and not yet used.
  bool ended_ = false;
  Stage stage_ = Stage::kStart;
  std::array<char, kBlockBytes> block_{};

  Archive archive_ = new_archive();
  bool supplied_ = false;  ///< libarchive has had the first block.
  bool has_file_ = false;

  z_stream gzip_{};
  bool in_member_ = false;
};

}  // namespace

std::unique_ptr<ByteSource> decompress(std::unique_ptr<ByteSource> source) {
  return std::make_unique<Decompressor>(std::move(source));
}

}  // namespace baton::data
