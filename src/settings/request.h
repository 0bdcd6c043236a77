#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/settings/options.h"

namespace baton::settings {

struct Assignment {
  const Option* option = nullptr;
  std::string text;
  std::string origin;  ///< For messages: "--num_units", or "num_units in FILE".
};

/// Settings from one source.
using Layer = std::vector<Assignment>;

/// What one command line asks for. Flags beat the hparams file, which beats the preset, which
/// beats a model's saved settings. A flag that is repeated adds to a list, and otherwise replaces
/// its earlier value.
///
/// A wrong flag or value is a std::invalid_argument, and an unreadable file a data::InputError.
class Request {
 public:
  /// Reads the preset and the hparams file that the flags name.
  Request(Command command, Layer flags);

  /// As if there were no saved model.
  Settings resolve() const;
  /// On top of `saved`, which messages call `name`. Refuses a change to the shape that it records,
  /// and ends that message with `advice`.
  Settings resolve(const store::Record& saved, const std::string& name,
                   std::string_view advice =
                       "A saved model's shape cannot change: leave the "
                       "setting out, or train in another --out_dir") const;

 private:
  Command command_;
  std::vector<Layer> layers_;  // The weakest first.
};

/// What a model folder keeps of the settings.
store::Record saved_settings(const Settings& settings);

}  // namespace baton::settings
