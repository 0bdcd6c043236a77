#include "src/train/journal.h"

#include <fcntl.h>

#include <string>
#include <utility>

#include "data/base/input_error.h"

namespace baton::train {
namespace {

namespace fs = std::filesystem;

store::Record record_in(std::string_view line) {
  try {
    return store::Record::parse(line, "");
  } catch (const data::InputError&) {
    return {};
  }
}

fs::path trimmed(const fs::path& path, std::int64_t last_step, store::Record& last_kept) {
  if (!fs::exists(path)) return path;
  const std::string text = store::read_file(path);
  std::string kept;
  for (std::size_t begin = 0, end = 0; (end = text.find('\n', begin)) != std::string::npos;) {
    const std::string_view line(&text[begin], end + 1 - begin);
    store::Record record = record_in(line);
    if (const auto step = record.count("step"); step && *step <= last_step) {
      kept += line;
      last_kept = std::move(record);
    }
    begin = end + 1;
  }
  if (kept != text) store::replace_file(path, kept);
  return path;
}

}  // namespace

Journal::Journal(const fs::path& path, std::int64_t last_step)
    : file_(trimmed(path, last_step, last_kept_), O_WRONLY | O_CREAT | O_APPEND) {}

}  // namespace baton::train
