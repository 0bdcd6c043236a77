#include "data/io/line_reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "data/io/byte_source.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

/// The name of the archive format that a file with this start has, or nothing.
std::string_view archive_format(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kMarks = {
      {{"\xFD\x37zXZ", "xz"}, {"BZh", "bzip2"}, {"\x28\xB5\x2F\xFD", "zstd"}, {"PK\3\4", "zip"}}};
  for (const auto& [mark, format] : kMarks) {
    if (start.starts_with(mark)) return format;
  }
  return {};
}

std::string too_long() {
  return fmt::format(
      "is longer than the limit of {} MiB; the file must be text, with LF or CRLF after each line",
      kMaxLineBytes >> 20);
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& path)
    : name_(path.string()), source_(decode_to_utf8(decompress(open_file(path)))) {}

LineReader::LineReader(int descriptor, std::string name)
    : name_(std::move(name)), source_(decode_to_utf8(decompress(borrow_descriptor(descriptor)))) {}

LineReader LineReader::standard_input() {
  return {STDIN_FILENO, "standard input"};
}

LineReader::LineReader(LineReader&&) noexcept = default;
LineReader& LineReader::operator=(LineReader&&) noexcept = default;
LineReader::~LineReader() = default;

bool LineReader::next(std::string& line) {
  buffer_line(true);
  const bool has_lf = line_end_ < buffer_.size();
  if (!has_lf && !fault_.empty()) throw InputError(name_, line_number_ + 1, fault_);
  if (!has_lf && start_ == line_end_) return false;

  std::string_view text(buffer_.data() + start_, line_end_ - start_);
  line_end_ += has_lf ? 1 : 0;
  start_ = line_end_;
  ++line_number_;
  const bool only_returns = !has_lf && line_number_ == 1 && std::ranges::count(text, '\r') > 1;
  while (text.ends_with('\r')) text.remove_suffix(1);
  check(text);
  if (lines_matter_ && only_returns && text.find('\r') != kNone) {
    fail(
        "has carriage returns but no LF, so the whole input is one line; convert its line ends "
        "with tr '\\r' '\\n'");
  }
  line.assign(text);
  return true;
}

bool LineReader::ready() {
  return buffer_line(false);
}

void LineReader::fail(std::string_view problem) const {
  throw InputError(name_, line_number_, problem);
}

// Reads until `line_end_` is at an LF, or no more is to be read. Returns false if that needs a
// wait that is not allowed.
bool LineReader::buffer_line(bool wait) {
  while (true) {
    const std::size_t lf = buffer_.find('\n', line_end_);
    line_end_ = lf == kNone ? buffer_.size() : lf;
    if (lf != kNone || ended_) return true;
    // One byte more is allowed for the CR of a CRLF.
    if (line_end_ - start_ > kMaxLineBytes + 1) {
      ended_ = true;
      fault_ = too_long();
      return true;
    }
    buffer_.erase(0, start_);
    line_end_ -= std::exchange(start_, 0);
    try {
      const ByteSource::Status status = source_->read(buffer_, wait);
      if (status == ByteSource::Status::kNotReady) return false;
      ended_ = status == ByteSource::Status::kEnd;
    } catch (const InputError& error) {
      ended_ = true;
      fault_ = error.what();
    }
  }
}

void LineReader::check(std::string_view line) const {
  if (line.size() > kMaxLineBytes) fail(too_long());
  const bool has_nul = line.find('\0') != kNone;
  const std::size_t invalid = find_invalid_utf8(line);
  if (!has_nul && invalid == kNone) return;

  if (const std::string_view format = archive_format(line); line_number_ == 1 && !format.empty()) {
    fail(fmt::format("this is {} data, not text; unpack it first (gzip is read as it is)", format));
  }
  if (has_nul) {
    fail(
        "holds a zero byte, so this is a binary file, UTF-32, or UTF-16 without a byte-order "
        "mark; Baton needs text in UTF-8");
  }
  fail(fmt::format(
      "not valid UTF-8 at byte {} (0x{:02X}); if the file has a legacy encoding such as "
      "Windows-1258 or Latin-1, convert it with iconv",
      invalid + 1, static_cast<unsigned char>(line[invalid])));
}

std::vector<std::string> read_lines(LineReader& reader) {
  std::vector<std::string> lines;
  for (std::string line; reader.next(line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  LineReader reader(path);
  return read_lines(reader);
}

std::string read_text(const std::filesystem::path& path, std::size_t max_bytes) {
  LineReader reader(path);
  reader.lines_matter_ = false;
  std::string text;
  for (std::string line; reader.next(line);) {
    text += line;
    text += '\n';
    if (text.size() > max_bytes) {
      throw InputError(
          fmt::format("{}: is larger than the limit of {} bytes", reader.name(), max_bytes));
    }
  }
  return text;
}

void require_equal_lines(std::string_view first_name, std::int64_t first_lines,
                         std::string_view second_name, std::int64_t second_lines) {
  if (first_lines == second_lines) return;
  throw InputError(fmt::format("{} has {} line{}, but {} has {}; they must pair line by line",
                               first_name, first_lines, first_lines == 1 ? "" : "s", second_name,
                               second_lines));
}

}  // namespace baton::data
