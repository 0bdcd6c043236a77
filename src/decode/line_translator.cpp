#include "src/decode/line_translator.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "data/base/shares.h"
#include "src/decode/spelling.h"
#include "src/document/characters.h"
#include "src/search/retries.h"

namespace baton::decode {
namespace {

/// Later sentences of a line sample with numbers far from those of any other line.
constexpr int kPlaceBits = 40;
constexpr std::size_t kSentencesWorthAThread = 200;

template <typename T>
void append(std::vector<T>& to, std::vector<T>& from) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

std::vector<float> attention_of(const Judgement& judgement, const Sentence& sentence) {
  return sentence.tagged.empty() ? judgement.attention
                                 : without_tag(judgement.attention, sentence.source.ids.size());
}

/// Markup between sentences keeps its spacing. Otherwise the language written decides, and Chinese
/// and Japanese put no space after their full stops.
std::string_view separator(std::string_view so_far, const Sentence& before, const Sentence& next) {
  const bool markup = !before.spans.empty() && before.spans.back().end == before.typed.size();
  if (markup) return next.after_space ? " " : "";
  constexpr std::u32string_view kWide = U"\u3002\uFF01\uFF1F\u300D\u300F";
  const char32_t last = document::character_before(so_far, so_far.size());
  return so_far.empty() || kWide.find(last) != std::u32string_view::npos ? "" : " ";
}

/// `parts` are the answers to the line's sentences. Several have one translation each.
Answer joined(const Line& line, std::span<Answer> parts) {
  Answer whole = std::move(parts.front());
  whole.line = line.number - 1;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    Translation& all = whole.translations.front();
    Translation& next = parts[i].translations.front();
    if (!next.text.empty()) {
      all.text.append(separator(all.text, line.sentences[i - 1], line.sentences[i]));
      all.text.append(next.text);
      whole.tokenized.append(whole.tokenized.empty() ? "" : " ").append(parts[i].tokenized);
    }
    append(all.tokens, next.tokens);
    all.score += next.score;
    all.log_prob += next.log_prob;
    all.cut = all.cut || next.cut;
    append(whole.source_tokens, parts[i].source_tokens);
    whole.words += parts[i].words;
  }
  return whole;
}

}  // namespace

bool LineTranslator::needs_attention(const Sentence& sentence, const Hypothesis& hypothesis) const {
  const auto inside = [&](const document::Hidden& hidden) {
    return hidden.stand_in.empty() && hidden.position > 0 &&
           hidden.position < std::ssize(sentence.source.ids);
  };
  return options_.alignments ||
         (options_.replace_unknown && std::ranges::count(hypothesis.words, data::kUnknownId) > 0) ||
         (preparer_.has_attention() && std::ranges::any_of(sentence.hidden, inside));
}

// Attention comes from a second pass over the finished translations, so the search keeps none.
LineTranslator::Judgements LineTranslator::judge(std::span<const Job> jobs,
                                                 std::span<const std::vector<Hypothesis>> found,
                                                 Scores scores) {
  Judgements all(jobs.size());
  std::vector<SentencePair> pairs;
  std::vector<Judgement*> places;
  bool with_attention = false;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    all[i].resize(found[i].size());
    for (std::size_t n = 0; n < found[i].size(); ++n) {
      const Hypothesis& hypothesis = found[i][n];
      const bool attends = needs_attention(*jobs[i].sentence, hypothesis);
      with_attention = with_attention || attends;
      const bool lacks_end = hypothesis.cut && scores == Scores::kNeeded;
      if (!attends && !lacks_end) continue;
      pairs.push_back({jobs[i].sentence->model_input(), hypothesis.words});
      places.push_back(&all[i][n]);
    }
  }
  std::vector<Judgement> judged = engine_.judge(pairs, search_.batch_size, with_attention);
  for (std::size_t i = 0; i < places.size(); ++i) *places[i] = std::move(judged[i]);
  return all;
}

bool LineTranslator::spell(const Job& job, std::span<Hypothesis> found,
                           std::span<const Judgement> judged) const {
  Sentence& sentence = *job.sentence;
  Speller speller(preparer_, options_, sentence);
  for (std::size_t n = 0; n < found.size(); ++n) {
    const bool was_judged = !judged[n].log_probs.empty();
    if (was_judged && found[n].cut) found[n].log_prob = static_cast<float>(judged[n].log_prob());
    speller.add(found[n], was_judged ? attention_of(judged[n], sentence) : std::vector<float>());
  }
  if (speller.lost_name()) {
    sentence.shows_names = false;
  } else if (speller.lost_stand_in()) {
    sentence.uses_stand_ins = false;
  } else if (speller.lost_term()) {
    sentence.requires_terms = false;
  } else {
    *job.answer = speller.take();
    return true;
  }
  return false;
}

std::vector<LineTranslator::Job> LineTranslator::attempt(std::span<const Job> jobs, Scores scores) {
  std::vector<Source> sources;
  sources.reserve(jobs.size());
  for (const Job& job : jobs) {
    const Requirements& requirements = job.sentence->requirements;
    sources.push_back(
        {job.sentence->model_input(), job.index, requirements.empty() ? nullptr : &requirements});
  }
  std::vector<std::vector<Hypothesis>> found = translate_with_retries(
      engine_, sources, search_, [this](auto words) { return preparer_.target().is_blank(words); });

  const Judgements judged = judge(jobs, found, scores);

  std::vector<char> answered(jobs.size());
  const auto spell_share = [&](std::size_t, std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      answered[i] = static_cast<char>(spell(jobs[i], found[i], judged[i]));
    }
  };
  data::in_shares(jobs.size(), threads_, spell_share, kSentencesWorthAThread);

  std::vector<Job> again;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (answered[i] != 0) continue;
    preparer_.encode(*jobs[i].sentence);
    again.push_back(jobs[i]);
  }
  return again;
}

std::vector<Answer> LineTranslator::translate(std::span<Line> lines, Scores scores) {
  std::vector<Job> jobs;
  for (Line& line : lines) {
    for (std::uint64_t n = 0; n < line.sentences.size(); ++n) {
      jobs.push_back({&line.sentences[n], line.place + (n << kPlaceBits), nullptr});
    }
  }
  std::vector<Answer> parts(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i].answer = &parts[i];
  while (!jobs.empty()) jobs = attempt(jobs, scores);

  std::vector<Answer> answers;
  answers.reserve(lines.size());
  std::span<Answer> rest(parts);
  for (const Line& line : lines) {
    answers.push_back(joined(line, rest.first(line.sentences.size())));
    rest = rest.subspan(line.sentences.size());
  }
  return answers;
}

std::vector<Answer> LineTranslator::score(std::span<const Line> lines) {
  std::vector<SentencePair> pairs(lines.size());
  std::ranges::transform(lines, pairs.begin(), [](const Line& line) {
    return SentencePair{line.sentences.front().model_input(), line.given.ids};
  });
  const std::vector<Judgement> judged =
      engine_.judge(pairs, search_.batch_size, options_.alignments);
  std::vector<Answer> answers;
  answers.reserve(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    Translation translation;
    translation.tokens = preparer_.target().vocabulary().split(lines[i].given.tokenized);
    translation.tokens.resize(lines[i].given.ids.size());
    translation.log_prob = judged[i].log_prob();
    const int positions = static_cast<int>(judged[i].log_probs.size());
    translation.score = translation.log_prob / length_divisor(positions, search_.length_penalty);
    Speller speller(preparer_, options_, lines[i].sentences.front());
    speller.add(std::move(translation), attention_of(judged[i], lines[i].sentences.front()));
    answers.push_back(speller.take());
    answers.back().line = lines[i].number - 1;
  }
  return answers;
}

}  // namespace baton::decode
