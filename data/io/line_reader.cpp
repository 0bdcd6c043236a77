#include "data/io/line_reader.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "data/io/byte_source.h"
#include "data/text/text.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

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

std::string_view LineReader::peek() {
  while (!ended_ && buffer_.size() - start_ < kBlockBytes) fill(true);
  return std::string_view(buffer_).substr(start_, kBlockBytes);
}

bool LineReader::next_block(std::string& block) {
  block = peek();
  line_number_ += std::ranges::count(block, '\n');
  buffer_.erase(0, start_ + block.size());
  start_ = line_end_ = 0;
  if (block.empty() && !fault_.empty()) throw InputError(name_, line_number_ + 1, fault_);
  return !block.empty();
}

void LineReader::fail(std::string_view problem) const {
  throw InputError(name_, line_number_, problem);
}

// Reads until `line_end_` is at an LF, or no more is to be read. Returns false if that needs a
// wait that is not allowed.
bool LineReader::buffer_line(bool wait) {
  while (true) {
    const std::size_t lf = buffer_.find(terminator_, line_end_);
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
    if (!fill(wait)) return false;
  }
}

bool LineReader::fill(bool wait) {
  try {
    const ByteSource::Status status = source_->read(buffer_, wait);
    ended_ = status == ByteSource::Status::kEnd;
    return status != ByteSource::Status::kNotReady;
  } catch (const InputError& error) {
    ended_ = true;
    fault_ = error.what();
    return true;
  }
}

void LineReader::check(std::string_view line) const {
  if (line.size() > kMaxLineBytes) fail(too_long());
  if (line.find('\0') != kNone) {
    throw BadLineError(name_, line_number_,
                       "holds a zero byte, so this is a binary file, a tar archive, or UTF-16 "
                       "without a byte-order mark; Baton needs text in UTF-8");
  }
  if (const std::size_t invalid = find_invalid_utf8(line); invalid != kNone) {
    throw BadLineError(
        name_, line_number_,
        fmt::format("not valid UTF-8 at byte {} (0x{:02X}); if the file has a legacy encoding such "
                    "as Windows-1258 or Latin-1, convert it with iconv",
                    invalid + 1, static_cast<unsigned char>(line[invalid])));
  }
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

bool next_in_both(LineReader& first, std::string& first_line, LineReader& second,
                  std::string& second_line) {
  const bool first_has_more = first.next(first_line);
  const bool second_has_more = second.next(second_line);
  if (first_has_more == second_has_more) return first_has_more;
  LineReader& longer = first_has_more ? first : second;
  std::string& line = first_has_more ? first_line : second_line;
  bool blank = is_blank(line);
  while (longer.next(line)) blank = blank && is_blank(line);
  if (!blank) {
    require_equal_lines(first.name(), first.line_number(), second.name(), second.line_number());
  }
  return false;
}

void require_equal_lines(std::string_view first_name, std::int64_t first_lines,
                         std::string_view second_name, std::int64_t second_lines) {
  if (first_lines == second_lines) return;
  throw InputError(fmt::format("{} has {} line{}, but {} has {}; they must pair line by line",
                               first_name, first_lines, first_lines == 1 ? "" : "s", second_name,
                               second_lines));
}

}  // namespace baton::data
