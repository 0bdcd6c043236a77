#pragma once

#include <string>
#include <vector>

namespace baton::fuzz {

/// The index of a TensorFlow checkpoint: as a file, and as a list of its entries. A list is made
/// into a file with sound checksums, so damage to it reaches the checks behind those.
std::vector<std::string> tensorflow_indexes();
void read_tensorflow_index(const std::string& bytes);

}  // namespace baton::fuzz
