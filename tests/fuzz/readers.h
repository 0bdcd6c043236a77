#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton::fuzz {

/// A reader of users' files, with what the program then does with the result.
struct Reader {
  std::string_view name;
  /// Sound files, to start from.
  std::vector<std::string> (*seeds)();
  /// Throws std::logic_error if the result breaks a rule, and passes on what the reader throws.
  void (*read)(const std::string& bytes);

  /// False if the bytes are refused with a message, as bad input is. Any other failure is thrown.
  bool accepts(const std::string& bytes) const;
};

std::span<const Reader> readers();

}  // namespace baton::fuzz
