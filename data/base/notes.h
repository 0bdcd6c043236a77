#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace baton::data {

/// A line of a file, from 1.
struct Place {
  std::string_view file;
  std::int64_t line = 0;
};

/// What a reader dropped, cut, skipped or guessed: each kind once, with its count and first place.
class Notes {
 public:
  struct Note {
    std::string what;
    std::string file;
    std::int64_t line = 0;
    std::int64_t count = 0;
    bool warning = false;  ///< The user may be losing text, or teaching the model something wrong.

    /// Such as "train.csv, line 4: an empty row is skipped (3 in all)".
    std::string text() const;
  };

  /// `what` describes one case, and is the same for all cases of its kind.
  void add(Place place, std::string_view what) { add(place, what, 1, false); }
  void warn(Place place, std::string_view what) { add(place, what, 1, true); }
  void append(const Notes& other);

  const std::vector<Note>& all() const { return notes_; }

 private:
  void add(Place place, std::string_view what, std::int64_t count, bool warning);

  std::vector<Note> notes_;
};

}  // namespace baton::data
