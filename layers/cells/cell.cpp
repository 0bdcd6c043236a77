#include "layers/cells/cell.h"

#include <array>

namespace baton::cells {

const Kind& kind_of(UnitType type) {
  static const std::array kinds{lstm(), gru(), layer_norm_lstm()};  // In the order of UnitType.
  return kinds.at(static_cast<std::size_t>(type));
}

fused::Cell as_fused(const Pass& pass, const Wiring& wiring) {
  fused::Cell cell{.type = wiring.type, .forget_bias = wiring.forget_bias};
  const std::vector<ParameterShape>& shapes = kind_of(wiring.type).parameters;
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    auto& pair = shapes[index].start ? cell.vectors : cell.matrices;
    pair.at(pair[0] ? 1 : 0) = pass.weights(wiring.parameters[index]);
  }
  return cell;
}

}  // namespace baton::cells
