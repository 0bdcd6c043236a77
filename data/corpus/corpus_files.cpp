// Finds the files of a corpus. data/corpus/corpus.h declares it.

#include <fmt/core.h>
#include <glob.h>

#include <new>
#include <optional>
#include <set>
#include <stdexcept>
#include <system_error>

#include "data/corpus/corpus.h"

namespace baton::data {
namespace {

constexpr const char* kGzipSuffix = ".gz";

/// The paths that match a pattern.
class Glob {
 public:
  explicit Glob(const std::string& pattern) {
    // Without GLOB_ERR, the only other failure is that nothing matches.
    if (::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &result_) == GLOB_NOSPACE) {
      ::globfree(&result_);
      throw std::bad_alloc();
    }
  }
  ~Glob() { ::globfree(&result_); }
  Glob(const Glob&) = delete;
  Glob& operator=(const Glob&) = delete;

  std::span<char* const> paths() const { return {result_.gl_pathv, result_.gl_pathc}; }

 private:
  glob_t result_{};
};

std::optional<std::filesystem::path> find_file(const std::string& stem,
                                               const std::string& language) {
  const std::string plain = stem + "." + language;
  for (const std::string& path : {plain, plain + kGzipSuffix}) {
    std::error_code error;
    // A path that cannot be examined counts as found, so that opening it names the cause.
    if (std::filesystem::exists(path, error) || error) return path;
  }
  return std::nullopt;
}

/// Names the cause if `missing` is there after all, but packed in a way that is not read.
void refuse_if_packed(const std::string& missing) {
  for (const char* suffix : {".xz", ".bz2", ".zst", ".zip"}) {
    std::error_code absent;
    if (!std::filesystem::exists(missing + suffix, absent)) continue;
    throw InputError(fmt::format(
        "{0}: no such file; unpack {0}{1} first (only gzip is read as it is)", missing, suffix));
  }
}

std::filesystem::path require_file(const std::string& stem, const std::string& language) {
  if (auto path = find_file(stem, language)) return *path;
  refuse_if_packed(stem + "." + language);
  throw InputError(fmt::format("{}.{}: no such file", stem, language));
}

bool is_pattern(const std::string& prefix) {
  return prefix.find_first_of("*?[") != std::string::npos;
}

/// The prefixes for which a file exists in either language.
std::set<std::string> find_stems(const CorpusOptions& options) {
  // A real name wins over a pattern, since names may hold brackets.
  if (find_file(options.prefix, options.src) || find_file(options.prefix, options.tgt)) {
    return {options.prefix};
  }
  std::set<std::string> stems;
  if (!is_pattern(options.prefix)) return stems;
  for (const std::string& language : {options.src, options.tgt}) {
    for (const std::string& suffix : {"." + language, "." + language + kGzipSuffix}) {
      const Glob glob(options.prefix + suffix);
      for (const std::string_view path : glob.paths()) {
        if (path.ends_with(suffix)) stems.emplace(path.substr(0, path.size() - suffix.size()));
      }
    }
  }
  return stems;
}

/// The tab-separated files that a prefix names, with or without their suffix.
std::set<std::string> find_tables(const std::string& prefix) {
  const auto is_file = [](const std::string& path) {
    std::error_code absent;
    return std::filesystem::exists(path, absent) && !std::filesystem::is_directory(path, absent);
  };
  std::set<std::string> tables;
  for (const char* suffix : {".tsv", ".tsv.gz", ""}) {
    if (is_file(prefix + suffix)) return {prefix + suffix};
    if (!is_pattern(prefix)) continue;
    if (*suffix == '\0' && !tables.empty()) break;
    const Glob glob(prefix + suffix);
    for (const std::string path : glob.paths()) {
      const bool also_unpacked = tables.contains(std::filesystem::path(path).replace_extension());
      if (is_file(path) && !(path.ends_with(kGzipSuffix) && also_unpacked)) tables.insert(path);
    }
  }
  return tables;
}

}  // namespace

std::vector<FilePair> find_file_pairs(const CorpusOptions& options) {
  if (options.prefix.empty() || options.src.empty() || options.tgt.empty()) {
    throw std::invalid_argument("a corpus needs a prefix, --src and --tgt");
  }
  std::vector<FilePair> pairs;
  for (const std::string& stem : find_stems(options)) {
    pairs.push_back({require_file(stem, options.src), require_file(stem, options.tgt)});
  }
  if (!pairs.empty()) return pairs;
  for (const std::string& table : find_tables(options.prefix)) {
    pairs.push_back({table, table, true});
  }
  if (!pairs.empty()) return pairs;
  refuse_if_packed(options.prefix + "." + options.src);
  refuse_if_packed(options.prefix + ".tsv");
  throw InputError(fmt::format("{0}.{1}: {2}, and there is no tab-separated {0} or {0}.tsv",
                               options.prefix, options.src,
                               is_pattern(options.prefix) ? "no file matches" : "no such file"));
}

void require_rereadable(const CorpusOptions& options, std::string_view purpose) {
  for (const FilePair& files : find_file_pairs(options)) {
    for (const std::filesystem::path& file : {files.source, files.target}) {
      std::error_code unreadable;
      if (!std::filesystem::is_other(file, unreadable)) continue;
      throw InputError(
          fmt::format("{}: {} reads the corpus twice, so it must be a file and not a pipe",
                      file.string(), purpose));
    }
  }
}

}  // namespace baton::data
