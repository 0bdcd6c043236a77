#include "data/corpus/table_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <system_error>
#include <utility>

#include "data/text/text.h"

namespace baton::data {
namespace {

void split_fields(std::string_view line, std::vector<std::string_view>& fields) {
  fields.clear();
  for (std::size_t tab = 0; tab != std::string_view::npos; line.remove_prefix(tab + 1)) {
    tab = line.find('\t');
    fields.push_back(line.substr(0, tab));
  }
}

bool is_wrapped(std::string_view field) {
  return field.size() >= 2 && field.front() == '"' && field.back() == '"';
}

/// Whether a file starts as R and some exports write one, with all text in quotation marks.
bool wraps_every_field(const std::filesystem::path& path) {
  constexpr int kLinesToJudge = 50;
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) return false;
  LineReader reader(path);
  std::vector<std::string_view> fields;
  int wrapped = 0;
  for (std::string line; reader.line_number() < kLinesToJudge && reader.next(line);) {
    split_fields(line, fields);
    for (const std::string_view field : fields) {
      if (field.find_first_not_of("0123456789.- ") == std::string_view::npos) continue;
      if (!is_wrapped(field)) return false;
      ++wrapped;
    }
  }
  return wrapped > 2;  // One pair may well be a quotation.
}

/// A spreadsheet wraps a cell that has quotation marks in another pair, and doubles those inside.
std::string unwrapped(std::string_view field, bool always) {
  if (!is_wrapped(field)) return std::string(field);
  std::string inside(field.substr(1, field.size() - 2));
  const auto marks = static_cast<std::size_t>(std::ranges::count(inside, '"'));
  replace_all(inside, "\"\"", "\"");
  const bool doubled = marks > 0 && 2 * (field.size() - 2 - inside.size()) == marks;
  return always || doubled ? inside : std::string(field);
}

/// What a header may call a language, besides its code.
constexpr std::pair<std::string_view, std::string_view> kLanguageNames[] = {
    {"vi", "Vietnamese"}, {"vi", "Tiếng Việt"}, {"en", "English"}, {"en", "Tiếng Anh"},
    {"ar", "Arabic"},     {"de", "German"},     {"es", "Spanish"}, {"fr", "French"},
    {"it", "Italian"},    {"ja", "Japanese"},   {"ko", "Korean"},  {"pt", "Portuguese"},
    {"ru", "Russian"},    {"th", "Thai"},       {"zh", "Chinese"}};

bool is_title(std::string_view field, std::string_view language,
              std::initializer_list<std::string_view> roles) {
  std::string text = join_subwords(unwrapped(field, true), Subwords::kNone);
  normalize_nfc(text);
  const auto reads = [&](std::string_view title) {
    return std::ranges::equal(text, title, [](unsigned char a, unsigned char b) {
      return std::tolower(a) == std::tolower(b);
    });
  };
  return reads(language) || std::ranges::any_of(roles, reads) ||
         std::ranges::any_of(kLanguageNames, [&](const auto& name) {
           return name.first == language && reads(name.second);
         });
}

}  // namespace

TableReader::TableReader(const std::filesystem::path& path, const CorpusOptions& options)
    : reader_(path),
      languages_{options.src, options.tgt},
      columns_given_(options.source_column > 0),
      all_wrapped_(wraps_every_field(path)) {
  if (!columns_given_) return;
  columns_ = {options.source_column - 1U, options.target_column - 1U};
  width_ = 0;
}

bool TableReader::next(std::string& source, std::string& target) {
  do {
    if (!reader_.next(line_)) return false;
    split_fields(line_, fields_);
  } while (read_header());

  if (is_blank(line_)) fields_.assign(std::ranges::max(columns_) + 1, "");
  while (width_ > 0 && fields_.size() > width_ && is_blank(fields_.back())) fields_.pop_back();
  if (fields_.size() == 1) {
    reader_.fail(fmt::format(
        "has no tab; a corpus is either one file with a tab between source and target, or the two "
        "files PREFIX.{} and PREFIX.{}",
        languages_[0], languages_[1]));
  }
  if (fields_.size() <= std::ranges::max(columns_)) {
    reader_.fail(fmt::format("has {} tab-separated fields, but field {} is needed", fields_.size(),
                             std::ranges::max(columns_) + 1));
  }
  if (width_ > 0 && fields_.size() > width_) {
    reader_.fail(fmt::format(
        "has {} tab-separated fields, not {}; remove the extra tabs, or name the source's and the "
        "target's fields, as in --tsv_columns=1,2",
        fields_.size(), width_));
  }
  source = unwrapped(fields_[columns_[0]], all_wrapped_);
  target = unwrapped(fields_[columns_[1]], all_wrapped_);
  return true;
}

// The first line with two fields is no pair if it names both columns. It says where they are,
// unless the user has.
bool TableReader::read_header() {
  if (started_ || std::ssize(fields_) - std::ranges::count_if(fields_, is_blank) < 2) return false;
  started_ = true;
  if (fields_.size() > 2 && line_.find('\r') != std::string::npos) {
    reader_.fail("has carriage returns between its pairs; lines must end in LF or CRLF");
  }
  const auto column_of = [&](std::string_view language,
                             std::initializer_list<std::string_view> roles) {
    const auto found =
        std::ranges::find_if(fields_, [&](auto one) { return is_title(one, language, roles); });
    return static_cast<std::size_t>(found - fields_.begin());
  };
  const std::array found = {column_of(languages_[0], {"source", "src"}),
                            column_of(languages_[1], {"target", "tgt", "trg"})};
  if (std::ranges::max(found) == fields_.size() || found[0] == found[1]) return false;
  if (!columns_given_) {
    columns_ = found;
    width_ = fields_.size();
  }
  return true;
}

}  // namespace baton::data
