#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "data/base/notes.h"
#include "data/base/sentences.h"
#include "data/formats/pair_source.h"
#include "data/text/text.h"
#include "data/vocabulary/vocabulary.h"

namespace baton::data {

/// Which training pairs to leave out. Lengths are in the model's tokens, before any cut.
struct Filters {
  int max_length = 0;       ///< Of either side. 0 is no limit.
  double length_ratio = 0;  ///< Of the longer side to the shorter. 0 is no limit.
  bool duplicates = false;  ///< Pairs whose text, apart from its spacing, has come before.
};

/// Divides a corpus by a hash of each source, so that repeats of a sentence stay together.
struct Split {
  std::uint64_t bound = 0;  ///< Pairs below it are held out. 0 holds none out.
  bool held_out = false;    ///< Read those, each source once, instead of the others.
};

/// Where a set of sentence pairs lies, and how much of each sentence is kept.
struct CorpusOptions {
  /// The files are PREFIX.src and PREFIX.tgt, or else one with both languages: PREFIX itself, or
  /// PREFIX with the suffix of a format. It may be a glob pattern.
  std::string prefix;
  std::string src;      ///< The suffix of the source language, such as "vi".
  std::string tgt;      ///< The suffix of the target language.
  int src_max_len = 0;  ///< Longer sources are cut to this many tokens. 0 is no limit.
  int tgt_max_len = 0;  ///< The same for targets.
  /// The columns of a file with both languages, from 1. With 0, the file must show which they are.
  int source_column = 0;
  int target_column = 0;
  std::array<std::string, 2> column_names;  ///< In place of those numbers.
  Quotes quotes = Quotes::kAuto;
  Filters filters;
  Split split;
  int threads = 1;        ///< It changes speed only.
  bool reversed = false;  ///< The text in `tgt` is the source, and that in `src` the target.
  std::string tag;  ///< A token that is put in front of each source, and counts towards its length.
  std::vector<std::uint64_t> held_out;  ///< From `hash_sentences`: pairs with one are left out.
  std::string_view columns_flag = FormatOptions().columns_flag;
};

/// Sets the columns from the value of `options.columns_flag`: nothing, two numbers, or two names.
/// Throws `std::invalid_argument` for anything else.
void choose_columns(const std::vector<std::string>& columns, CorpusOptions& options);

struct FilePair {
  std::filesystem::path source;
  std::filesystem::path target;
  bool one_file = false;  ///< It has both languages, so the paths are the same.
};

/// The files that `options` names, sorted by name. A file that is missing is also looked for with
/// ".gz", ".xz" and so on after its name. Throws `InputError` if there are none, or if one lacks
/// its partner.
std::vector<FilePair> find_file_pairs(const CorpusOptions& options);

/// PREFIX.LANGUAGE, or a compressed file of that name if there is only such a one.
std::filesystem::path language_file(const std::string& prefix, const std::string& language);

/// The split that holds out `pairs` pairs, none of them empty or very long. It reads the corpus,
/// and throws `std::invalid_argument` if they would be more than half of it.
Split find_split(const CorpusOptions& options, int pairs);

/// Sorted hashes of the sentences of a corpus, in both languages.
std::vector<std::uint64_t> hash_sentences(const CorpusOptions& options);

/// Throws `InputError` if a file is a pipe. `purpose` is what needs a second reading.
void require_rereadable(const CorpusOptions& options, std::string_view purpose);

/// One language of a corpus.
struct CorpusSide {
  Sentences sentences;
  std::int64_t truncated = 0;  ///< Sentences that were cut to the length limit.
  std::int64_t unknown = 0;    ///< Tokens in `sentences` that the vocabulary lacks.
  std::string name;            ///< Of its file, for messages.

  /// From 0 to 1. Above a half, the languages or their vocabularies are probably swapped.
  double unknown_share() const;
};

/// Sentence pairs for training. None has an empty side.
struct ParallelCorpus {
  CorpusSide source;
  CorpusSide target;
  std::int64_t dropped_empty = 0;  ///< Pairs that were left out because a side was empty.
  std::int64_t dropped_long = 0;   ///< Likewise by each of the filters, which apply in this order.
  std::int64_t dropped_uneven = 0;
  std::int64_t dropped_duplicates = 0;
  std::int64_t dropped_held_out = 0;
  Notes notes;  ///< The first pair, and where something was dropped, cut, skipped or guessed.

  /// Puts the pairs of `other` after these, and adds its counts.
  void append(ParallelCorpus other);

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
  std::vector<std::string> sources;     ///< The sources likewise.
  std::vector<std::int64_t> lines;      ///< Where each pair is in its file.
  Notes notes;

  std::size_t size() const { return references.size(); }
};

/// Throws `InputError` on unequal line counts, or if no pair has text on both sides.
EvaluationSet load_evaluation_set(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                                  const Vocabulary& target_vocabulary,
                                  Subwords subwords = Subwords::kNone);

}  // namespace baton::data
