#include "layers/parameters.h"

namespace baton {

op::Draw ParameterSpec::initial_values(std::uint64_t seed, const Tensor& to,
                                       std::int64_t first) const {
  std::uint64_t key = random::key_for(seed, random::Use::kWeights, 0);
  for (const char letter : name) key = random::derive(key, static_cast<unsigned char>(letter));
  return {.to = to,
          .distribution = distribution,
          .scale = scale,
          .key = key,
          .first_index = first_row * cols + first};
}

}  // namespace baton
