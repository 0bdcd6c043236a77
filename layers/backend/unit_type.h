#pragma once

#include <cstdint>

namespace baton {

/// The kinds of recurrent cell. docs/models.md has their equations.
enum class UnitType : std::uint8_t { kLstm, kGru, kLayerNormLstm };

}  // namespace baton
