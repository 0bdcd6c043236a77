#pragma once

#include <string>

#include "src/base/json.h"

namespace baton::convert {

/// The `hparams` file of tensorflow/nmt, in any of its releases.
class Hparams {
 public:
  /// Throws data::InputError if the file describes a model that Baton does not have.
  explicit Hparams(std::string path);

  const std::string& path() const { return path_; }
  /// Empty if the key is absent or null.
  std::string text(std::string_view key) const;

  /// What a model folder would have saved. A value that Baton does not know is left out with a
  /// notice, unless it decides the model's shape.
  store::Record as_saved_settings() const;

 private:
  std::string path_;
  store::Record record_;
};

}  // namespace baton::convert
