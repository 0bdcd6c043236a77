#include "src/base/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace baton::store {

namespace fs = std::filesystem;

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail((flags & O_CREAT) != 0 ? "create" : "open");
}

File::~File() {
  close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail("read");
  return status.st_size;
}

bool File::read(void* to, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::read(descriptor_, static_cast<char*>(to) + done, bytes - done);
    if (count == 0) return false;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      fail("read");
    }
  }
  return true;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      fail("write");
    }
  }
}

void File::sync() {
  // Some file systems cannot sync a folder, and answer EINVAL.
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail("write");
}

bool File::try_lock() {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  // A cluster file system may be mounted without locks, which is no reason not to train on it.
  if (errno != ENOSYS && errno != ENOLCK && errno != EOPNOTSUPP) fail("lock");
  return true;
}

void File::fail(std::string_view action) const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          fmt::format("cannot {} {}", action, path_.string()));
}

std::string read_file(const fs::path& path) {
  File file(path, O_RDONLY);
  std::string bytes(file.size(), '\0');
  file.read(bytes.data(), bytes.size());
  return bytes;
}

void replace_file(const fs::path& path, const std::function<void(File&)>& write) {
  const fs::path unfinished = fs::path(path).concat(kUnfinishedSuffix);
  try {
    File file(unfinished, O_WRONLY | O_CREAT | O_TRUNC);
    write(file);
    file.sync();
    std::error_code failure;
    fs::rename(unfinished, path, failure);
    if (failure) throw std::system_error(failure, "cannot replace " + path.string());
  } catch (...) {
    std::error_code ignored;
    fs::remove(unfinished, ignored);
    throw;
  }
  File(path.has_parent_path() ? path.parent_path() : ".", O_RDONLY | O_DIRECTORY).sync();
}

void replace_file(const fs::path& path, std::string_view bytes) {
  replace_file(path, [&](File& file) { file.write(bytes); });
}

void make_folder(const fs::path& path) {
  std::error_code failure;
  fs::create_directories(path, failure);
  if (failure) throw std::system_error(failure, "cannot create the folder " + path.string());
}

}  // namespace baton::store
