#include "src/decode/input.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "src/base/console.h"
#include "src/decode/options.h"

namespace baton::decode {
namespace {

/// Cutting text into pieces takes far more memory than the text. A piece has up to 16 letters.
constexpr std::size_t kMaxBytesForPieces = std::size_t{64} * kMaxSentenceTokens;

}  // namespace

void Input::Tally::check_bytes(std::string_view text, std::int64_t number) const {
  if (!pieces || max_length > 0 || text.size() <= kMaxBytesForPieces) return;
  throw data::InputError(
      name, number,
      fmt::format(
          "it has {} bytes, and the limit is {}: split it into sentences, or cut it with {}",
          text.size(), kMaxBytesForPieces, flag));
}

void Input::Tally::add(const Encoding& encoding, std::int64_t number) {
  if (encoding.ids.size() < encoding.uncut && cut++ == 0) {
    report::warn(fmt::format("{}, line {}: {} tokens are cut to {}={}", name, number,
                             encoding.uncut, flag, max_length));
  }
  if (encoding.ids.size() > kMaxSentenceTokens) {
    refuse_long_line(name, number, encoding.ids.size(), flag);
  }
  tokens += std::ssize(encoding.ids);
  unknown += std::ranges::count(encoding.ids, data::kUnknownId);
}

void Input::Tally::finish() const {
  constexpr std::int64_t kEnoughToJudge = 20;
  if (cut > 1) {
    report::warn(fmt::format("{}: {} lines were cut to {}={}", name, cut, flag, max_length));
  }
  if (tokens >= kEnoughToJudge && 2 * unknown > tokens) {
    report::warn(fmt::format(
        "{}% of {} is unknown to the model: is it in the {} language, and tokenised as the "
        "training data was?",
        100 * unknown / tokens, name, language));
  }
}

Input::Input(SavedModel& model, const TranslateOptions& options, std::string name,
             std::string targets_name)
    : model_(model),
      scoring_(!targets_name.empty()),
      options_(scoring_ ? for_scoring(options) : options),
      glossary_(model.preparer().glossary(options_.glossary)),
      sources_{std::move(name), "source", "--src_max_len_infer", model.settings().src_max_len_infer,
               model.preparer().source().vocabulary().pieces() != nullptr},
      targets_{std::move(targets_name), "target", "--tgt_max_len_infer",
               model.settings().tgt_max_len_infer,
               model.preparer().target().vocabulary().pieces() != nullptr} {}

void Input::check_prefix(const Sentence& sentence, std::int64_t number) const {
  if (sentence.prefix.size() <= kMaxBytesForPieces &&
      sentence.requirements.prefix.size() <= kMaxSentenceTokens) {
    return;
  }
  throw data::InputError(sources_.name, number,
                         fmt::format("its prefix is past the limit of {} tokens or {} bytes",
                                     kMaxSentenceTokens, kMaxBytesForPieces));
}

Line Input::read(std::string_view text, std::int64_t number, std::string_view beside) {
  Preparer& preparer = model_.preparer();
  const std::optional<std::int32_t> tag = preparer.rules().take_tag(text);
  Line line{number, place_, preparer.divide(text, scoring_ ? "" : beside, options_), {}};
  if (scoring_) {
    targets_.check_bytes(beside, number);
    Encoding& given = line.given;
    given.tokenized = preparer.target().tokenize(std::string(beside));
    given.ids = preparer.target().encode(given.tokenized);
    given.uncut = given.ids.size();
    if (targets_.max_length > 0) {
      given.ids.resize(std::min<std::size_t>(given.uncut, targets_.max_length));
    }
    targets_.add(given, number);
  }
  for (Sentence& sentence : line.sentences) {
    sources_.check_bytes(sentence.typed, number);
    check_prefix(sentence, number);  // For its bytes, and below for its tokens.
    if (glossary_) sentence.terms = glossary_->find(sentence.typed, sentence.spans);
    sentence.tag = tag;
    sentence.is_scored = scoring_;
    preparer.find_names(sentence);
    preparer.encode(sentence);
    check_prefix(sentence, number);
    sources_.add(sentence.source, number);
  }
  ++place_;
  return line;
}

std::vector<Answer> Input::answer(Chunk& chunk) {
  if (scoring_) return model_.score(chunk.lines, options_);
  const bool prints_scores = model_.layout().format != OutputFormat::kText;
  std::vector<Answer> answers =
      model_.translate(chunk.lines, options_, prints_scores ? Scores::kNeeded : Scores::kUnused);
  review(answers);
  return answers;
}

void Input::review(std::span<const Answer> answers) {
  for (const Answer& answer : answers) {
    if (std::ranges::none_of(answer.translations, &Translation::cut) || outputs_cut_++ > 0)
      continue;
    report::warn(fmt::format(
        "{}, line {}: a translation is cut at {}", sources_.name, answer.line + 1,
        options_.max_length > 0
            ? fmt::format("--tgt_max_len_infer={}", options_.max_length)
            : "the length limit, as the model did not end it; --tgt_max_len_infer sets another"));
  }
}

void Input::finish() const {
  sources_.finish();
  targets_.finish();
  if (outputs_cut_ > 1) {
    report::warn(
        fmt::format("{}: the translations of {} lines were cut", sources_.name, outputs_cut_));
  }
}

}  // namespace baton::decode
