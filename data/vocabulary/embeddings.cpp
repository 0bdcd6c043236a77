#include "data/vocabulary/embeddings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "data/io/line_reader.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

using Fields = std::vector<std::string_view>;

constexpr std::string_view kHexDigits = "0123456789abcdef";

/// How well a line's word matches a token. A later line replaces a vector unless it matches worse.
enum class Match : std::uint8_t { kNone, kNormalized, kExact };

template <typename T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const std::from_chars_result result =
      std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc() || result.ptr != text.data() + text.size()) return std::nullopt;
  return value;
}

/// word2vec files start with the count of words and the width.
std::optional<std::int64_t> width_in_header(const Fields& fields) {
  if (fields.size() != 2 || !parse_number<std::int64_t>(fields[0])) return std::nullopt;
  return parse_number<std::int64_t>(fields[1]);
}

/// Read as a double, so that a value too small for a float becomes zero and not an error.
std::optional<float> parse_weight(std::string_view field) {
  const std::optional<double> value = parse_number<double>(field);
  if (!value || std::isnan(*value) || std::abs(*value) > std::numeric_limits<float>::max()) {
    return std::nullopt;
  }
  return static_cast<float>(*value);
}

class EmbeddingsReader {
 public:
  EmbeddingsReader(const std::filesystem::path& path, const Vocabulary& vocabulary)
      : reader_(path), vocabulary_(vocabulary), matches_(vocabulary.size(), Match::kNone) {}

  PretrainedEmbeddings read() && {
    std::vector<std::pair<std::int64_t, std::string>> first_lines = read_width();
    for (const auto& [number, line] : first_lines) add_line(number, split_tokens(line));
    for (std::string line; next(line);) add_line(reader_.line_number(), split_tokens(line));
    require_mostly_sound(0);
    for (const Match match : matches_) table_.covered.push_back(match != Match::kNone);
    if (std::ranges::count(table_.covered, true) == 0) {
      if (!first_fault_.empty()) throw InputError(first_fault_);
      throw InputError(fmt::format(
          "{}: has no vector for any token of the vocabulary; is it for another language?",
          reader_.name()));
    }
    return std::move(table_);
  }

 private:
  /// The next line that has text. word2vec cuts long words in the middle of a character.
  bool next(std::string& line) {
    while (true) {
      try {
        if (!reader_.next(line)) return false;
        if (!is_blank(line)) return true;
      } catch (const BadLineError& error) {
        skip(reader_.line_number(), error);
      }
    }
  }

  /// Takes the width from word2vec's header, or else from most of the first lines, which it
  /// returns.
  std::vector<std::pair<std::int64_t, std::string>> read_width() {
    constexpr std::size_t kLinesToJudge = 5;
    std::vector<std::pair<std::int64_t, std::string>> lines;
    std::vector<std::int64_t> widths;
    for (std::string line; lines.size() < kLinesToJudge && next(line);) {
      const Fields fields = split_tokens(line);
      if (const auto declared = width_in_header(fields); declared && lines.empty()) {
        allocate(reader_.line_number(), *declared);
        return lines;
      }
      widths.push_back(std::ssize(fields) - 1);
      lines.emplace_back(reader_.line_number(), line);
    }
    if (lines.empty()) {
      require_mostly_sound(0);
      throw InputError(fmt::format("{}: holds no vectors", reader_.name()));
    }
    allocate(lines.front().first, std::ranges::max(widths, {}, [&](auto width) {
               return std::ranges::count(widths, width);
             }));
    return lines;
  }

  void add_line(std::int64_t number, const Fields& fields) {
    if (std::ssize(fields) - 1 != table_.width) {
      return skip(number,
                  {reader_.name(), number,
                   fmt::format("the vector of {} has width {}, but the file's have width {}",
                               quote(fields[0]), fields.size() - 1, table_.width)});
    }
    std::string word(fields[0]);
    Match match = Match::kExact;
    std::optional<std::int32_t> id = vocabulary_.find(word);
    if (!id && normalize_nfc(word)) {
      match = Match::kNormalized;
      id = vocabulary_.find(word);
    }
    if (id && *id >= kTrainableEmbeddingRows && match >= matches_[*id]) {
      std::vector<float> vector;
      for (const std::string_view field : std::span(fields).subspan(1)) {
        const std::optional<float> weight = parse_weight(field);
        if (!weight)
          return skip(number, {reader_.name(), number, quote(field) + " is not a finite number"});
        vector.push_back(*weight);
      }
      matches_[*id] = match;
      std::ranges::copy(vector, table_.values.begin() + *id * table_.width);
    }
    ++sound_;
  }

  void allocate(std::int64_t line, std::int64_t width) {
    if (width < 1 || width > kMaxEmbeddingWidth) {
      throw InputError(reader_.name(), line,
                       fmt::format("gives vectors of width {}; each word needs 1 to {} numbers",
                                   width, kMaxEmbeddingWidth));
    }
    table_.rows = vocabulary_.size();
    table_.width = width;
    table_.values.assign(table_.rows * width, 0.0F);
  }

  void skip(std::int64_t line, const InputError& fault) {
    // A file of another kind, such as word2vec's binary form, is not read to its end.
    constexpr std::int64_t kPatience = 100;
    if (malformed_++ == 0) first_fault_ = fault.what();
    table_.notes.warn({reader_.name(), line},
                      "a line that is not a word and its vector is skipped");
    require_mostly_sound(kPatience);
  }

  void require_mostly_sound(std::int64_t margin) const {
    if (malformed_ <= sound_ + margin) return;
    throw InputError(first_fault_ + "; vectors must be in the text form of GloVe or word2vec");
  }

  LineReader reader_;
  const Vocabulary& vocabulary_;
  std::vector<Match> matches_;  ///< For each id.
  PretrainedEmbeddings table_;
  std::int64_t sound_ = 0;  ///< Counts of lines.
  std::int64_t malformed_ = 0;
  std::string first_fault_;
};

}  // namespace

PretrainedEmbeddings load_embeddings(const std::filesystem::path& path,
                                     const Vocabulary& vocabulary) {
  return EmbeddingsReader(path, vocabulary).read();
}

std::string rows_to_hex(const std::vector<bool>& rows) {
  std::string digits((rows.size() + 3) / 4, '\0');
  for (std::size_t row = 0; row < rows.size(); ++row) {
    digits[row / 4] = static_cast<char>(digits[row / 4] | int{rows[row]} << row % 4);
  }
  for (char& digit : digits) digit = kHexDigits[static_cast<unsigned char>(digit)];
  return digits;
}

std::vector<bool> rows_from_hex(std::string_view digits) {
  std::vector<bool> rows;
  for (const char digit : digits) {
    const std::size_t value = kHexDigits.find(digit);
    if (value == std::string_view::npos) {
      throw std::invalid_argument("the model's list of pretrained rows is not in hexadecimal");
    }
    for (int bit = 0; bit < 4; ++bit) rows.push_back((value >> bit & 1) != 0);
  }
  return rows;
}

}  // namespace baton::data
