#pragma once

#include <string>
#include <string_view>

namespace baton::data {

/// Corrects what `translation` has miscopied from `source`: numbers of five digits or more, and
/// codes of as many capitals and digits, such as "VN123-B4". One that it lacks replaces the most
/// similar one that the source lacks, if at least half of it is right. Nothing is ever inserted.
std::string repair_copies(std::string_view source, std::string translation);

}  // namespace baton::data
