#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "data/corpus.h"
#include "data/line_reader.h"

namespace baton::data {

/// Streams the pairs of lines of a corpus, from paired files or tab-separated ones.
class PairReader {
 public:
  explicit PairReader(const CorpusOptions& options);

  /// False at the end. Throws `InputError` on unequal line counts, or a line of the wrong form.
  bool next(std::string& source, std::string& target);

  /// What messages call each language: its file, or the pattern of its files.
  const std::string& source_name() const { return names_[0]; }
  const std::string& target_name() const { return names_[1]; }
  [[noreturn]] void fail_without_pairs() const;

 private:
  bool next_of_any(std::string& source, std::string& target);
  bool next_of_pair(std::string& source, std::string& target);
  bool next_of_table(std::string& source, std::string& target);
  bool read_header();

  CorpusOptions options_;
  std::vector<FilePair> files_;
  std::array<std::string, 2> names_;
  std::size_t opened_ = 0;
  std::optional<LineReader> first_;
  std::optional<LineReader> second_;  ///< Absent for a tab-separated file.

  std::unordered_set<std::uint64_t> held_out_;  ///< The keys of those given so far.

  std::string line_;
  std::vector<std::string_view> fields_;
  std::array<std::size_t, 2> columns_{};  ///< From 0.
  std::size_t width_ = 0;                 ///< The most fields that a line may have. 0 is any.
  bool started_ = false;                  ///< The file has had a line with two fields.
  bool all_wrapped_ = false;              ///< It puts all its text in quotation marks.
};

}  // namespace baton::data
