#pragma once

#include <memory>
#include <string>
#include <vector>

// Baton's only public header. It needs C++11.

namespace baton {

/// A trained model on a device. It translates exactly as `baton translate` does, and writes the
/// same notices and warnings to standard error.
///
/// A wrong flag is a std::invalid_argument. Any other failure is some other std::exception.
class Translator {
 public:
  /// Loads a model folder. `flags` are those of `baton translate`, such as "--beam_width=5" or
  /// "--device=cpu", apart from those that ask for more than one line of text for each sentence.
  explicit Translator(const std::string& model, const std::vector<std::string>& flags = {});
  ~Translator();
  /// What has been moved from can only be assigned to or destroyed.
  Translator(Translator&& other) noexcept;
  Translator& operator=(Translator&& other) noexcept;

  /// One translation for each sentence, in order. A sentence is a line of UTF-8 without its end.
  /// Many at once are faster than one at a time. Any threads may call this; they take turns.
  std::vector<std::string> translate(const std::vector<std::string>& sentences);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace baton
