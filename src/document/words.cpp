#include "src/document/words.h"

#include <unicode/locid.h>
#include <unicode/unistr.h>

#include <utility>

#include "data/text/text.h"
#include "data/text/vietnamese.h"
#include "src/document/characters.h"

namespace baton::document {

std::vector<Word> words_of(std::string_view text) {
  std::vector<Word> words;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    do end = next_offset(text, end);
    while (is_inside_word(text, end));
    if (is_space(character_at(text, begin))) continue;
    Word word{begin, end, std::string(text.substr(begin, end - begin)), {}};
    data::normalize_nfc(word.exact);
    data::fold_vietnamese_tones(word.exact);
    if (word.exact == "\u2019") word.exact = "'";
    icu::UnicodeString::fromUTF8(word.exact)
        .toLower(icu::Locale::getRoot())
        .toUTF8String(word.small);
    words.push_back(std::move(word));
  }
  return words;
}

}  // namespace baton::document
