#pragma once

#include <filesystem>

#include "parallel/metering/usage.h"

// The spans of a run, as files in its folder. docs/reports.md describes both.

namespace baton::report {

inline constexpr const char* kTimelineFile = "timeline.json";
/// Its spans' names are cut to this length.
inline constexpr std::size_t kTimelineNameBytes = 60;

/// A few updates in a row, for `baton report`.
void write_timeline(const std::filesystem::path& folder, const parallel::Usage& usage);

/// All spans, in Chrome's trace event format.
void write_trace(const std::filesystem::path& folder, const parallel::Usage& usage);

/// Removes what a killed run has half written of these two.
void discard_unfinished_spans(const std::filesystem::path& folder);

}  // namespace baton::report
