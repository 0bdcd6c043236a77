#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace baton::testing {

/// A fresh folder that is removed, with all it holds, when the object goes.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  /// Writes `bytes` to the file `name` in this folder, and returns its path.
  std::filesystem::path write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// The folder named by BATON_TEST_DATA, which holds iwslt15/ and scoring/. Empty if there is none.
std::filesystem::path external_data();

}  // namespace baton::testing
