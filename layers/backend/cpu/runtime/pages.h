#pragma once

#include <cstddef>

namespace baton::cpu {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// Memory for `std::free`, or null. A large block gets huge pages where the system offers them:
/// the rows of a matrix lie an ordinary page or more apart, so each would cost a walk of the page
/// tables.
std::byte* allocate_pages(std::size_t bytes);

}  // namespace baton::cpu
