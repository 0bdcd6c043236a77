#include "src/train/journal.h"

#include <fcntl.h>

#include <string>

#include "data/input_error.h"

namespace baton::train {
namespace {

namespace fs = std::filesystem;

bool is_record_up_to(std::string_view line, std::int64_t last_step) {
  try {
    const store::Record record = store::Record::parse(line, "");
    const auto* step = record.find<std::int64_t>("step");
    return step != nullptr && *step <= last_step;
  } catch (const data::InputError&) {
    return false;
  }
}

fs::path trimmed(const fs::path& path, std::int64_t last_step) {
  if (!fs::exists(path)) return path;
  store::File file(path, O_RDONLY);
  std::string text(file.size(), '\0');
  file.read(text.data(), text.size());
  std::string kept;
  for (std::size_t begin = 0, end = 0; (end = text.find('\n', begin)) != std::string::npos;) {
    const std::string_view line(&text[begin], end + 1 - begin);
    if (is_record_up_to(line, last_step)) kept += line;
    begin = end + 1;
  }
  if (kept != text) store::replace_file(path, kept);
  return path;
}

}  // namespace

Journal::Journal(const fs::path& path, std::int64_t last_step)
    : file_(trimmed(path, last_step), O_WRONLY | O_CREAT | O_APPEND) {}

}  // namespace baton::train
