#pragma once

#include <string>
#include <string_view>

// Between ordinary text and the form that the Moses tokeniser gives a corpus:
//
//     He said, "I don't know."     He said , &quot; I don &apos;t know . &quot;
//
// `language` is a code such as "en". French, Italian and Catalan keep an apostrophe with the word
// before it. All others follow the English rules, as the Vietnamese side of IWSLT'15 does.

namespace baton::data {

/// Splits off punctuation, straightens quotation marks, and escapes. Text that is in that form
/// already stays as it is, and so do other tools' marks: `@@`, `@-@`, `▁`, `￭`, and in Vietnamese
/// the underscore of `học_sinh`.
std::string moses_tokenize(std::string_view text, std::string_view language);
/// The reverse. It also undoes those marks.
std::string moses_detokenize(std::string_view tokens, std::string_view language);

/// Writes & | < > ' " [ and ] as entities, and the reverse.
std::string moses_escape(std::string_view text);
std::string moses_unescape(std::string_view text);

}  // namespace baton::data
