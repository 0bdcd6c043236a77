#include "src/decode/stand_ins.h"

#include <algorithm>
#include <utility>

#include "data/text/letters.h"
#include "src/decode/preparer.h"

namespace baton::decode {
namespace {

using document::Referent;
using Texts = std::vector<std::string>;

/// Models copy numbers in any language, except that they spell out small and round ones.
Texts numbers() {
  Texts texts;
  for (int number = 23; number < 100; ++number) {
    if (number % 5 != 0 && number != 24) texts.push_back(std::to_string(number));
  }
  return texts;
}

/// Those that both sides know, with the fewest tokens first.
Texts known(const Texts& texts, TextCodec& source, TextCodec& target) {
  std::multimap<std::size_t, std::string> by_tokens;
  for (const std::string& text : texts) {
    const std::vector<std::int32_t> read = source.ids_of(text);
    const std::vector<std::int32_t> written = target.ids_of(text);
    if (knows_all(read) && knows_all(written))
      by_tokens.emplace(read.size() + written.size(), text);
  }
  Texts ranked;
  for (auto& entry : by_tokens) ranked.push_back(std::move(entry.second));
  return ranked;
}

}  // namespace

StandIns::StandIns(TextCodec& source, TextCodec& target)
    : choices_{{Referent::kNone, numbers()},
               {Referent::kPerson, {"John", "David", "Chris", "Steve", "Michael", "Paul"}},
               {Referent::kWoman, {"Mary", "Jane", "Sarah", "Lisa", "Susan", "Anna"}},
               {Referent::kPlace, {"Boston", "London", "Chicago", "Paris", "Seattle", "Berlin"}}} {
  for (auto& [referent, texts] : choices_) texts = known(texts, source, target);
}

void StandIns::choose(Sentence& sentence, bool in_capitals) const {
  const auto occurs = [&](const std::string& text) {
    const auto has = [&](const std::string& in) { return in.find(text) != std::string::npos; };
    return has(sentence.typed) || has(sentence.prefix) ||
           std::ranges::any_of(sentence.terms, has, &document::Span::text);
  };
  std::map<Referent, std::size_t> used;
  const auto next = [&](Referent referent) {
    const Texts& texts = choices_.at(referent);
    for (std::size_t& index = used[referent]; index < texts.size();) {
      std::string text = texts[index++];
      if (in_capitals) text = data::to_upper(text, "en");
      if (!occurs(text)) return text;
    }
    return std::string();
  };
  for (document::Hidden& hidden : sentence.hidden) {
    if (hidden.span.kind != document::Span::Kind::kWord) continue;
    hidden.stand_in = next(hidden.span.referent);
    if (hidden.stand_in.empty()) hidden.stand_in = next(Referent::kNone);
  }
}

}  // namespace baton::decode
