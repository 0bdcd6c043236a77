#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace baton::data {

/// A file that cannot be read or makes no sense. The message names the file, and the line if there
/// is one. An impossible setting is a `std::invalid_argument` instead.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  InputError(std::string_view file, std::int64_t line, std::string_view problem)
      : std::runtime_error(std::string(file) + ", line " + std::to_string(line) + ": " +
                           std::string(problem)) {}
};

}  // namespace baton::data
