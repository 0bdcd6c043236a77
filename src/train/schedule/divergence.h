#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "parallel/runtime/executor.h"

namespace baton::train {

/// Training has gone beyond repair. The message is the symptom.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Each of these throws Diverged if it sees the signs.

/// `kind` is "training" or "dev".
void check_perplexity(double perplexity, std::string_view kind, std::int64_t step);
void check_skipped(const parallel::StepTotals& totals, std::int64_t step);
void check_weights(const parallel::Snapshot& state, std::int64_t step);

}  // namespace baton::train
