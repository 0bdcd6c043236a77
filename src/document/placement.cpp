#include "src/document/placement.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "src/document/characters.h"

namespace baton::document {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_one_of(char32_t c, std::u32string_view set) {
  return set.find(c) != std::u32string_view::npos;
}

bool opens(const Span& span) {
  return span.text.starts_with('<') && span.text.find("</") == kNowhere &&
         !span.text.ends_with("/>");
}

bool closes(const Span& span) {
  return span.text.starts_with("</");
}

class Attention {
 public:
  Attention(std::span<const float> weights, int source_tokens, int target_tokens)
      : weights_(weights), sources_(source_tokens), targets_(target_tokens) {}

  /// The cut of the target that the least attention crosses, given this cut of the source.
  int cut(int position) const {
    if (position == 0) return 0;
    if (position >= sources_) return targets_;
    if (weights_.empty()) return (position * targets_ + sources_ / 2) / sources_;
    int best = 0;
    float most = 0;
    float gain = 0;
    for (int t = 0; t < targets_; ++t) {
      gain += share(t, 0, position) - 0.5F;
      if (gain > most) std::tie(best, most) = std::pair(t + 1, gain);
    }
    return best;
  }

  /// The run of target tokens that attends most clearly to this run of the source.
  std::pair<int, int> run(int first, int last) const {
    std::pair best(cut(first), cut(last));
    if (weights_.empty() || (first == 0 && last >= sources_)) return best;
    float most = 0;
    float gain = 0;
    for (int t = 0, start = 0; t < targets_; ++t) {
      if (gain <= 0) std::tie(start, gain) = std::pair(t, 0.0F);
      gain += share(t, first, last) - kClearShare;
      if (gain > most) std::tie(best, most) = std::pair(std::pair(start, t + 1), gain);
    }
    return best;
  }

 private:
  static constexpr float kClearShare = 0.4F;

  float share(int t, int first, int last) const {
    float sum = 0;
    for (int s = first; s < std::min(last, sources_); ++s) {
      sum += weights_[static_cast<std::size_t>(t) * sources_ + s];
    }
    return sum;
  }

  std::span<const float> weights_;
  int sources_;
  int targets_;
};

struct Edit {
  std::size_t offset;
  const Hidden* hidden;
  bool space_before = false;
  bool space_after = false;
};

/// Moves an offset out of any word, and to the side of the spaces that the span leans on.
Edit insertion(std::string_view text, std::string_view sentence, const Hidden& hidden,
               std::size_t offset) {
  const Span& span = hidden.span;
  const char32_t before = character_before(sentence, span.begin);
  const char32_t after = character_at(sentence, span.end);
  Edit edit{offset, &hidden, span.begin > 0 && is_space(before),
            span.end < sentence.size() && is_space(after)};
  const bool leans_on_next =
      !is_space(after) && (is_space(before) || (opens(span) && span.kind != Span::Kind::kWord));
  const bool back = leans_on_next && offset < text.size();
  while (is_inside_word(text, edit.offset)) {
    edit.offset = back ? previous_offset(text, edit.offset) : next_offset(text, edit.offset);
  }
  while (leans_on_next && edit.offset < text.size() && text[edit.offset] == ' ') ++edit.offset;
  return edit;
}

/// Writes text and spans in turn, with the spaces between them.
class Writer {
 public:
  void text(std::string_view part) {
    if (part.empty()) return;
    const char32_t next = character_at(part, 0);
    const bool ends_clause = is_one_of(next, U".,;:!?)]\"\u201D\u3002\uFF0C") &&
                             !is_alphanumeric(character_at(part, next_offset(part, 0)));
    // Whatever else touched an address would become a part of it.
    if (next != U' ' && !ends_clause && (space_wanted_ || after_word_)) out_ += ' ';
    space_wanted_ = after_word_ = false;
    out_ += part;
  }

  void stand_in(const Span& span) {
    if (space_wanted_ || after_word_) out_ += ' ';
    space_wanted_ = after_word_ = false;
    out_ += span.text;
  }

  void inserted(const Edit& edit) {
    const bool word = edit.hidden->span.kind == Span::Kind::kWord;
    const char32_t last = character_before(out_, out_.size());
    const bool would_touch = word && (after_word_ || !is_one_of(last, U"([\"\u201C>"));
    if (last != U' ' && (edit.space_before || space_wanted_ || would_touch)) out_ += ' ';
    out_ += edit.hidden->span.text;
    space_wanted_ = edit.space_after;
    after_word_ = word;
  }

  std::string take() { return std::move(out_); }

 private:
  std::string out_;
  bool space_wanted_ = false;
  bool after_word_ = false;
};

}  // namespace

std::string hide(std::string_view sentence, std::span<Hidden> spans) {
  std::string text;
  std::size_t done = 0;
  for (Hidden& hidden : spans) {
    text += sentence.substr(done, hidden.span.begin - done);
    done = hidden.span.end;
    const bool word_before = is_in_word(character_before(text, text.size()));
    const bool word_after = is_in_word(character_at(sentence, done));
    const bool stands = !hidden.stand_in.empty();
    if (word_before && stands) text += ' ';
    hidden.offset = text.size();
    text += hidden.stand_in;
    if (word_after && (word_before || stands)) text += ' ';
  }
  return text.append(sentence.substr(done));
}

std::size_t find_stand_in(std::string_view translation, std::string_view stand_in) {
  const std::size_t at = translation.find(stand_in);
  if (at == kNowhere || translation.find(stand_in, at + 1) != kNowhere) return kNowhere;
  const std::size_t end = at + stand_in.size();
  const char32_t before = character_before(translation, at);
  const char32_t after = character_at(translation, end);
  // As in "23rd", "$23", "23%", "23,000" and "23-year-old", where the model has read a quantity.
  const bool joined =
      is_in_word(before) || is_in_word(after) || is_one_of(before, U"$-.,") ||
      is_one_of(after, U"%-") ||
      (is_one_of(after, U".,:/") && is_alphanumeric(character_at(translation, end + 1)));
  return joined ? kNowhere : at;
}

std::vector<int> target_positions(std::span<const Hidden> spans, std::span<const float> attention,
                                  int source_tokens, int target_tokens) {
  const Attention weights(attention, source_tokens, target_tokens);
  std::vector<std::size_t> removed;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    if (spans[i].stand_in.empty()) removed.push_back(i);
  }
  std::vector<int> positions(spans.size());
  for (std::size_t r = 0; r < removed.size(); ++r) {
    const Hidden& hidden = spans[removed[r]];
    if (r + 1 < removed.size() && opens(hidden.span) && closes(spans[removed[r + 1]].span)) {
      std::tie(positions[removed[r]], positions[removed[r + 1]]) =
          weights.run(hidden.position, spans[removed[r + 1]].position);
      ++r;
    } else {
      positions[removed[r]] = weights.cut(hidden.position);
    }
  }
  int earliest = 0;
  for (const std::size_t i : removed) earliest = positions[i] = std::max(earliest, positions[i]);
  return positions;
}

std::size_t offset_after(std::string_view text, std::string_view start) {
  auto left = std::ssize(start) - std::ranges::count(start, ' ');
  std::size_t at = 0;
  while (at < text.size() && left > 0) {
    const std::size_t next = next_offset(text, at);
    if (text[at] != ' ') left -= static_cast<std::ptrdiff_t>(next - at);
    at = next;
  }
  return at;
}

std::string restore(std::string_view translation, std::string_view sentence,
                    std::span<const Hidden> spans, std::span<const std::size_t> offsets) {
  std::vector<Edit> edits;
  std::size_t earliest = 0;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    if (!spans[i].stand_in.empty()) {
      edits.push_back({find_stand_in(translation, spans[i].stand_in), &spans[i]});
      continue;
    }
    Edit& edit = edits.emplace_back(insertion(translation, sentence, spans[i], offsets[i]));
    earliest = edit.offset = std::max(earliest, edit.offset);
  }
  std::ranges::stable_sort(edits, {}, [](const Edit& edit) {
    return std::pair(edit.offset, edit.hidden->stand_in.size());
  });

  Writer writer;
  std::size_t done = 0;
  for (const Edit& edit : edits) {
    writer.text(translation.substr(done, edit.offset - done));
    done = edit.offset + edit.hidden->stand_in.size();
    if (edit.hidden->stand_in.empty()) {
      writer.inserted(edit);
    } else {
      writer.stand_in(edit.hidden->span);
    }
  }
  writer.text(translation.substr(done));
  return writer.take();
}

}  // namespace baton::document
