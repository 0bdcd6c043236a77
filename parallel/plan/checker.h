#pragma once

#include "parallel/plan/program.h"

namespace baton::parallel {

/// Throws std::logic_error, naming the rank and the action, unless a program is safe and complete:
///
/// - It cannot deadlock, even if each rank's transfers run one at a time, in the order of their
///   starts, and each holds all its ranks until it is done.
/// - Nothing is used before it is there, and no slot is reused while it is needed or in transit.
/// - Every micro-batch goes through every pass, and every gradient is summed, before the update.
void check(const Program& program, const Model& model);

}  // namespace baton::parallel
