#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "data/formats/pair_source.h"

namespace baton::data {

/// The source's and the target's column, from 0.
using Columns = std::array<std::size_t, 2>;

/// Recognises what headers, JSON keys and TMX tags call the source and the target: a language's
/// code or name, such as "en-US", "eng" or "Tiếng Anh", or a role, such as "Source text".
class ColumnNames {
 public:
  struct Match {
    enum Kind : std::uint8_t { kNone, kAmbiguous, kByRole, kByLanguage };
    Kind kind = kNone;
    Columns columns{};

    bool found() const { return kind > kAmbiguous; }
  };

  /// If `options` has names for the columns, only those are recognised.
  explicit ColumnNames(const FormatOptions& options);

  /// The columns among `names`. It is `kNone` unless both sides have a candidate.
  Match find(std::span<const std::string> names) const;

  /// How well `name` stands for the language of `side`: 0 is not at all, and more is better.
  int score(std::string_view name, std::size_t side) const;

  /// Whether `names` are a header though `find` finds nothing: two are different languages, or just
  /// one is a language's name.
  bool names_languages(std::span<const std::string> names) const;

  /// Whether a header's roles disagree with language codes in a row below it, as "source" and
  /// "target" do with "en" and "vi" under --src=vi.
  bool contradicts(const Match& header, std::span<const std::string> row) const;

 private:
  std::array<std::string, 2> given_;
  std::array<std::string, 2> tags_;                              ///< --src and --tgt, as words.
  std::array<std::map<std::string, std::string>, 2> spellings_;  ///< Each with its language's code.
};

/// Whether `values` count up by one. A column "id" or "no" is then no Indonesian or Norwegian.
bool are_row_numbers(std::span<const std::string_view> values);

/// Whether `name` only numbers a column, as R's "V1" and a spreadsheet's "Column 2" do.
bool is_placeholder(std::string_view name);

/// `cells` with their numbers, and the advice to choose two with `flag`.
std::string ask_for_columns(std::span<const std::string> cells, std::string_view flag);

}  // namespace baton::data
