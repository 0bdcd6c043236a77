#include "src/train/schedule/divergence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace baton::train {
namespace {

constexpr double kMaxPerplexity = 1e20;
/// More than it takes to halve the largest loss scale of fp16 down to one.
constexpr int kMaxSkippedInARow = 30;

}  // namespace

void check_perplexity(double perplexity, std::string_view kind, std::int64_t step) {
  if (perplexity <= kMaxPerplexity) return;
  throw Diverged(fmt::format("the {} perplexity is {:.3g} at step {}", kind, perplexity, step));
}

void check_skipped(const parallel::StepTotals& totals, std::int64_t step) {
  if (totals.skipped_in_a_row < kMaxSkippedInARow) return;
  throw Diverged(fmt::format("the gradients of the {} updates up to step {} were not finite",
                             totals.skipped_in_a_row, step));
}

void check_weights(const parallel::Snapshot& state, std::int64_t step) {
  for (const HostTensor& tensor : state.weights) {
    if (std::ranges::all_of(tensor.values, [](float x) { return std::isfinite(x); })) continue;
    throw Diverged(fmt::format("{} is not finite at step {}", tensor.name, step));
  }
}

}  // namespace baton::train
