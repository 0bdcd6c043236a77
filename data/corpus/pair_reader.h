#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "data/corpus/corpus.h"
#include "data/io/line_reader.h"
#include "data/corpus/table_reader.h"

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
  bool next_of_open(std::string& source, std::string& target);

  CorpusOptions options_;
  std::vector<FilePair> files_;  ///< Either all or none are tab-separated.
  std::array<std::string, 2> names_;
  std::size_t opened_ = 0;
  std::optional<TableReader> table_;
  std::optional<LineReader> sources_;
  std::optional<LineReader> targets_;
  bool only_returns_ = false;  ///< `sources_` has given one line, with several CRs in it.
  std::unordered_set<std::uint64_t> held_out_;  ///< The keys of those given so far.
};

}  // namespace baton::data
