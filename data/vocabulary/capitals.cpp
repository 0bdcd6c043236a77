#include "data/vocabulary/capitals.h"

#include <compare>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "data/subwords/pieces.h"
#include "data/text/letters.h"
#include "data/text/moses.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

/// How badly a vocabulary knows a spelling.
struct Cost {
  int unknown = 0;  ///< Tokens that are `<unk>`, or bytes of a letter that has no piece.
  int tokens = 0;
  double rarity = 0;

  auto operator<=>(const Cost&) const = default;
  int total() const { return tokens + 2 * unknown; }
};

Cost cost_of(const std::string& word, const Vocabulary& vocabulary, const Tokenize& tokenize) {
  Cost cost;
  for (const std::int32_t id : vocabulary.encode(tokenize(word))) {
    const PieceModel::Piece* piece =
        vocabulary.pieces() ? &vocabulary.pieces()->pieces()[id] : nullptr;
    ++cost.tokens;
    if (piece != nullptr ? piece->fixed : id == kUnknownId) ++cost.unknown;
    // Lists of words start with the common ones.
    cost.rarity += piece != nullptr ? -piece->score : static_cast<double>(id);
  }
  return cost;
}

struct Spelling {
  std::string text;
  Cost cost;
};

Spelling best_spelling(const Spelling& typed, bool starts_sentence, const Vocabulary& vocabulary,
                       const std::string& language, const Tokenize& tokenize) {
  const std::string plain = moses_unescape(typed.text);
  if (!has_capital(plain) || has_digit(plain)) return typed;
  const auto spell = [&](const std::string& word) {
    std::string text = plain == typed.text ? word : moses_escape(word);
    const Cost cost = cost_of(text, vocabulary, tokenize);
    return Spelling{std::move(text), cost};
  };
  const std::string small = to_lower(plain, language);
  const Spelling lower = spell(small);
  const Spelling title = spell(capitalized(small, language));
  // A corpus in lower case has no capital to start a sentence with.
  const bool as_title =
      starts_sentence ? title.cost.unknown <= lower.cost.unknown : title.cost < lower.cost;
  const Spelling& folded = as_title ? title : lower;
  return typed.cost <= folded.cost ? typed : folded;
}

}  // namespace

std::optional<std::string> fold_capitals(std::string_view line, const Vocabulary& vocabulary,
                                         const std::string& language, const Tokenize& tokenize) {
  const std::string plain = moses_unescape(line);
  if (has_small_letter(plain) || !has_capital(plain)) return std::nullopt;
  std::string folded;
  std::size_t done = 0;
  int before = 0;
  int after = 0;
  bool starts_sentence = true;
  for (const std::string_view word : split_tokens(line)) {
    const Spelling typed{std::string(word), cost_of(std::string(word), vocabulary, tokenize)};
    const Spelling best = best_spelling(typed, starts_sentence, vocabulary, language, tokenize);
    const auto begin = static_cast<std::size_t>(word.data() - line.data());
    folded.append(line.substr(done, begin - done)).append(best.text);
    done = begin + word.size();
    const std::string letters = moses_unescape(word);
    if (has_capital(letters) && !has_digit(letters)) {
      before += typed.cost.total();
      after += best.cost.total();
    }
    starts_sentence = std::string_view(".?!").find(word.back()) != std::string_view::npos ||
                      (starts_sentence && without_punctuation(letters).empty());
  }
  // A model that was trained on capitals gains little, and must get them as they are.
  if (4 * before <= 5 * after) return std::nullopt;
  return folded.append(line.substr(done));
}

std::string restore_capitals(std::string_view text, const std::string& language) {
  std::string capitals = to_upper(text, language);
  for (const std::string_view kept : {"<unk>", "&amp;", "&apos;", "&quot;", "&lt;", "&gt;"}) {
    if (text.find(kept) != std::string_view::npos)
      replace_all(capitals, to_upper(kept, language), kept);
  }
  return capitals;
}

}  // namespace baton::data
