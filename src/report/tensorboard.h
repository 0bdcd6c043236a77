#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "src/base/file.h"
#include "src/base/json.h"

namespace baton::report {

/// A file of scalars for TensorBoard.
class EventFile {
 public:
  /// Starts a new file in `folder`, for a run that goes on from `step`. It tells readers to drop
  /// what earlier runs logged beyond that step.
  EventFile(const std::filesystem::path& folder, std::int64_t step);

  /// The numbers of a record, at its "step", under tensorflow/nmt's tags.
  void append(const store::Record& record);

 private:
  void write_event(std::int64_t step, std::string_view fields);

  store::File file_;
};

}  // namespace baton::report
