#pragma once

#include <string>
#include <string_view>

namespace baton::data {

/// The content of a .gz file. `text` is under 4 GiB.
std::string gzip(std::string_view text);

}  // namespace baton::data
