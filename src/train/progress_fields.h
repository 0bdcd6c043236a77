#pragma once

#include <tuple>

#include "parallel/comm/encoding.h"
#include "src/store/checkpoint.h"

// What parallel::encode sends of a run's progress. The bindings stop compiling when a struct gains
// a field.

namespace baton::store {

inline auto fields_of(Plateau& plateau) {
  auto& [basis, best, stale, cuts] = plateau;
  return std::tie(basis, best, stale, cuts);
}

inline auto fields_of(Progress& progress) {
  auto& [step, position, period, vocabularies, corpus, dev_set, score, plateau] = progress;
  auto& [epoch, batch] = position;
  auto& [steps, sentences, target_words, skipped, loss, gradient_norm] = period;
  return std::tie(step, epoch, batch, steps, sentences, target_words, skipped, loss, gradient_norm,
                  vocabularies, corpus, dev_set, score, plateau);
}

}  // namespace baton::store
