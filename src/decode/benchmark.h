#pragma once

#include "data/io/line_reader.h"
#include "src/base/json.h"
#include "src/decode/saved_model.h"

namespace baton::decode {

/// The timings that --benchmark asks for. They cover all the work from lines of text in memory to
/// the text that would be printed.
store::Record benchmark(SavedModel& model, data::LineReader& input);

}  // namespace baton::decode
