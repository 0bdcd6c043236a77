#pragma once

#include <map>
#include <string>
#include <string_view>

namespace baton::convert {

using Table = std::map<std::string, std::string, std::less<>>;

/// The keys and values of a table file in LevelDB's format, whose checksums are verified. Throws
/// data::InputError, which does not name the file.
Table parse_table(std::string_view bytes);

}  // namespace baton::convert
