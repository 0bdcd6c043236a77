#include "tests/fuzz/tensorflow_reader.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string_view>

#include "src/convert/tensor_bundle.h"
#include "tests/support/files.h"
#include "tests/support/tensorflow_files.h"

namespace baton::fuzz {
namespace {

constexpr std::string_view kListMark = "list";
constexpr std::string_view kSeparator = "\xFE\xFD";

/// Sound data files, beside which each index is put.
struct Bundle {
  testing::TempDir folder;
  std::filesystem::path prefix = folder / "model";
  testing::IndexEntries entries =
      testing::write_tensorflow_data(prefix,
                                     {{"a/gain", {{}, {2}}},
                                      {"a/bias", {{3}, {1, 2, 3}}},
                                      {"a/kernel", {{2, 2}, {1, 2, 3, 4}}},
                                      {"a/table", {{3, 2}, {1, 2, 3, 4, 5, 6}, 2}}},
                                     7);
};

const Bundle& bundle() {
  static const Bundle instance;
  return instance;
}

testing::IndexEntries entries_in(std::string_view list) {
  const auto take = [&] {
    std::string field(list.substr(0, list.find(kSeparator)));
    list.remove_prefix(std::min(list.size(), field.size() + kSeparator.size()));
    return field;
  };
  testing::IndexEntries entries;
  while (!list.empty()) {
    const std::string key = take();
    entries[key] = take();
  }
  return entries;
}

}  // namespace

std::vector<std::string> tensorflow_indexes() {
  std::string list(kListMark);
  for (const auto& [key, value] : bundle().entries) {
    list.append(key).append(kSeparator).append(value).append(kSeparator);
  }
  testing::write_tensorflow_index(bundle().prefix, bundle().entries);
  return {list, testing::read_file(bundle().folder / "model.index")};
}

void read_tensorflow_index(const std::string& bytes) {
  if (bytes.starts_with(kListMark)) {
    testing::write_tensorflow_index(bundle().prefix, entries_in(bytes.substr(kListMark.size())));
  } else {
    bundle().folder.write("model.index", bytes);
  }
  const convert::TensorBundle read(bundle().prefix);
  for (const std::string& name : read.names()) {
    if (read.read_integer(name)) continue;
    const convert::Shape shape = read.shape(name);
    if (std::ssize(read.read_floats(name)) !=
        std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies())) {
      throw std::logic_error("broken rule: a variable fills its shape");
    }
  }
}

}  // namespace baton::fuzz
