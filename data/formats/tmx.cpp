// Pairs from a TMX translation memory. data/formats/pair_source.h declares it.
//
//     <tu> <tuv xml:lang="vi"><seg>…</seg></tuv> <tuv xml:lang="en"><seg>…</seg></tuv> </tu>

#include <expat.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <exception>
#include <map>
#include <new>
#include <utility>

#include "data/formats/column_names.h"
#include "data/formats/pair_source.h"
#include "data/io/line_reader.h"
#include "data/text/text.h"

namespace baton::data {
namespace {

constexpr std::size_t kMaxLanguages = 1024;

/// These hold the formatting codes of the original document, and not its text.
constexpr std::string_view kCodeElements[] = {"bpt", "ept", "it", "ph", "ut"};

class Tmx final : public PairSource {
 public:
  Tmx(LineReader reader, const FormatOptions& options, Notes& notes)
      : reader_(std::move(reader)),
        wanted_(options.names[0].empty() ? options.languages : options.names),
        columns_flag_(options.columns_flag),
        names_(options),
        notes_(notes),
        // The text is UTF-8 by now, whatever its declaration says.
        parser_(XML_ParserCreate("UTF-8"), XML_ParserFree) {
    if (!parser_) throw std::bad_alloc();
    XML_Parser parser = parser_.get();
    XML_SetUserData(parser, this);
    XML_SetElementHandler(parser, handler<&Tmx::open>, handler<&Tmx::close>);
    XML_SetCharacterDataHandler(parser, handler<&Tmx::add_text>);
    // expat itself opens nothing. Without these two it would leave an entity's text out in silence.
    XML_SetSkippedEntityHandler(parser, handler<&Tmx::refuse_entity>);
    XML_SetExternalEntityRefHandler(
        parser, [](XML_Parser, const char*, const char*, const char*, const char*) { return 0; });
  }

  bool next(std::string& source, std::string& target) override {
    while (ready_.empty() && !ended_) parse_block();
    if (ready_.empty()) return false;
    source = std::move(ready_.front().sides[0].text);
    target = std::move(ready_.front().sides[1].text);
    line_ = ready_.front().line;
    ready_.pop_front();
    return true;
  }

  std::int64_t line() const override { return line_; }

 private:
  using Scores = std::array<int, 2>;

  /// The best <tuv> so far for one side of a unit.
  struct Variant {
    int score = 0;
    std::string language;
    std::string rival;  ///< Another language that fits as well.
    std::string text;
  };
  struct Unit {
    std::array<Variant, 2> sides;
    std::int64_t line = 0;
  };

  /// Calls `Method` for expat, through whose C code no exception may pass.
  template <auto Method, typename... Arguments>
  static void handler(void* data, Arguments... arguments) {
    auto& self = *static_cast<Tmx*>(data);
    if (self.fault_) return;
    try {
      (self.*Method)(arguments...);
    } catch (...) {
      self.fault_ = std::current_exception();
      XML_StopParser(self.parser_.get(), XML_FALSE);
    }
  }

  Place here() const {
    return {reader_.name(), static_cast<std::int64_t>(XML_GetCurrentLineNumber(parser_.get()))};
  }
  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(reader_.name(), here().line, problem);
  }
  [[noreturn]] void fail_too_long() const {
    fail(fmt::format("a unit or a tag is longer than the limit of {} MiB", kMaxLineBytes >> 20));
  }

  void parse_block() {
    ended_ = !reader_.next_block(block_);
    bytes_since_tag_ += block_.size();
    const XML_Status status =
        XML_Parse(parser_.get(), block_.data(), static_cast<int>(block_.size()), ended_ ? 1 : 0);
    if (fault_) std::rethrow_exception(fault_);
    if (status != XML_STATUS_OK) {
      const XML_Error error = XML_GetErrorCode(parser_.get());
      if (error == XML_ERROR_EXTERNAL_ENTITY_HANDLING) {
        fail("refers to an entity outside the file, and those are never loaded");
      }
      fail(fmt::format("is not well-formed XML in UTF-8 or UTF-16: {}{}", XML_ErrorString(error),
                       ended_ ? "; the file is probably incomplete" : ""));
    }
    if (bytes_since_tag_ > kMaxLineBytes + block_.size()) fail_too_long();
    if (ended_ && !has_pairs_ && !scores_.empty()) fail_without_pairs();
  }

  [[noreturn]] void fail_without_pairs() const {
    constexpr int kShown = 20;
    std::string found;
    int count = 0;
    for (const auto& entry : scores_) {
      if (count++ < kShown) found.append(found.empty() ? "" : ", ").append(quote(entry.first));
    }
    throw InputError(fmt::format(
        "{}: no unit has both {} and {}; its languages are {}, so give two of them as --src and "
        "--tgt, or as {}",
        reader_.name(), wanted_[0], wanted_[1], found, columns_flag_));
  }

  void refuse_entity(const char* name, int /*is_parameter*/) const {
    fail(fmt::format("the entity {} is not defined in the file, and nothing outside it is loaded",
                     quote(name)));
  }

  void open(std::string_view element, const char** attributes) {
    bytes_since_tag_ = 0;
    if (++depth_ == 1 && element != "tmx") {
      fail(fmt::format("is XML but not TMX: it starts with the element {}", quote(element)));
    }
    if (depth_ > kMaxNesting)
      fail(fmt::format("is nested past the limit of {} levels", kMaxNesting));
    if (segment_depth_ > 0) {
      if (code_depth_ > 0 || std::ranges::count(kCodeElements, element) == 0) return;
      code_depth_ = depth_;
      notes_.add(here(), "an inline formatting code is left out");
    } else if (element == "tu") {
      unit_ = {.line = here().line};
    } else if (element == "tuv") {
      language_.clear();
      for (; *attributes != nullptr; attributes += 2) {
        const std::string_view name = attributes[0];
        if (name == "xml:lang" || name == "lang") language_ = attributes[1];
      }
    } else if (element == "seg") {
      segment_depth_ = depth_;
      text_.clear();
    }
  }

  void add_text(const char* text, int size) {
    if (segment_depth_ == 0 || code_depth_ > 0) return;
    text_.append(text, static_cast<std::size_t>(size));
    if (text_.size() > kMaxLineBytes) fail_too_long();
  }

  void close(std::string_view element) {
    if (depth_ == code_depth_) code_depth_ = 0;
    if (depth_ == segment_depth_) {
      segment_depth_ = 0;
      end_segment();
    } else if (segment_depth_ == 0 && element == "tu") {
      end_unit();
    }
    --depth_;
  }

  Scores scores_of_language() {
    constexpr std::size_t kLongestTag = 80;
    language_.resize(std::min(language_.size(), kLongestTag));
    if (const auto known = scores_.find(language_); known != scores_.end()) return known->second;
    if (scores_.size() == kMaxLanguages) {
      fail(fmt::format("has more than the limit of {} languages", kMaxLanguages));
    }
    Scores scores = {names_.score(language_, 0), names_.score(language_, 1)};
    // With --src=pt-BR and --tgt=pt-PT, neither may stand in for the other.
    if (scores[0] != scores[1]) *std::ranges::min_element(scores) = 0;
    return scores_[language_] = scores;
  }

  void end_segment() {
    const Scores scores = scores_of_language();
    for (std::size_t side = 0; side < 2; ++side) {
      Variant& best = unit_.sides[side];
      if (scores[side] > best.score) {
        best = {scores[side], language_, "", text_};
      } else if (scores[side] == best.score && language_ != best.language && best.score > 0) {
        best.rival = language_;
      } else if (scores[side] > 0) {
        notes_.add(here(), "a unit's second text in the same language is left out");
      }
    }
  }

  void end_unit() {
    const Place place = {reader_.name(), unit_.line};
    Unit unit = std::exchange(unit_, {.line = place.line});
    const auto& [source, target] = unit.sides;
    if (source.score == 0 || target.score == 0 || source.language == target.language) {
      return notes_.warn(place, "a unit that lacks one of the two languages is skipped");
    }
    for (Variant& side : unit.sides) {
      if (!side.rival.empty()) {
        throw InputError(
            place.file, place.line,
            fmt::format("has both {} and {}; choose with {}={},{}", quote(side.language),
                        quote(side.rival), columns_flag_, source.language, target.language));
      }
      join_lines(side.text, place, notes_);
    }
    if (!std::exchange(has_pairs_, true)) {
      notes_.add(place, fmt::format("TMX; {} is {} and {} is {}", wanted_[0],
                                    quote(source.language), wanted_[1], quote(target.language)));
    }
    ready_.push_back(std::move(unit));
  }

  LineReader reader_;
  std::array<std::string, 2> wanted_;
  std::string_view columns_flag_;
  ColumnNames names_;
  Notes& notes_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_;
  std::exception_ptr fault_;
  std::string block_;
  std::size_t bytes_since_tag_ = 0;  ///< It bounds what expat holds back.
  bool ended_ = false;

  std::size_t depth_ = 0;
  std::size_t segment_depth_ = 0;  ///< Of the open <seg>, or 0.
  std::size_t code_depth_ = 0;     ///< Of the outermost open formatting code, or 0.
  std::string language_;
  std::string text_;
  Unit unit_;

  std::map<std::string, Scores> scores_;  ///< Of each language met so far.
  std::deque<Unit> ready_;                ///< The pairs of the last block.
  bool has_pairs_ = false;
  std::int64_t line_ = 0;
};

}  // namespace

std::unique_ptr<PairSource> open_tmx(LineReader reader, const FormatOptions& options,
                                     Notes& notes) {
  return std::make_unique<Tmx>(std::move(reader), options, notes);
}

}  // namespace baton::data
