#include "src/train/journal.h"

#include <fcntl.h>

#include <optional>
#include <string>

#include "data/base/input_error.h"

namespace baton::train {
namespace {

namespace fs = std::filesystem;

std::optional<std::int64_t> step_of(std::string_view line) {
  try {
    const store::Record record = store::Record::parse(line, "");
    const auto* step = record.find<std::int64_t>("step");
    return step != nullptr ? std::optional(*step) : std::nullopt;
  } catch (const data::InputError&) {
    return std::nullopt;
  }
}

fs::path trimmed(const fs::path& path, std::int64_t last_step, std::int64_t& kept_step) {
  if (!fs::exists(path)) return path;
  store::File file(path, O_RDONLY);
  std::string text(file.size(), '\0');
  file.read(text.data(), text.size());
  std::string kept;
  for (std::size_t begin = 0, end = 0; (end = text.find('\n', begin)) != std::string::npos;) {
    const std::string_view line(&text[begin], end + 1 - begin);
    if (const auto step = step_of(line); step && *step <= last_step) {
      kept += line;
      kept_step = *step;
    }
    begin = end + 1;
  }
  if (kept != text) store::replace_file(path, kept);
  return path;
}

}  // namespace

Journal::Journal(const fs::path& path, std::int64_t last_step)
    : file_(trimmed(path, last_step, kept_step_), O_WRONLY | O_CREAT | O_APPEND) {}

}  // namespace baton::train
