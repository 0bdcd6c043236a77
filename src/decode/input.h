#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "src/decode/saved_model.h"

namespace baton::decode {

/// Lines that are translated together.
struct Chunk {
  std::vector<Line> lines;
  std::size_t sentences = 0;

  void add(Line line) {
    sentences += line.sentences.size();
    lines.push_back(std::move(line));
  }
};

/// One file or call on its way through a model. It holds lines to the limits, and warns of whatever
/// is cut, with the line's number.
class Input {
 public:
  /// Messages call the lines `name`. With a `targets_name`, given translations are scored.
  Input(SavedModel& model, const TranslateOptions& options, std::string name,
        std::string targets_name = "");

  /// `beside` is the line's prefix, or its given translation. Both are valid UTF-8. Throws
  /// data::InputError for a line that is too long, and can be used again after that.
  Line read(std::string_view text, std::int64_t number, std::string_view beside = {});
  /// Translates or scores the lines, for printing in the model's layout.
  std::vector<Answer> answer(Chunk& chunk);
  /// What `answer` does with its answers: warns of translations that were cut.
  void review(std::span<const Answer> answers);
  /// Warns about the input as a whole.
  void finish() const;

  /// For the next line that is read.
  void set_place(std::uint64_t place) { place_ = place; }

 private:
  /// The limits and counts of one language.
  struct Tally {
    std::string name;
    std::string_view language;
    std::string_view flag;  // The one that sets `max_length`.
    int max_length = 0;
    bool pieces = false;
    std::int64_t cut = 0;
    std::int64_t tokens = 0;
    std::int64_t unknown = 0;

    void check_bytes(std::string_view text, std::int64_t number) const;
    void add(const Encoding& encoding, std::int64_t number);
    void finish() const;
  };

  void check_prefix(const Sentence& sentence, std::int64_t number) const;

  SavedModel& model_;
  bool scoring_;
  TranslateOptions options_;
  std::shared_ptr<const document::Glossary> glossary_;
  Tally sources_;
  Tally targets_;
  std::uint64_t place_ = 0;
  std::int64_t outputs_cut_ = 0;
};

}  // namespace baton::decode
