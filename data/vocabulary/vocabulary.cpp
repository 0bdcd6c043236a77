#include "data/vocabulary/vocabulary.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <unordered_set>
#include <utility>

#include "data/base/eight_bytes.h"
#include "data/base/fingerprint.h"
#include "data/io/line_reader.h"
#include "data/subwords/pieces.h"
#include "data/text/moses.h"
#include "data/text/text.h"
#include "data/text/utf8.h"
#include "data/text/vietnamese.h"

namespace baton::data {
namespace {

constexpr std::int32_t kSpecialCount = 3;

using Specials = std::array<std::string, kSpecialCount>;

std::string normalized(std::string text) {
  normalize_nfc(text);
  return text;
}

std::string unfolded(std::string_view word, void (*unfold)(std::string&)) {
  std::string text(word);
  unfold(text);
  return text;
}

std::string boundary_token(std::string_view flag, const std::string& token) {
  std::string_view rest = token;
  if (token.empty() || take_token(rest) != token || token == kUnknownToken ||
      find_invalid_utf8(token) != std::string::npos) {
    throw std::invalid_argument(fmt::format("{} must be one token other than {}, not {}", flag,
                                            kUnknownToken, quote(token)));
  }
  return normalized(token);
}

/// A count, a score, an id, or fairseq's "#fairseq:overwrite".
bool is_remark(std::string_view field) {
  return is_number(field) || field.starts_with("#fairseq:");
}

/// Whether the entries are as `uniq -c` writes them.
bool counts_come_first(const std::vector<std::string>& entries) {
  bool other_order_fails = false;
  for (std::string_view rest : entries) {
    const std::string_view first = take_token(rest);
    const std::string_view second = take_token(rest);
    if (!second.empty() && !is_number(first)) return false;
    other_order_fails = other_order_fails || (!second.empty() && !is_remark(second));
  }
  return other_order_fails;
}

/// Such as "the,120". Read as tokens, these would leave every word unknown.
bool is_csv_row(std::string_view entry) {
  const std::size_t last = entry.find_last_of(",;");
  return last != std::string_view::npos && last > 0 && is_number(entry.substr(last + 1)) &&
         !is_number(entry);
}

/// Leaves each entry as its one token, and drops blank entries from the end.
void trim_entries(std::vector<std::string>& entries, std::string_view name, Notes& notes) {
  while (!entries.empty() && is_blank(entries.back())) entries.pop_back();
  if (2 * std::ranges::count_if(entries, is_csv_row) > std::ssize(entries)) {
    const auto first = std::ranges::find_if(entries, is_csv_row);
    throw InputError(
        name, first - entries.begin() + 1,
        quote(*first) + " is a row of CSV; put a space or a tab between a token and its count");
  }
  const bool counts_first = counts_come_first(entries);
  std::int64_t line = 0;
  std::int64_t counted = 0;
  std::int64_t like_yaml = 0;
  Place first_counted;
  std::string example;
  for (std::string& entry : entries) {
    ++line;
    std::vector<std::string_view> fields = split_tokens(entry);
    if (fields.empty()) throw InputError(name, line, "is empty; a vocabulary has one token a line");
    if (fields.size() > 1) {
      if (counts_first) std::swap(fields[0], fields[1]);
      if (!std::all_of(fields.begin() + 1, fields.end(), is_remark)) {
        throw InputError(name, line,
                         quote(entry) +
                             " is more than one token; a vocabulary has one token a "
                             "line, and perhaps its count or score");
      }
      if (counted++ == 0) {
        first_counted = {name, line};
        example = entry;
      }
      like_yaml += fields[0].ends_with(':') ? 1 : 0;
      notes.add({name, line}, "the count or score beside a token is left out");
    }
    if (fields[0].size() != entry.size()) entry = std::string(fields[0]);
  }
  // Only the special tokens may go without a count, so that "Boeing 747" is not taken for one.
  constexpr std::int64_t kMostSpecials = 8;
  if (counted > 0 && (line - counted > kMostSpecials || counted < 2)) {
    throw InputError(
        name, first_counted.line,
        quote(example) + " is more than one token, and the other lines have no counts");
  }
  if (like_yaml > 1 && like_yaml == counted) {
    throw InputError(name, first_counted.line,
                     quote(example) + " is YAML or JSON; a vocabulary has one token a line");
  }
}

bool starts_with(const std::vector<std::string>& tokens, const Specials& specials) {
  return std::equal(specials.begin(), specials.end(), tokens.begin(),
                    [](const std::string& special, const std::string& token) {
                      return special == normalized(token);
                    });
}

void require_size(std::size_t tokens, std::string_view name) {
  if (tokens > static_cast<std::size_t>(kMaxVocabularySize)) {
    throw InputError(
        fmt::format("{}: has more than the limit of {} tokens", name, kMaxVocabularySize));
  }
}

/// An entry for each id. A piece that could not be one, such as a tab, gets its id as a name.
std::vector<std::string> entries_of(const PieceModel& model, const VocabularyOptions& options) {
  std::vector<std::string> entries = {std::string(kUnknownToken), options.sos, options.eos};
  for (std::size_t id = entries.size(); id < model.pieces().size(); ++id) {
    const std::string& text = model.pieces()[id].text;
    std::string_view rest = text;
    const bool fits = take_token(rest) == text && text.find('\0') == std::string::npos &&
                      find_invalid_utf8(text) == std::string::npos &&
                      std::count(entries.begin(), entries.begin() + kSpecialCount, text) == 0;
    entries.push_back(fits ? text : fmt::format("<piece:{}>", id));
  }
  return entries;
}

}  // namespace

void prepare_line(std::string& line, const VocabularyOptions& options, bool for_pieces) {
  normalize_nfc(line);
  if (options.fold_eth) fold_vietnamese_eth(line);
  if (options.fold_tones) fold_vietnamese_tones(line);
  if (!for_pieces) return;
  if (options.escaped) line = moses_unescape(line);
  if (!options.fold_spaces) return;
  for (const char* space : {"\u00A0", "\u202F"}) replace_all(line, space, " ");
}

Vocabulary Vocabulary::load(const std::filesystem::path& path, const VocabularyOptions& options) {
  LineReader reader(path);
  std::vector<std::string> entries;
  std::size_t bytes = 0;
  for (std::string line; reader.next(line);) {
    entries.push_back(line);
    require_size(entries.size(), reader.name());
    bytes += line.size();
    if (bytes > kMaxVocabularyBytes) {
      throw InputError(fmt::format("{}: is larger than the limit of {} MiB for a vocabulary",
                                   reader.name(), kMaxVocabularyBytes >> 20));
    }
  }
  return Vocabulary(std::move(entries), options, reader.name());
}

Vocabulary::Vocabulary(std::vector<std::string> tokens, const VocabularyOptions& options,
                       std::string_view name)
    : options_(options), tokens_(std::move(tokens)) {
  const Specials specials = {std::string(kUnknownToken), boundary_token("--sos", options.sos),
                             boundary_token("--eos", options.eos)};
  if (options.check_special_token && specials[1] == specials[2]) {
    throw std::invalid_argument("--sos and --eos must differ");
  }
  trim_entries(tokens_, name, notes_);
  if (tokens_.size() < specials.size()) {
    throw InputError(fmt::format("{}: a vocabulary needs at least {} tokens, but this has {}", name,
                                 specials.size(), tokens_.size()));
  }
  specials_prepended_ = options.check_special_token && !starts_with(tokens_, specials);
  if (specials_prepended_) move_specials_to_front(specials, name);
  require_size(tokens_.size(), name);

  build_index(name);
  if (normalize_tokens()) build_index(name);
  sos_id_ = boundary_id(name, "--sos", specials[1]);
  eos_id_ = boundary_id(name, "--eos", specials[2]);
}

Vocabulary::Vocabulary(std::shared_ptr<const PieceModel> pieces, const VocabularyOptions& options)
    : Vocabulary(entries_of(*pieces, options), options, "the SentencePiece model") {
  pieces_ = std::move(pieces);
}

// Other toolkits have these tokens in another order, or among others of their own such as <pad>.
void Vocabulary::move_specials_to_front(std::span<const std::string> specials,
                                        std::string_view name) {
  for (const std::string& special : specials) {
    const auto found = std::ranges::find(tokens_, special);
    if (found != tokens_.end()) moved_lines_.push_back(found - tokens_.begin() + 1);
  }
  std::ranges::sort(moved_lines_);
  std::int64_t moved = 0;
  for (const std::int64_t line : moved_lines_) {
    tokens_.erase(tokens_.begin() + (line - ++moved));
    notes_.add({name, line}, "a special token is moved to its place among the first three");
  }
  tokens_.insert(tokens_.begin(), specials.begin(), specials.end());
}

// Where the token was in the entries that were given. Not for a special token that was put in
// front.
std::int64_t Vocabulary::line_of(std::int32_t id) const {
  std::int64_t line = id + 1 - (specials_prepended_ ? kSpecialCount : 0);
  for (const std::int64_t moved : moved_lines_) line += moved <= line ? 1 : 0;
  return line;
}

// The slot that holds `token`, or the free one where it belongs. `head` is its first eight bytes.
std::size_t Vocabulary::slot_of(std::string_view token, std::uint64_t head) const {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const bool is_short = token.size() <= sizeof head;
  const std::uint64_t hash =
      is_short ? head * kGoldenRatio : XXH3_64bits(token.data(), token.size());
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = hash >> std::countl_zero(mask);; at = (at + 1) & mask) {
    const Slot& slot = slots_[at];
    const bool alike = slot.head == head && slot.size == token.size();
    if (alike ? is_short || tokens_[slot.id] == token : slot.size == 0) return at;
  }
}

void Vocabulary::build_index(std::string_view name) {
  slots_.assign(std::bit_ceil(2 * tokens_.size()), Slot{});
  for (std::int32_t id = 0; id < size(); ++id) {
    const std::uint64_t head = first_eight(tokens_[id]);
    Slot& slot = slots_[slot_of(tokens_[id], head)];
    if (slot.size == 0) {
      slot = {head, static_cast<std::uint32_t>(tokens_[id].size()), id};
      continue;
    }
    const std::string earlier = specials_prepended_ && slot.id < kSpecialCount
                                    ? "an earlier line"
                                    : fmt::format("line {}", line_of(slot.id));
    throw InputError(name, line_of(id),
                     fmt::format("the token {} is already on {}", quote(tokens_[id]), earlier));
  }
}

// Returns whether any token changed. One whose normal form is taken keeps its spelling, so that
// the entries stay distinct and a saved vocabulary reloads with the same ids.
bool Vocabulary::normalize_tokens() {
  std::unordered_set<std::string> taken;
  std::vector<std::pair<std::int32_t, std::string>> changes;
  for (std::int32_t id = 0; id < size(); ++id) {
    std::string normal = tokens_[id];
    if (normalize_nfc(normal) && !find(normal) && taken.insert(normal).second) {
      changes.emplace_back(id, std::move(normal));
    }
  }
  for (auto& [id, normal] : changes) tokens_[id] = std::move(normal);
  return !changes.empty();
}

std::int32_t Vocabulary::boundary_id(std::string_view name, std::string_view flag,
                                     const std::string& token) const {
  if (const std::optional<std::int32_t> id = find(token)) return *id;
  throw InputError(fmt::format(
      "{}: lacks the {} token {}, and --check_special_token=false keeps it from being added", name,
      flag, quote(token)));
}

const std::string& Vocabulary::token(std::int32_t id) const {
  if (id < 0 || id >= size()) {
    throw std::out_of_range(fmt::format("id {} is outside a vocabulary of {} tokens", id, size()));
  }
  return tokens_[id];
}

std::optional<std::int32_t> Vocabulary::find(std::string_view token) const {
  const Slot& slot = slots_[slot_of(token, first_eight(token))];
  if (slot.size == 0) return std::nullopt;
  return slot.id;
}

std::vector<std::int32_t> Vocabulary::encode(std::string line) const {
  std::vector<std::int32_t> ids;
  encode(line, ids);
  return ids;
}

void Vocabulary::encode(std::string& line, std::vector<std::int32_t>& ids,
                        PieceCache* cache) const {
  prepare_line(line, options_, pieces_ != nullptr);
  ids.clear();
  if (pieces_) return pieces_->encode(line, ids, cache);
  std::string_view rest = line;
  for (auto word = take_token(rest); !word.empty(); word = take_token(rest)) {
    // Reading on into the line and masking is much faster than copying a few bytes.
    const std::uint64_t bytes = first_eight({word.data(), word.size() + rest.size()});
    const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 8 * std::min(word.size(), sizeof bytes));
    if (const Slot& slot = slots_[slot_of(word, bytes & mask)]; slot.size > 0) {
      ids.push_back(slot.id);
      continue;
    }
    for (auto part = take_part(word); !part.empty(); part = take_part(word)) {
      std::optional<std::int32_t> id = find(part);
      // Folding must not lose a word that the vocabulary has in the other spelling only.
      if (!id && options_.fold_tones) id = find(unfolded(part, unfold_vietnamese_tones));
      if (!id && options_.fold_eth) id = find(unfolded(part, unfold_vietnamese_eth));
      ids.push_back(id.value_or(kUnknownId));
    }
  }
}

std::string Vocabulary::decode(std::span<const std::int32_t> ids) const {
  return join(tokens_of(ids));
}

std::vector<std::string> Vocabulary::tokens_of(std::span<const std::int32_t> ids) const {
  std::vector<std::string> tokens;
  tokens.reserve(ids.size());
  for (const std::int32_t id : ids) {
    if (id == eos_id_) break;
    const std::string& entry = token(id);
    tokens.push_back(pieces_ && id >= kSpecialCount ? pieces_->pieces()[id].text : entry);
  }
  return tokens;
}

std::vector<std::string> Vocabulary::split(std::string line) const {
  prepare_line(line, options_, pieces_ != nullptr);
  if (pieces_) return pieces_->split(line);
  std::vector<std::string> tokens;
  for (std::string_view word : split_tokens(line)) {
    if (find(word)) {
      tokens.emplace_back(word);
      continue;
    }
    for (auto part = take_part(word); !part.empty(); part = take_part(word)) {
      tokens.emplace_back(part);
    }
  }
  return tokens;
}

std::string Vocabulary::join(const std::vector<std::string>& tokens) const {
  std::string text;
  if (pieces_) {
    text = pieces_->join(tokens);
    normalize_nfc(text);  // A combining mark may have come to stand beside its letter.
    return options_.escaped ? moses_escape(text) : text;
  }
  for (const std::string& word : tokens) text.append(text.empty() ? "" : " ").append(word);
  return text;
}

std::string Vocabulary::serialize() const {
  // A reader drops one mark from the start of a file, and that must not be part of a token.
  std::string text(tokens_.front().starts_with(kByteOrderMark) ? kByteOrderMark : "");
  for (const std::string& entry : tokens_) {
    text += entry;
    text += '\n';
  }
  return text;
}

std::uint64_t Vocabulary::fingerprint() const {
  const std::array boundaries = {sos_id_, eos_id_};
  const std::uint64_t hash =
      extend_fingerprint<std::int32_t>(extend_fingerprint<char>(0, serialize()), boundaries);
  return pieces_ ? extend_fingerprint<char>(hash + (options_.escaped ? 1 : 0), pieces_->bytes())
                 : hash;
}

}  // namespace baton::data
