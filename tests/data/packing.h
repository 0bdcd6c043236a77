#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace baton::testing {

inline constexpr const char* kPackings[] = {".gz", ".xz", ".bz2", ".zst", ".zip"};

using NamedFiles = std::vector<std::pair<std::string, std::string>>;

/// The bytes of an archive of `files`. A name that ends in a slash is a folder.
inline std::string write_archive(int format, int filter, const NamedFiles& files) {
  std::size_t size = 4096;
  for (const auto& file : files) size += 2 * file.second.size();
  std::string packed(size, '\0');
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const auto check = [&](auto status) {
    if (status < 0) throw std::runtime_error(archive_error_string(writer.get()));
  };
  check(archive_write_set_format(writer.get(), format));
  check(archive_write_add_filter(writer.get(), filter));
  if (filter != ARCHIVE_FILTER_NONE) {
    check(archive_write_set_filter_option(writer.get(), nullptr, "compression-level", "1"));
  }
  check(archive_write_open_memory(writer.get(), packed.data(), packed.size(), &size));
  for (const auto& [name, bytes] : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_filetype(entry.get(), name.ends_with('/') ? AE_IFDIR : AE_IFREG);
    check(archive_write_header(writer.get(), entry.get()));
    if (!bytes.empty()) check(archive_write_data(writer.get(), bytes.data(), bytes.size()));
  }
  check(archive_write_close(writer.get()));
  packed.resize(size);
  return packed;
}

inline std::string zip(const NamedFiles& files) {
  return write_archive(ARCHIVE_FORMAT_ZIP, ARCHIVE_FILTER_NONE, files);
}

/// `bytes` as a file with this suffix, one of `kPackings`, holds them.
inline std::string pack(const std::string& suffix, const std::string& bytes) {
  if (suffix == ".zip") return zip({{"text", bytes}});
  int filter = ARCHIVE_FILTER_GZIP;
  if (suffix == ".xz") filter = ARCHIVE_FILTER_XZ;
  if (suffix == ".bz2") filter = ARCHIVE_FILTER_BZIP2;
  if (suffix == ".zst") filter = ARCHIVE_FILTER_ZSTD;
  return write_archive(ARCHIVE_FORMAT_RAW, filter, {{"text", bytes}});
}

}  // namespace baton::testing
