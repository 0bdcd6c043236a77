#pragma once

#include <cstdint>
#include <filesystem>

#include "src/base/file.h"
#include "src/base/json.h"

namespace baton::train {

/// A file with a JSON object on each line, in the order of their "step".
class Journal {
 public:
  /// Keeps the records of an earlier run up to `last_step`. Later ones will be made again, and a
  /// line that a crash has torn is dropped.
  Journal(const std::filesystem::path& path, std::int64_t last_step);

  void append(const store::Record& record) { file_.write(record.line()); }

  /// The step of the last record that was kept, or zero.
  std::int64_t kept_step() const { return last_kept_.count("step").value_or(0); }
  /// Empty if there is none.
  const store::Record& last_kept() const { return last_kept_; }

 private:
  store::Record last_kept_;
  store::File file_;
};

}  // namespace baton::train
