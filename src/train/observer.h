#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

#include "src/base/json.h"

namespace baton::train {

/// What a run shares with the program that hosts it. Any thread may use the atomics.
struct Observer {
  std::function<void(std::string_view kind, const store::Record&)> on_record;
  std::atomic<std::int64_t> step = 0;
  std::atomic<std::int64_t> last_step = 0;
  std::atomic<bool> stop = false;  ///< Set by the host.
  store::Record summary;           ///< Set once the run is finished.
};

}  // namespace baton::train
