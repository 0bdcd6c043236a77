#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton::document {

/// What a name stands for. A person who is not known to be a woman is a `kPerson`.
enum class Referent : std::uint8_t { kNone, kPerson, kWoman, kPlace };

/// A part of a line that the model does not translate.
struct Span {
  enum class Kind : std::uint8_t {
    kWord,    ///< An address or a format slot, which has a place in the grammar.
    kMarkup,  ///< A run of tags and emoji, without which the sentence is still whole.
    kBlock,   ///< Such a run with a tag that ends a sentence, such as <br> or </p>.
  };

  std::size_t begin = 0;  ///< In bytes.
  std::size_t end = 0;
  Kind kind = Kind::kWord;
  std::string text;  ///< What the translation gets.
  Referent referent = Referent::kNone;
};

/// The web and mail addresses, handles, tags, code, format slots and emoji of a line, in order.
std::vector<Span> find_spans(std::string_view line);

/// Does now what the first call of `find_spans` would have to.
void compile_span_pattern();

/// The bullet, number or sign of a heading that a line starts with. Its text has the indentation.
std::optional<Span> find_list_marker(std::string_view line);

/// Joins markup that only white space parts, and words that nothing parts.
void merge_neighbours(std::string_view line, std::vector<Span>& spans);

}  // namespace baton::document
