#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "data/base/notes.h"
#include "data/corpus/corpus.h"
#include "data/formats/pair_source.h"

namespace baton::data {

/// Streams the pairs of a corpus, from one file after another and in any format.
class PairReader {
 public:
  explicit PairReader(const CorpusOptions& options);

  /// False at the end. Throws `InputError` on unequal line counts, or a line of the wrong form.
  bool next(std::string& source, std::string& target);

  /// Where the last pair's source (0) or target (1) is. It lasts as long as the reader.
  Place place(std::size_t side) const;
  /// What has been skipped or guessed so far.
  const Notes& notes() const { return notes_; }

  /// What messages call each language: its file, or the pattern of its files.
  const std::string& source_name() const { return names_[0]; }
  const std::string& target_name() const { return names_[1]; }
  [[noreturn]] void fail_without_pairs() const;

 private:
  bool next_of_any(std::string& source, std::string& target);

  CorpusOptions options_;
  std::vector<FilePair> files_;  ///< Either all or none have both languages in one file.
  std::array<std::string, 2> names_;
  std::size_t opened_ = 0;
  Notes notes_;
  std::unique_ptr<PairSource> open_;
  std::unordered_set<std::uint64_t> held_out_;  ///< The keys of those given so far.
};

}  // namespace baton::data
