#include "data/io/byte_source.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "data/base/input_error.h"

namespace baton::data {
namespace {

std::string last_system_error() {
  return std::generic_category().message(errno);
}

class DescriptorSource final : public ByteSource {
 public:
  /// It owns the descriptor if that was opened from `path`.
  DescriptorSource(int descriptor, std::filesystem::path path)
      : descriptor_(descriptor), path_(std::move(path)) {}
  ~DescriptorSource() override {
    // Nothing was written, so a failure to close loses nothing.
    if (!path_.empty()) ::close(descriptor_);
  }

  Status read(std::string& out, bool wait) override {
    if (!readable(wait)) return Status::kNotReady;
    const ssize_t count = ::read(descriptor_, block_.data(), block_.size());
    if (count == 0) return Status::kEnd;
    if (count > 0) {
      out.append(block_.data(), static_cast<std::size_t>(count));
    } else if (errno != EINTR && errno != EAGAIN) {
      throw InputError("cannot read: " + last_system_error());
    }
    return Status::kMore;
  }

  std::filesystem::path regular_file() const override {
    std::error_code unknown;
    return std::filesystem::is_regular_file(path_, unknown) ? path_ : "";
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
  std::filesystem::path path_;
  std::array<char, kBlockBytes> block_{};
};

class Decoder final : public ByteSource {
 public:
  explicit Decoder(std::unique_ptr<ByteSource> inner) : inner_(std::move(inner)) {}

  Status read(std::string& out, bool wait) override {
    if (!fault_.empty()) throw InputError(fault_);
    if (ended_) return Status::kEnd;
    const Status status = inner_->read(pending_, wait);
    if (status == Status::kNotReady) return status;
    ended_ = status == Status::kEnd;
    if (!started_) {
      // No mark holds an LF, so a short first line is never held back.
      constexpr std::size_t kLongestMark = 4;
      started_ =
          ended_ || pending_.size() >= kLongestMark || pending_.find('\n') != std::string::npos;
      if (!started_) return Status::kMore;
      read_mark();
    }
    if (from_) {
      convert(out);
    } else {
      out += pending_;
    }
    pending_.clear();
    return Status::kMore;
  }

 private:
  void read_mark() {
    UErrorCode status = U_ZERO_ERROR;
    std::int32_t length = 0;
    const char* name = ucnv_detectUnicodeSignature(
        pending_.data(), static_cast<std::int32_t>(pending_.size()), &length, &status);
    encoding_ = name != nullptr ? name : "";
    // The marks of UTF-7 and its like can be the start of ordinary text.
    if (!encoding_.starts_with("UTF-") || encoding_ == "UTF-7") return;
    pending_.erase(0, static_cast<std::size_t>(length));
    if (encoding_ == "UTF-8") return;
    from_.reset(ucnv_open(name, &status));
    ucnv_setToUCallBack(from_.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
    if (U_FAILURE(status) != 0) throw InputError(std::string("ICU: ") + u_errorName(status));
  }

  // The text before a fault is given first, so that the fault is reported with its line.
  void convert(std::string& out) {
    std::u16string units(pending_.size() + 4, u'\0');
    char16_t* target = units.data();
    const char* source = pending_.data();
    UErrorCode status = U_ZERO_ERROR;
    ucnv_toUnicode(from_.get(), &target, target + units.size(), &source, source + pending_.size(),
                   nullptr, static_cast<UBool>(ended_), &status);
    icu::UnicodeString(units.data(), static_cast<std::int32_t>(target - units.data()))
        .toUTF8String(out);
    if (U_SUCCESS(status) != 0) return;
    fault_ = fmt::format("not valid {}: {}", encoding_,
                         status == U_TRUNCATED_CHAR_FOUND
                             ? "the text ends in the middle of a character"
                             : "a lone surrogate, or another code that is no character");
  }

  std::unique_ptr<ByteSource> inner_;
  std::string pending_;
  std::string encoding_;
  std::string fault_;
  bool started_ = false;
  bool ended_ = false;
  std::unique_ptr<UConverter, void (*)(UConverter*)> from_{nullptr, ucnv_close};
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
  return std::make_unique<DescriptorSource>(descriptor, path);
}

std::unique_ptr<ByteSource> borrow_descriptor(int descriptor) {
  // poll() would ignore a negative descriptor, and wait for ever.
  if (descriptor < 0) throw std::invalid_argument("cannot read from a negative descriptor");
  return std::make_unique<DescriptorSource>(descriptor, "");
}

std::unique_ptr<ByteSource> decode_to_utf8(std::unique_ptr<ByteSource> source) {
  return std::make_unique<Decoder>(std::move(source));
}

}  // namespace baton::data
