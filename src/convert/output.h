#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>

namespace baton::convert {

/// Throws std::invalid_argument unless --output names a place where no file can be overwritten.
inline void require_unused_output(const std::filesystem::path& output) {
  namespace fs = std::filesystem;
  if (output.empty()) throw std::invalid_argument("--output is required: the new model folder");
  if (fs::exists(output) && !(fs::is_directory(output) && fs::is_empty(output))) {
    throw std::invalid_argument(
        fmt::format("--output={} is in use: name a new or an empty folder", output.string()));
  }
}

}  // namespace baton::convert
