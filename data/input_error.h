#pragma once

#include <stdexcept>

namespace baton::data {

/// A file that cannot be read or makes no sense. The message names the file, and the line if there
/// is one. An impossible setting is a `std::invalid_argument` instead.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace baton::data
