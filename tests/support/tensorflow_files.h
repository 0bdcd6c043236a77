#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

// Writes checkpoints as TensorFlow does.

namespace baton::testing {

struct TensorflowVariable {
  std::vector<std::int64_t> shape;
  std::vector<float> values;
  int slices = 0;  ///< If not zero, it is saved in this many slices of its rows.
};

using TensorflowVariables = std::map<std::string, TensorflowVariable>;
using IndexEntries = std::map<std::string, std::string>;

/// Writes the data files, with the variables dealt out over two shards, and returns what the index
/// must hold. The step is saved as `Variable`.
IndexEntries write_tensorflow_data(const std::filesystem::path& prefix,
                                   const TensorflowVariables& variables, std::int32_t step);
void write_tensorflow_index(const std::filesystem::path& prefix, const IndexEntries& entries);

}  // namespace baton::testing
