#include "data/vocabulary/embeddings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "data/io/line_reader.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

using Fields = std::vector<std::string_view>;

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

class EmbeddingsReader {
 public:
  EmbeddingsReader(const std::filesystem::path& path, const Vocabulary& vocabulary)
      : reader_(path), vocabulary_(vocabulary), matches_(vocabulary.size(), Match::kNone) {}

  PretrainedEmbeddings read() && {
    for (std::string line; reader_.next(line);) {
      const Fields fields = split_tokens(line);
      if (!fields.empty()) add_line(fields);
    }
    if (table_.width == 0) throw InputError(fmt::format("{}: holds no vectors", reader_.name()));
    require_all_tokens();
    return std::move(table_);
  }

 private:
  void add_line(const Fields& fields) {
    const auto numbers = static_cast<std::int64_t>(fields.size()) - 1;
    if (table_.width == 0) {
      const std::optional<std::int64_t> declared = width_in_header(fields);
      allocate(declared.value_or(numbers));
      if (declared) return;
    }
    if (numbers != table_.width) {
      reader_.fail(fmt::format("the vector of {} has width {}, but the first line gives width {}",
                               quote(fields[0]), numbers, table_.width));
    }
    std::string word(fields[0]);
    Match match = Match::kExact;
    std::optional<std::int32_t> id = vocabulary_.find(word);
    if (!id && normalize_nfc(word)) {
      match = Match::kNormalized;
      id = vocabulary_.find(word);
    }
    if (!id || *id < kTrainableEmbeddingRows || match < matches_[*id]) return;
    matches_[*id] = match;
    std::transform(fields.begin() + 1, fields.end(), table_.values.begin() + *id * table_.width,
                   [this](std::string_view field) { return parse_weight(field); });
  }

  void allocate(std::int64_t width) {
    if (width < 1 || width > kMaxEmbeddingWidth) {
      reader_.fail(fmt::format("gives vectors of width {}; each word needs 1 to {} numbers", width,
                               kMaxEmbeddingWidth));
    }
    table_.rows = vocabulary_.size();
    table_.width = width;
    table_.values.assign(table_.rows * width, 0.0F);
  }

  // Read as a double, so that a value too small for a float becomes zero and not an error.
  float parse_weight(std::string_view field) const {
    const std::optional<double> value = parse_number<double>(field);
    if (!value || std::isnan(*value) || std::abs(*value) > std::numeric_limits<float>::max()) {
      reader_.fail(quote(field) + " is not a finite number");
    }
    return static_cast<float>(*value);
  }

  void require_all_tokens() const {
    const auto first =
        std::find(matches_.begin() + kTrainableEmbeddingRows, matches_.end(), Match::kNone);
    if (first == matches_.end()) return;
    const auto id = static_cast<std::int32_t>(first - matches_.begin());
    throw InputError(fmt::format(
        "{}: has no vector for {} of the vocabulary's tokens, the first being {}; add them, or "
        "remove them from the vocabulary",
        reader_.name(), std::count(first, matches_.end(), Match::kNone),
        quote(vocabulary_.token(id))));
  }

  LineReader reader_;
  const Vocabulary& vocabulary_;
  std::vector<Match> matches_;  ///< For each id.
  PretrainedEmbeddings table_;
};

}  // namespace

PretrainedEmbeddings load_embeddings(const std::filesystem::path& path,
                                     const Vocabulary& vocabulary) {
  return EmbeddingsReader(path, vocabulary).read();
}

}  // namespace baton::data
