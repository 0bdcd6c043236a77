#pragma once

#include "data/base/notes.h"
#include "src/base/console.h"

namespace baton::train {

/// Logs what a reader dropped, cut, skipped or guessed.
inline void report_notes(const data::Notes& notes) {
  for (const data::Notes::Note& note : notes.all()) {
    (note.warning ? report::warn : report::say)(note.text());
  }
}

}  // namespace baton::train
