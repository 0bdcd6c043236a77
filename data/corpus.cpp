#include "data/corpus.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "data/fingerprint.h"
#include "data/line_reader.h"

namespace baton::data {
namespace {

/// The line that is being read in one language, and what becomes of it.
struct Line {
  const Vocabulary& vocabulary;
  int max_length;
  std::string text;
  std::vector<std::int32_t> ids;

  void encode() { vocabulary.encode(text, ids); }

  void add_to(CorpusSide& side) const {
    std::span<const std::int32_t> kept = ids;
    if (max_length > 0 && kept.size() > static_cast<std::size_t>(max_length)) {
      kept = kept.first(max_length);
      ++side.truncated;
    }
    side.unknown += std::count(kept.begin(), kept.end(), kUnknownId);
    side.sentences.push_back(kept);
  }
};

/// Calls `use(source, target)` for each pair of lines in the files that `options` names.
template <typename Use>
void for_each_pair(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                   const Vocabulary& target_vocabulary, const Use& use) {
  if (options.src_max_len < 0 || options.tgt_max_len < 0) {
    throw std::invalid_argument("a limit on sentence length cannot be negative");
  }
  Line source{source_vocabulary, options.src_max_len};
  Line target{target_vocabulary, options.tgt_max_len};
  for (const FilePair& files : find_file_pairs(options)) {
    LineReader sources(files.source);
    LineReader targets(files.target);
    while (sources.next(source.text) && targets.next(target.text)) {
      source.encode();
      target.encode();
      use(source, target);
    }
    // The longer file is read to its end, for the count in the message.
    while (sources.next(source.text) || targets.next(target.text)) continue;
    require_equal_lines(sources.name(), sources.line_number(), targets.name(),
                        targets.line_number());
  }
}

bool has_both_sides(const Line& source, const Line& target) {
  return !source.ids.empty() && !target.ids.empty();
}

[[noreturn]] void fail_without_pairs(const CorpusOptions& options) {
  throw InputError(fmt::format("{0}.{1} and {0}.{2}: no line has text in both", options.prefix,
                               options.src, options.tgt));
}

}  // namespace

double CorpusSide::unknown_share() const {
  if (sentences.tokens() == 0) return 0;
  return static_cast<double>(unknown) / static_cast<double>(sentences.tokens());
}

std::uint64_t ParallelCorpus::fingerprint() const {
  std::uint64_t hash = 0;
  for (const CorpusSide* side : {&source, &target}) {
    hash = extend_fingerprint(hash, side->sentences.ids());
    hash = extend_fingerprint(hash, side->sentences.ends());
  }
  return hash;
}

ParallelCorpus load_corpus(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                           const Vocabulary& target_vocabulary) {
  ParallelCorpus corpus;
  const auto add = [&](const Line& source, const Line& target) {
    if (!has_both_sides(source, target)) {
      ++corpus.dropped_empty;
      return;
    }
    source.add_to(corpus.source);
    target.add_to(corpus.target);
  };
  for_each_pair(options, source_vocabulary, target_vocabulary, add);
  if (corpus.size() == 0) fail_without_pairs(options);
  return corpus;
}

EvaluationSet load_evaluation_set(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                                  const Vocabulary& target_vocabulary, Subwords subwords) {
  EvaluationSet set;
  bool usable = false;
  const auto add = [&](const Line& source, const Line& target) {
    usable = usable || has_both_sides(source, target);
    source.add_to(set.source);
    target.add_to(set.target);
    set.references.push_back(join_subwords(target.text, subwords));
    // Joining may put a combining mark beside its letter.
    normalize_nfc(set.references.back());
  };
  for_each_pair(options, source_vocabulary, target_vocabulary, add);
  if (!usable) fail_without_pairs(options);
  return set;
}

}  // namespace baton::data
