#include "data/base/notes.h"

#include <fmt/format.h>

#include <algorithm>

namespace baton::data {

std::string Notes::Note::text() const {
  return fmt::format("{}, line {}: {}{}", file, line, what,
                     count > 1 ? fmt::format(" ({} in all)", count) : "");
}

void Notes::append(const Notes& other) {
  for (const Note& note : other.notes_) {
    add({note.file, note.line}, note.what, note.count, note.warning);
  }
}

void Notes::add(Place place, std::string_view what, std::int64_t count, bool warning) {
  const auto known = std::ranges::find(notes_, what, &Note::what);
  if (known != notes_.end()) {
    known->count += count;
  } else {
    notes_.push_back({std::string(what), std::string(place.file), place.line, count, warning});
  }
}

}  // namespace baton::data
