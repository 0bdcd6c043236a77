#include "layers/backend/cpu/kernels/rows.h"

#include <algorithm>

#include "layers/backend/cpu/kernels/vector_math.h"

namespace baton::cpu {
namespace {

template <typename Term>
void write(float* to, std::int64_t cols, const float* addend, const Term& term) {
  if (addend != nullptr) {
    generate(to, cols, [=](std::int64_t j) { return addend[j] + term(j); });
  } else {
    generate(to, cols, term);
  }
}

BATON_VECTORISED void write_masked(float* to, std::int64_t cols, const float* addend,
                                   const float* from, RowMask mask) {
  if (mask.threshold == 0) {
    write(to, cols, addend, [=](std::int64_t j) { return from[j]; });
  } else {
    write(to, cols, addend, [=](std::int64_t j) { return from[j] * mask(j); });
  }
}

}  // namespace

void combine(float* to, std::int64_t cols, const float* addend, const float* from, RowMask mask) {
  if (from != nullptr) {
    write_masked(to, cols, addend, from, mask);
  } else if (addend == nullptr) {
    std::fill_n(to, cols, 0.0F);
  } else if (addend != to) {
    std::copy_n(addend, cols, to);
  }
}

}  // namespace baton::cpu
