#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/sentences.h"
#include "data/text.h"
#include "data/vocabulary.h"

namespace baton::data {

/// Where a set of sentence pairs lies, and how much of each sentence is kept.
struct CorpusOptions {
  std::string prefix;   ///< The files are PREFIX.src and PREFIX.tgt. It may be a glob pattern.
  std::string src;      ///< The suffix of the source language, such as "vi".
  std::string tgt;      ///< The suffix of the target language.
  int src_max_len = 0;  ///< Longer sources are cut to this many tokens. 0 is no limit.
  int tgt_max_len = 0;  ///< The same for targets.
};

struct FilePair {
  std::filesystem::path source;
  std::filesystem::path target;
};

/// The files that `options` names, sorted by name. A file that is missing is also looked for with
/// ".gz" after its name. Throws `InputError` if there are none, or if one lacks its partner.
std::vector<FilePair> find_file_pairs(const CorpusOptions& options);

/// One language of a corpus.
struct CorpusSide {
  Sentences sentences;
  std::int64_t truncated = 0;  ///< Sentences that were cut to the length limit.
  std::int64_t unknown = 0;    ///< Tokens in `sentences` that the vocabulary lacks.

  /// From 0 to 1. Above a half, the languages or their vocabularies are probably swapped.
  double unknown_share() const;
};

/// Sentence pairs for training. None has an empty side.
struct ParallelCorpus {
  CorpusSide source;
  CorpusSide target;
  std::int64_t dropped_empty = 0;  ///< Pairs that were left out because a side was empty.

  std::size_t size() const { return source.sentences.size(); }
  /// A hash of the ids and their order. It is stable between versions, and ignores file names.
  std::uint64_t fingerprint() const;
};

/// Throws `InputError` on unequal line counts, or if no pair is left.
ParallelCorpus load_corpus(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                           const Vocabulary& target_vocabulary);

/// A development or test set. It keeps every line, so either side of a pair may be empty.
struct EvaluationSet {
  CorpusSide source;
  CorpusSide target;
  std::vector<std::string> references;  ///< The uncut targets in NFC, with subwords joined.

  std::size_t size() const { return references.size(); }
};

/// Throws `InputError` on unequal line counts, or if no pair has text on both sides.
EvaluationSet load_evaluation_set(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                                  const Vocabulary& target_vocabulary,
                                  Subwords subwords = Subwords::kNone);

}  // namespace baton::data
