#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace baton::store {

/// An open file. Every failure is a std::system_error that names the file and the cause.
class File {
 public:
  /// `flags` are those of open(2). Child processes do not inherit the file.
  File(std::filesystem::path path, int flags);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  std::uint64_t size() const;
  /// False if the file ends first.
  bool read(void* to, std::size_t bytes);
  void write(std::string_view bytes);
  /// Waits until the disk has all that was written.
  void sync();
  /// False if another process holds the lock. It lasts until the file closes or the process dies.
  bool try_lock();

 private:
  [[noreturn]] void fail(std::string_view action) const;

  std::filesystem::path path_;
  int descriptor_;
};

std::string read_file(const std::filesystem::path& path);

/// What `replace_file` adds to the name of a file until that is complete.
inline constexpr std::string_view kUnfinishedSuffix = ".tmp";

/// Whenever the process or the machine stops, `path` has either its old content or all the new.
void replace_file(const std::filesystem::path& path, const std::function<void(File&)>& write);
void replace_file(const std::filesystem::path& path, std::string_view bytes);

/// Creates a folder and those above it, unless it exists.
void make_folder(const std::filesystem::path& path);

}  // namespace baton::store
