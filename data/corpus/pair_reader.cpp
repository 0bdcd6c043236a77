#include "data/corpus/pair_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <limits>
#include <set>
#include <stdexcept>

#include "data/base/fingerprint.h"

namespace baton::data {
namespace {

constexpr std::uint64_t kNeverHeldOut = std::numeric_limits<std::uint64_t>::max();

std::uint64_t split_key(std::string source, std::string_view target) {
  constexpr std::size_t kLongestBytes = 1000;
  normalize_nfc(source);
  if (source.size() > kLongestBytes || target.size() > 3 * kLongestBytes) return kNeverHeldOut;
  const std::string words = join_subwords(source, Subwords::kNone);
  if (words.empty() || take_token(target).empty()) return kNeverHeldOut;
  return extend_fingerprint<char>(0, words);
}

}  // namespace

void choose_columns(const std::vector<std::string>& columns, CorpusOptions& options) {
  if (columns.empty()) return;
  const auto number = [](const std::string& text) {
    int value = 0;
    const char* const end = text.data() + text.size();
    return std::from_chars(text.data(), end, value).ptr == end ? std::max(value, 0) : -1;
  };
  if (columns.size() == 2 && columns[0] != columns[1]) {
    const int source = number(columns[0]);
    const int target = number(columns[1]);
    if (source < 0 && target < 0) {
      options.column_names = {columns[0], columns[1]};
      return;
    }
    options.source_column = source;
    options.target_column = target;
    if (source > 0 && target > 0 && source != target) return;
  }
  throw std::invalid_argument(
      fmt::format("{} must be two different numbers from 1, such as 2,1, or two columns' names",
                  options.columns_flag));
}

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
  if (files_.front().one_file) {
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
    const bool wanted =
        split.held_out ? key < split.bound && held_out_.insert(key).second : key >= split.bound;
    if (wanted) return true;
  }
  return false;
}

bool PairReader::next_of_any(std::string& source, std::string& target) {
  while (!open_ || !open_->next(source, target)) {
    open_.reset();
    if (opened_ == files_.size()) return false;
    const FilePair& files = files_[opened_++];
    const FormatOptions format = {{options_.src, options_.tgt},
                                  {options_.source_column, options_.target_column},
                                  options_.column_names,
                                  options_.quotes,
                                  options_.columns_flag};
    open_ = files.one_file ? open_pairs(files.source, format, notes_)
                           : open_paired_files(files.source, files.target, notes_);
  }
  return true;
}

Place PairReader::place(std::size_t side) const {
  const FilePair& files = files_[opened_ - 1];
  return {(side == 0 ? files.source : files.target).native(), open_->line()};
}

void PairReader::fail_without_pairs() const {
  throw InputError(fmt::format("{} and {}: no line has text in both", names_[0], names_[1]));
}

}  // namespace baton::data
