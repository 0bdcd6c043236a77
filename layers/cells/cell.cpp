#include "layers/cells/cell.h"

#include <array>

namespace baton::cells {

const Kind& kind_of(UnitType type) {
  static const std::array kinds{lstm(), gru(), layer_norm_lstm()};  // In the order of UnitType.
  return kinds.at(static_cast<std::size_t>(type));
}

}  // namespace baton::cells
