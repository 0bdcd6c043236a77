// Finds the files of a corpus. data/corpus/corpus.h declares it.

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <iterator>
#include <new>
#include <optional>
#include <set>
#include <stdexcept>
#include <system_error>

#include "data/corpus/corpus.h"

namespace baton::data {
namespace {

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
  for (const std::string_view packing : kCompressionSuffixes) {
    std::filesystem::path path = plain + std::string(packing);
    std::error_code error;
    // A path that cannot be examined counts as found, so that opening it names the cause.
    if (std::filesystem::exists(path, error) || error) return path;
  }
  return std::nullopt;
}

std::filesystem::path require_file(const std::string& stem, const std::string& language) {
  if (auto path = find_file(stem, language)) return *path;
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
    for (const std::string_view packing : kCompressionSuffixes) {
      const std::string suffix = fmt::format(".{}{}", language, packing);
      const Glob glob(options.prefix + suffix);
      for (const std::string_view path : glob.paths()) {
        if (path.ends_with(suffix)) stems.emplace(path.substr(0, path.size() - suffix.size()));
      }
    }
  }
  return stems;
}

/// The files with both languages that are `stem` or match it, plain or else compressed.
std::set<std::string> find_packed(const std::string& stem, bool pattern) {
  const auto is_file = [](const std::string& path) {
    std::error_code absent;
    return std::filesystem::exists(path, absent) && !std::filesystem::is_directory(path, absent);
  };
  std::set<std::string> matches;
  for (const std::string_view packing : kCompressionSuffixes) {
    const std::string name = stem + std::string(packing);
    if (is_file(name)) return {name};
    if (!pattern) continue;
    const Glob glob(name);
    std::ranges::copy_if(glob.paths(), std::inserter(matches, matches.end()), is_file);
  }
  // A file that is there both plain and compressed is read once.
  std::set<std::string> files;
  std::set<std::filesystem::path> unpacked;
  for (const std::string& match : matches) {
    std::filesystem::path plain = match;
    if (std::ranges::count(kCompressionSuffixes, plain.extension().string()) > 0)
      plain.replace_extension();
    if (unpacked.insert(plain).second) files.insert(match);
  }
  return files;
}

/// The files that a prefix names, with or without the suffix of their format.
std::set<std::string> find_tables(const std::string& prefix) {
  // A real name wins over a pattern here too.
  for (const bool pattern : {false, is_pattern(prefix)}) {
    std::set<std::string> found;
    for (const std::string_view format : kFormatSuffixes) {
      const std::set<std::string> more = find_packed(prefix + std::string(format), pattern);
      // These may be parts of a corpus, or one corpus saved twice.
      if (!found.empty() && !more.empty()) {
        throw InputError(fmt::format("{} could mean {} or {}; add the suffix of the one to read",
                                     prefix, *found.begin(), *more.begin()));
      }
      found.insert(more.begin(), more.end());
    }
    if (found.empty()) found = find_packed(prefix, pattern);
    if (!found.empty()) return found;
  }
  return {};
}

}  // namespace

std::filesystem::path language_file(const std::string& prefix, const std::string& language) {
  return find_file(prefix, language).value_or(prefix + "." + language);
}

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
  throw InputError(fmt::format("{0}.{1}: {2}, and there is no {0} or {0}.tsv, .csv, .jsonl or .tmx",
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
