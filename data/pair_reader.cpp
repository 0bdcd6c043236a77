#include "data/pair_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <set>
#include <stdexcept>

#include "data/fingerprint.h"

namespace baton::data {
namespace {

bool is_blank(std::string_view field) {
  return take_token(field).empty();
}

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

bool is_title(std::string_view field, std::initializer_list<std::string_view> titles) {
  const std::string word = join_subwords(unwrapped(field, true), Subwords::kNone);
  const auto same = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  return std::ranges::any_of(titles,
                             [&](auto title) { return std::ranges::equal(word, title, same); });
}

constexpr std::uint64_t kNeverHeldOut = std::numeric_limits<std::uint64_t>::max();

std::uint64_t split_key(std::string source, std::string_view target) {
  constexpr std::size_t kLongestBytes = 1000;
  normalize_nfc(source);
  const bool fit = !is_blank(source) && !is_blank(target) && source.size() <= kLongestBytes &&
                   target.size() <= 3 * kLongestBytes;
  return fit ? extend_fingerprint<char>(0, join_subwords(source, Subwords::kNone)) : kNeverHeldOut;
}

}  // namespace

Split find_split(const CorpusOptions& options, int pairs) {
  require_rereadable(options, "--dev_pairs");
  PairReader reader(options);
  std::set<std::uint64_t> lowest = {kNeverHeldOut};
  const auto enough = 2 * static_cast<std::size_t>(pairs) + 1;
  for (std::string source, target; reader.next(source, target);) {
    const std::uint64_t key = split_key(source, target);
    if (lowest.size() < enough || key < *lowest.rbegin()) lowest.insert(key);
    if (lowest.size() > enough) lowest.erase(*lowest.rbegin());
  }
  if (lowest.size() == 1) reader.fail_without_pairs();
  if (lowest.size() < enough) {
    throw std::invalid_argument(
        fmt::format("--dev_pairs={} is more than half of the {} different sentences in {}", pairs,
                    lowest.size() - 1, reader.source_name()));
  }
  return {*std::next(lowest.begin(), pairs)};
}

PairReader::PairReader(const CorpusOptions& options)
    : options_(options), files_(find_file_pairs(options)) {
  if (options.src_max_len < 0 || options.tgt_max_len < 0) {
    throw std::invalid_argument("a limit on sentence length cannot be negative");
  }
  if (files_.front().tab_separated) {
    const std::string file = files_.size() == 1 ? files_.front().source.string() : options.prefix;
    names_ = {fmt::format("{} ({})", file, options.src), fmt::format("{} ({})", file, options.tgt)};
  } else {
    names_ = {options.prefix + "." + options.src, options.prefix + "." + options.tgt};
  }
}

bool PairReader::next(std::string& source, std::string& target) {
  const Split& split = options_.split;
  while (next_of_any(source, target)) {
    const std::uint64_t key = split.bound > 0 ? split_key(source, target) : kNeverHeldOut;
    if (split.held_out ? key < split.bound && held_out_.insert(key).second : key >= split.bound)
      return true;
  }
  return false;
}

bool PairReader::next_of_any(std::string& source, std::string& target) {
  while (!first_ || !(second_ ? next_of_pair(source, target) : next_of_table(source, target))) {
    if (opened_ == files_.size()) return false;
    const FilePair& files = files_[opened_++];
    first_.emplace(files.source);
    second_.reset();
    if (!files.tab_separated) second_.emplace(files.target);
    const bool chosen = options_.source_column > 0;
    columns_ = {chosen ? options_.source_column - 1U : 0U,
                chosen ? options_.target_column - 1U : 1U};
    width_ = chosen ? 0 : 2;
    started_ = false;
    all_wrapped_ = files.tab_separated && wraps_every_field(files.source);
  }
  return true;
}

void PairReader::fail_without_pairs() const {
  throw InputError(fmt::format("{} and {}: no line has text in both", names_[0], names_[1]));
}

bool PairReader::next_of_pair(std::string& source, std::string& target) {
  if (first_->next(source) && second_->next(target)) return true;
  // The longer file is read to its end, for the count in the message.
  while (first_->next(source) || second_->next(target)) continue;
  require_equal_lines(first_->name(), first_->line_number(), second_->name(),
                      second_->line_number());
  return false;
}

bool PairReader::next_of_table(std::string& source, std::string& target) {
  do {
    if (!first_->next(line_)) return false;
    split_fields(line_, fields_);
  } while (read_header());

  if (is_blank(line_)) fields_.assign(std::ranges::max(columns_) + 1, "");
  while (width_ > 0 && fields_.size() > width_ && is_blank(fields_.back())) fields_.pop_back();
  if (fields_.size() == 1) {
    first_->fail(fmt::format(
        "has no tab; a corpus is either one file with a tab between source and target, or the two "
        "files PREFIX.{} and PREFIX.{}",
        options_.src, options_.tgt));
  }
  if (fields_.size() <= std::ranges::max(columns_)) {
    first_->fail(fmt::format("has {} tab-separated fields, but field {} is needed", fields_.size(),
                             std::ranges::max(columns_) + 1));
  }
  if (width_ > 0 && fields_.size() > width_) {
    first_->fail(fmt::format(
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
bool PairReader::read_header() {
  if (started_ || std::ssize(fields_) - std::ranges::count_if(fields_, is_blank) < 2) return false;
  started_ = true;
  if (fields_.size() > 2 && line_.find('\r') != std::string::npos) {
    first_->fail("has carriage returns between its pairs; lines must end in LF or CRLF");
  }
  const auto column_of = [&](std::initializer_list<std::string_view> titles) {
    const auto found =
        std::ranges::find_if(fields_, [&](auto one) { return is_title(one, titles); });
    return static_cast<std::size_t>(found - fields_.begin());
  };
  const std::array found = {column_of({options_.src, "source", "src"}),
                            column_of({options_.tgt, "target", "tgt", "trg"})};
  if (std::ranges::max(found) == fields_.size() || found[0] == found[1]) return false;
  if (options_.source_column == 0) {
    columns_ = found;
    width_ = fields_.size();
  }
  return true;
}

}  // namespace baton::data
