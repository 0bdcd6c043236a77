#include "data/batches/noise.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "data/base/fingerprint.h"
#include "data/base/shares.h"
#include "data/subwords/pieces.h"
#include "data/text/letters.h"

namespace baton::data {
namespace {

using Ids = Noise::Ids;

constexpr std::size_t kTokensToSurvey = std::size_t{1} << 22;
constexpr std::size_t kMostPreparedWords = std::size_t{1} << 17;
constexpr std::size_t kLongestNameBytes = 12;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kCapitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

enum class Case : std::uint8_t { kKept, kLower, kTitle, kUpper };
constexpr int kCases = 4;

std::uint64_t key_of(Ids word) {
  return extend_fingerprint(0, word);
}

void append(std::vector<std::int32_t>& ids, Ids more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

void append_random(std::string& text, std::string_view alphabet, std::uint32_t fewest,
                   std::uint32_t most, Random& random) {
  for (std::uint32_t left = fewest + random.below(most - fewest + 1); left > 0; --left) {
    text += alphabet[random.below(alphabet.size())];
  }
}

std::string make_number(Random& random) {
  std::string number;
  append_random(number, kDigits, 3, 10, random);
  return number;
}

/// Such as "K7", "VN123-B4" or "AB12C".
std::string make_code(Random& random) {
  std::string code;
  for (std::uint32_t groups = 1 + random.below(2); groups > 0; --groups) {
    append_random(code, kCapitals, code.empty() ? 1 : 0, 3, random);
    append_random(code, kDigits, 1, 4, random);
    if (random.below(4) == 0) append_random(code, kCapitals, 1, 2, random);
    if (groups > 1) code += '-';
  }
  return code;
}

/// A word with a capital or a digit, which may be a name or a number.
struct Candidate {
  Ids ids;
  std::string text;
  std::string bare;  ///< Without the punctuation around it.

  std::string replaced_by(std::string_view other) const {
    return std::string(text).replace(text.find(bare), bare.size(), other);
  }
};

/// The places of the candidates that occur exactly once on each side.
std::vector<std::pair<std::size_t, std::size_t>> find_shared(
    const std::vector<Candidate>& sources, const std::vector<Candidate>& targets) {
  std::vector<std::pair<std::size_t, std::size_t>> shared;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::string& bare = sources[i].bare;
    if (std::ranges::count(targets, bare, &Candidate::bare) == 1 &&
        std::ranges::count(sources, bare, &Candidate::bare) == 1) {
      shared.emplace_back(i, std::ranges::find(targets, bare, &Candidate::bare) - targets.begin());
    }
  }
  return shared;
}

}  // namespace

struct Noise::Spelling {
  static constexpr int kCount = 2 * kCases;

  Case letters = Case::kKept;
  bool stripped = false;

  static Spelling at(int index) { return {static_cast<Case>(index % kCases), index >= kCases}; }
  int index() const { return static_cast<int>(letters) + (stripped ? kCases : 0); }

  std::string of(const std::string& word, const std::string& language) const {
    std::string text = letters == Case::kLower   ? to_lower(word, language)
                       : letters == Case::kTitle ? capitalized(word, language)
                       : letters == Case::kUpper ? to_upper(word, language)
                                                 : word;
    return stripped ? without_diacritics(text) : text;
  }
};

/// Finds the words in the pieces of one language.
class Noise::Words {
 public:
  explicit Words(std::shared_ptr<const PieceModel> model) : model_(std::move(model)) {
    for (const PieceModel::Piece& piece : model_->pieces()) {
      traits_.push_back(
          {.starts_word = piece.text.starts_with(kWordStart),
           .fixed = piece.fixed,
           .stands_out = !piece.fixed && (has_capital(piece.text) || has_digit(piece.text))});
    }
  }

  bool is_tag(std::int32_t id) const { return traits_[id].starts_word && traits_[id].fixed; }

  /// Removes the first word from `rest`, which is not empty.
  Ids take(Ids& rest) const {
    std::size_t size = 1;
    while (size < rest.size() && !traits_[rest[size]].starts_word) ++size;
    const Ids word = rest.first(size);
    rest = rest.subspan(size);
    return word;
  }

  /// Empty for a word that must stay as it is: a tag, or one with an unknown part.
  std::string text_of(Ids word) const {
    if (is_tag(word[0]) || !traits_[word[0]].starts_word) return "";
    std::string text;
    bool has_bytes = false;
    for (const std::int32_t id : word) {
      if (model_->pieces()[id].text.empty()) return "";
      text += model_->pieces()[id].text;
      has_bytes = has_bytes || traits_[id].fixed;
    }
    if (!has_bytes) return text.substr(kWordStart.size());
    std::vector<std::string> pieces;
    for (const std::int32_t id : word) pieces.push_back(model_->pieces()[id].text);
    return model_->join(pieces);
  }

  void append_text(std::string_view text, std::vector<std::int32_t>& ids) const {
    model_->encode(text, ids, nullptr);
  }

  std::vector<Candidate> candidates(Ids rest) const {
    std::vector<Candidate> found;
    while (!rest.empty()) {
      const Ids word = take(rest);
      if (std::ranges::none_of(word, [&](auto id) { return traits_[id].stands_out; })) continue;
      const std::string text = text_of(word);
      const std::string_view bare = without_punctuation(text);
      // A lone capital, such as "I" or "A", is more often a word than a name.
      if (bare.size() > 1 || has_digit(bare)) found.push_back({word, text, std::string(bare)});
    }
    return found;
  }

  /// `sentence` with `text` in place of `part`, which lies within it and may be empty.
  std::vector<std::int32_t> spliced(Ids sentence, Ids part, std::string_view text) const {
    const auto begin = static_cast<std::size_t>(part.data() - sentence.data());
    std::vector<std::int32_t> ids;
    append(ids, sentence.first(begin));
    append_text(text, ids);
    append(ids, sentence.subspan(begin + part.size()));
    return ids;
  }

 private:
  struct Traits {
    bool starts_word = false;
    bool fixed = false;
    bool stands_out = false;
  };

  std::shared_ptr<const PieceModel> model_;
  std::vector<Traits> traits_;  // By piece.
};

Noise::Noise(std::shared_ptr<const PieceModel> source_model,
             std::shared_ptr<const PieceModel> target_model, const NoiseRates& rates,
             std::string language, const Sentences& sources, int threads)
    : source_(std::make_unique<Words>(std::move(source_model))),
      target_(std::make_unique<Words>(std::move(target_model))),
      rates_(rates),
      language_(std::move(language)) {
  std::unordered_map<std::uint64_t, int> counts;
  std::vector<Ids> recurring;
  // Every corpus of a mixture has its share of the survey.
  const std::size_t stride = 1 + sources.ids().size() / kTokensToSurvey;
  for (std::size_t i = 0; i < sources.size(); i += stride) {
    for (Ids rest = sources[i]; !rest.empty();) {
      const Ids word = source_->take(rest);
      const int count = ++counts[key_of(word)];
      if (count == 2 && recurring.size() < kMostPreparedWords) recurring.push_back(word);
      if (count > 1 || rates_.copies == 0) continue;
      const std::string text = source_->text_of(word);
      if (text.size() <= kLongestNameBytes && has_small_letter(text) && !has_digit(text)) {
        names_.push_back(capitalized(without_punctuation(text), language_));
      }
    }
  }
  if (rates_.cases > 0 || rates_.diacritics > 0) prepare_spellings(recurring, threads);
}

Noise::~Noise() = default;

void Noise::prepare_spellings(const std::vector<Ids>& words, int threads) {
  std::vector<Sentences> shares(threads);
  in_shares(words.size(), threads, [&](std::size_t thread, std::size_t begin, std::size_t end) {
    std::vector<std::int32_t> ids;
    for (std::size_t i = begin; i < end; ++i) {
      for (int index = 0; index < Spelling::kCount; ++index) {
        const Spelling spelling = Spelling::at(index);
        const bool needed = (spelling.letters == Case::kKept || rates_.cases > 0) &&
                            (!spelling.stripped || rates_.diacritics > 0);
        ids.clear();
        if (needed) append_spelling(words[i], spelling, ids);
        shares[thread].push_back(ids);
      }
    }
  });
  for (const Sentences& share : shares) {
    for (std::size_t i = 0; i < share.size(); ++i) spellings_.push_back(share[i]);
  }
  for (std::size_t i = 0; i < words.size(); ++i) {
    first_spelling_.emplace(key_of(words[i]), i * Spelling::kCount);
  }
}

void Noise::append_spelling(Ids word, Spelling spelling, std::vector<std::int32_t>& ids) const {
  if (spelling.index() == 0) return append(ids, word);
  if (const auto found = first_spelling_.find(key_of(word)); found != first_spelling_.end()) {
    return append(ids, spellings_[found->second + spelling.index()]);
  }
  const std::string text = source_->text_of(word);
  const std::string changed = spelling.of(text, language_);
  if (changed == text) return append(ids, word);
  source_->append_text(changed, ids);
}

// A line that is all in capitals is folded before a model sees it, so capitals get the least room
// here: a run of a few words, as for emphasis.
void Noise::respell(Ids source, bool changes_case, bool strips, Random& random,
                    std::vector<std::int32_t>& ids) const {
  constexpr Case kStyles[] = {Case::kLower, Case::kLower, Case::kTitle, Case::kUpper};
  constexpr std::uint32_t kMostWordsInCapitals = 3;
  const Case style = changes_case ? kStyles[random.below(std::size(kStyles))] : Case::kKept;
  const std::int32_t* const run_start = &source[random.below(source.size())];
  std::uint32_t run_left = 1 + random.below(kMostWordsInCapitals);
  for (Ids rest = source; !rest.empty();) {
    const Ids word = source_->take(rest);
    const bool in_run = rest.data() > run_start && run_left > 0;
    if (in_run) --run_left;
    append_spelling(word, {style == Case::kUpper && !in_run ? Case::kKept : style, strips}, ids);
  }
}

// Each distinct word is as likely as any other, so most are rare ones, as real names are.
std::string Noise::make_name(Random& random) const {
  if (names_.empty()) return make_code(random);
  std::string name = names_[random.below(names_.size())];
  if (random.below(2) == 0) name.append(" ").append(names_[random.below(names_.size())]);
  return name;
}

// Without an alignment, the only places that are known to correspond are a word that both sides
// share, and the two ends.
void Noise::add_copy(Ids source, Ids target, Random& random, NoisyPair& noisy) const {
  const auto make_text = [&](bool may_be_name) {
    const std::uint32_t kind = random.below(may_be_name ? 3 : 2);
    return kind == 0 ? make_number(random) : kind == 1 ? make_code(random) : make_name(random);
  };
  const std::vector<Candidate> sources = source_->candidates(source);
  const std::vector<Candidate> targets = target_->candidates(target);
  if (const auto shared = find_shared(sources, targets); !shared.empty()) {
    const auto places = shared[random.below(shared.size())];
    const Candidate& from = sources[places.first];
    const Candidate& to = targets[places.second];
    const std::string text = make_text(!has_digit(from.bare));
    noisy.source = source_->spliced(source, from.ids, from.replaced_by(text));
    noisy.target = target_->spliced(target, to.ids, to.replaced_by(text));
    return;
  }
  // A name in front would look like the capitalised first word of the sentence.
  const bool at_end = random.below(2) == 0;
  const std::string text = make_text(at_end);
  const std::size_t start = source_->is_tag(source[0]) ? 1 : 0;
  noisy.source = source_->spliced(source, source.subspan(at_end ? source.size() : start, 0), text);
  noisy.target = target_->spliced(target, target.subspan(at_end ? target.size() : 0, 0), text);
}

void Noise::draw(Ids source, Ids target, Random random, NoisyPair& noisy) const {
  noisy.source.clear();
  noisy.target.clear();
  const bool changes_case = random.chance(rates_.cases);
  const bool strips = random.chance(rates_.diacritics);
  const bool copies = random.chance(rates_.copies);
  if (changes_case || strips) respell(source, changes_case, strips, random, noisy.source);
  if (std::ranges::equal(noisy.source, source)) noisy.source.clear();
  if (copies) add_copy(noisy.source.empty() ? source : noisy.source, target, random, noisy);
}

}  // namespace baton::data
