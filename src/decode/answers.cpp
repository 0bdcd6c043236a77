#include "src/decode/answers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "data/text/text.h"
#include "src/base/json.h"

namespace baton::decode {
namespace {

/// `item(token)` for each token of a translation, with `separator` between them.
template <typename Item>
std::string for_each_token(const Translation& translation, std::string_view separator,
                           const Item& item) {
  std::string text;
  for (std::size_t token = 0; token < translation.tokens.size(); ++token) {
    text.append(token > 0 ? separator : "").append(item(token));
  }
  return text;
}

/// As Marian writes them: SOURCE-TARGET pairs, or each token's weights with commas between them.
std::string alignment_text(const Answer& answer, const Translation& translation, Alignments kind) {
  if (answer.source_tokens.empty()) return "";
  return for_each_token(translation, " ", [&](std::size_t token) {
    return kind == Alignments::kHard
               ? fmt::format("{}-{}", translation.alignment[token], token)
               : fmt::format("{:.4f}", fmt::join(translation.attention[token], ","));
  });
}

store::NestedJson alignment_json(const Answer& answer, const Translation& translation,
                                 Alignments kind) {
  if (answer.source_tokens.empty()) return {"[]"};
  return {fmt::format("[{}]", for_each_token(translation, ",", [&](std::size_t token) {
                        return kind == Alignments::kHard
                                   ? std::to_string(translation.alignment[token])
                                   : fmt::format("[{:.6f}]",
                                                 fmt::join(translation.attention[token], ","));
                      }))};
}

std::string json_line(const Answer& answer, Alignments alignments) {
  std::vector<std::string> translations;
  for (const Translation& translation : answer.translations) {
    store::Record record{{"text", translation.text},
                         {"score", translation.score},
                         {"log_prob", translation.log_prob},
                         {"tokens", translation.tokens}};
    if (translation.cut) record.set("cut", true);
    if (alignments != Alignments::kNone) {
      record.set(alignments == Alignments::kHard ? "alignment" : "attention",
                 alignment_json(answer, translation, alignments));
    }
    translations.push_back(record.line());
  }
  return store::Record{
      {"line", answer.line},
      {"source_tokens", answer.source_tokens},
      {"translations", store::NestedJson{fmt::format("[{}]", fmt::join(translations, ","))}}}
      .line();
}

std::string text_line(const Answer& answer, const Translation& translation, const Layout& layout) {
  const bool aligned = layout.alignments != Alignments::kNone;
  std::string line = translation.text;
  if (aligned || layout.format == OutputFormat::kNbest) {
    data::replace_all(line, "|||", "&#124;&#124;&#124;");
  }
  if (layout.format == OutputFormat::kNbest) {
    line = fmt::format("{} ||| {} ||| log_prob= {:.6f} ||| {:.6f}", answer.line, line,
                       translation.log_prob, translation.score);
  } else if (layout.given_targets) {
    line = fmt::format("{:.6f}", translation.log_prob);
  }
  if (aligned) line += " ||| " + alignment_text(answer, translation, layout.alignments);
  return line + '\n';
}

}  // namespace

std::string format_answers(std::span<const Answer> answers, const Layout& layout) {
  std::string text;
  for (const Answer& answer : answers) {
    if (layout.format == OutputFormat::kJson) {
      text += json_line(answer, layout.alignments);
      continue;
    }
    for (const Translation& translation : answer.translations) {
      text += text_line(answer, translation, layout);
    }
  }
  return text;
}

}  // namespace baton::decode
