#include "data/corpus/corpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>
#include <optional>
#include <utility>

#include "data/base/fingerprint.h"
#include "data/base/shares.h"
#include "data/corpus/pair_reader.h"
#include "data/subwords/pieces.h"
#include "data/vocabulary/tags.h"

namespace baton::data {
namespace {

constexpr std::size_t kChunkPairs = 1 << 14;
/// One thread has no work to share out, so it takes what stays in its cache between the stages.
constexpr std::size_t kLoneChunkPairs = 1 << 8;

/// A line in one language, and what becomes of it.
struct Line {
  std::string text;
  std::vector<std::int32_t> ids;
  Place place;

  /// Returns whether it was cut.
  bool add_to(CorpusSide& side, int max_length) const {
    std::span<const std::int32_t> kept = ids;
    if (max_length > 0 && kept.size() > static_cast<std::size_t>(max_length)) {
      kept = kept.first(max_length);
      ++side.truncated;
    }
    side.unknown += std::count(kept.begin(), kept.end(), kUnknownId);
    side.sentences.push_back(kept);
    return kept.size() < ids.size();
  }

  /// A vocabulary of words takes "</s>" in the text for the end of the sentence.
  void warn_of_boundaries(std::string_view side, const Vocabulary& vocabulary, Notes& notes) const {
    for (const std::int32_t id : {vocabulary.sos_id(), vocabulary.eos_id()}) {
      // Searching the text is much faster than searching the ids.
      if (id == kUnknownId || text.find(vocabulary.token(id)) == std::string::npos ||
          std::ranges::count(ids, id) == 0) {
        continue;
      }
      notes.warn(place, fmt::format("a {} has {} in its text, which the model takes for the {} of "
                                    "a sentence: remove it",
                                    side, quote(vocabulary.token(id)),
                                    id == vocabulary.eos_id() ? "end" : "start"));
    }
  }
};

struct Pair {
  Line source;
  Line target;
  std::uint64_t hash = 0;  ///< Of the text, if duplicates are looked for.
  bool held_out = false;

  bool has_both_sides() const { return !source.ids.empty() && !target.ids.empty(); }

  bool read(PairReader& reader, bool reversed) {
    Line& first = reversed ? target : source;
    Line& second = reversed ? source : target;
    if (!reader.next(first.text, second.text)) return false;
    first.place = reader.place(0);
    second.place = reader.place(1);
    return true;
  }
  void put_in_front(std::optional<std::int32_t> tag) {
    if (tag && !source.ids.empty()) source.ids.insert(source.ids.begin(), *tag);
  }
};

std::optional<std::int32_t> tag_of(const CorpusOptions& options, const Vocabulary& vocabulary) {
  if (options.tag.empty()) return std::nullopt;
  return tag_id(vocabulary, options.tag);
}

template <typename Corpus>
Corpus named_after(const PairReader& reader, bool reversed) {
  return {.source = {.name = reversed ? reader.target_name() : reader.source_name()},
          .target = {.name = reversed ? reader.source_name() : reader.target_name()}};
}

std::string joined_in_nfc(std::string_view text, Subwords subwords) {
  std::string joined = join_subwords(text, subwords);
  normalize_nfc(joined);
  return joined;
}

std::uint64_t hash_of(std::string_view sentence) {
  return extend_fingerprint<char>(0, joined_in_nfc(sentence, Subwords::kNone));
}

bool has_any(const Pair& pair, std::span<const std::uint64_t> sentences) {
  return !sentences.empty() && (std::ranges::binary_search(sentences, hash_of(pair.source.text)) ||
                                std::ranges::binary_search(sentences, hash_of(pair.target.text)));
}

void append_side(CorpusSide& side, const CorpusSide& other) {
  for (std::size_t i = 0; i < other.sentences.size(); ++i) {
    side.sentences.push_back(other.sentences[i]);
  }
  side.truncated += other.truncated;
  side.unknown += other.unknown;
}

std::uint64_t hash_of(const Pair& pair) {
  std::uint64_t hash = 0;
  for (const Line* line : {&pair.source, &pair.target}) {
    hash = extend_fingerprint<char>(hash, join_subwords(line->text, Subwords::kNone));
  }
  return hash;
}

/// A set of hashes, at a quarter of the memory that a `std::unordered_set` takes.
class HashSet {
 public:
  /// Returns whether `hash` is new.
  bool insert(std::uint64_t hash) {
    if (4 * size_ >= 3 * slots_.size()) {
      for (const std::uint64_t old :
           std::exchange(slots_, std::vector<std::uint64_t>(2 * slots_.size()))) {
        if (old != 0) slot_of(old) = old;
      }
    }
    hash = std::max<std::uint64_t>(hash, 1);
    if (std::exchange(slot_of(hash), hash) == hash) return false;
    ++size_;
    return true;
  }

 private:
  std::uint64_t& slot_of(std::uint64_t hash) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash & mask;
    while (slots_[at] != hash && slots_[at] != 0) at = (at + 1) & mask;
    return slots_[at];
  }

  std::vector<std::uint64_t> slots_ = std::vector<std::uint64_t>(16);
  std::size_t size_ = 0;
};

/// Calls `use(pair)` for each pair in order. Threads encode one chunk while the next is read.
template <typename Use>
void for_each_pair(PairReader& reader, const CorpusOptions& options,
                   const Vocabulary& source_vocabulary, const Vocabulary& target_vocabulary,
                   const Use& use) {
  const std::size_t most = options.threads > 1 ? kChunkPairs : kLoneChunkPairs;
  const auto read = [&](std::vector<Pair>& chunk) {
    std::size_t size = 0;
    for (; size < most; ++size) {
      if (size == chunk.size()) chunk.emplace_back();
      if (!chunk[size].read(reader, options.reversed)) break;
    }
    chunk.resize(size);
  };
  std::vector<std::array<PieceCache, 2>> caches(options.threads);
  std::vector<Pair> chunk;
  std::vector<Pair> following;
  for (read(chunk); !chunk.empty(); chunk.swap(following)) {
    auto reading = std::async(options.threads > 1 ? std::launch::async : std::launch::deferred,
                              read, std::ref(following));
    in_shares(chunk.size(), options.threads, [&](std::size_t thread, auto begin, auto end) {
      for (Pair& pair : std::span(chunk).subspan(begin, end - begin)) {
        pair.held_out = has_any(pair, options.held_out);
        source_vocabulary.encode(pair.source.text, pair.source.ids, &caches[thread].front());
        target_vocabulary.encode(pair.target.text, pair.target.ids, &caches[thread].back());
        if (options.filters.duplicates) pair.hash = hash_of(pair);
      }
    });
    std::ranges::for_each(chunk, use);
    reading.get();
  }
}

/// Whether `pair` is left out. If so, it is counted in `corpus`.
bool drops(const Pair& pair, const Filters& filters, HashSet& seen, ParallelCorpus& corpus) {
  const auto drop = [&](std::int64_t& count, std::string_view what) {
    ++count;
    corpus.notes.add(pair.target.ids.empty() ? pair.target.place : pair.source.place, what);
    return true;
  };
  if (!pair.has_both_sides())
    return drop(corpus.dropped_empty, "a pair with an empty side is dropped");
  if (pair.held_out)
    return drop(corpus.dropped_held_out, "a pair with a sentence of the dev set is dropped");
  const auto [shorter, longer] =
      std::minmax({std::ssize(pair.source.ids), std::ssize(pair.target.ids)});
  if (filters.max_length > 0 && longer > filters.max_length)
    return drop(corpus.dropped_long, "--filter_max_len drops a pair");
  const double ratio = static_cast<double>(longer) / static_cast<double>(shorter);
  if (filters.length_ratio > 0 && ratio > filters.length_ratio)
    return drop(corpus.dropped_uneven, "--filter_length_ratio drops a pair");
  return filters.duplicates && !seen.insert(pair.hash) &&
         drop(corpus.dropped_duplicates, "--filter_duplicates drops a pair");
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

void ParallelCorpus::append(ParallelCorpus other) {
  if (size() == 0) {
    *this = std::move(other);
    return;
  }
  append_side(source, other.source);
  append_side(target, other.target);
  dropped_empty += other.dropped_empty;
  dropped_long += other.dropped_long;
  dropped_uneven += other.dropped_uneven;
  dropped_duplicates += other.dropped_duplicates;
  dropped_held_out += other.dropped_held_out;
  notes.append(other.notes);
}

std::vector<std::uint64_t> hash_sentences(const CorpusOptions& options) {
  std::vector<std::uint64_t> hashes;
  PairReader reader(options);
  for (std::string source, target; reader.next(source, target);) {
    hashes.insert(hashes.end(), {hash_of(source), hash_of(target)});
  }
  std::ranges::sort(hashes);
  return hashes;
}

ParallelCorpus load_corpus(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                           const Vocabulary& target_vocabulary) {
  PairReader reader(options);
  auto corpus = named_after<ParallelCorpus>(reader, options.reversed);
  const std::optional<std::int32_t> tag = tag_of(options, source_vocabulary);
  HashSet seen;
  for_each_pair(reader, options, source_vocabulary, target_vocabulary, [&](Pair& pair) {
    if (drops(pair, options.filters, seen, corpus)) return;
    if (corpus.size() == 0) {
      corpus.notes.add(
          pair.source.place,
          fmt::format("the first pair is {} {}, {} {}",
                      options.reversed ? options.tgt : options.src, quote(pair.source.text),
                      options.reversed ? options.src : options.tgt, quote(pair.target.text)));
    }
    pair.source.warn_of_boundaries("source", source_vocabulary, corpus.notes);
    pair.target.warn_of_boundaries("target", target_vocabulary, corpus.notes);
    pair.put_in_front(tag);
    if (pair.source.add_to(corpus.source, options.src_max_len)) {
      corpus.notes.add(pair.source.place, "a source is cut to --src_max_len");
    }
    if (pair.target.add_to(corpus.target, options.tgt_max_len)) {
      corpus.notes.add(pair.target.place, "a target is cut to --tgt_max_len");
    }
  });
  // How the files were understood comes first.
  const Notes of_pairs = std::exchange(corpus.notes, reader.notes());
  corpus.notes.append(of_pairs);
  if (corpus.size() > 0) return corpus;
  if (corpus.dropped_held_out > 0) {
    throw InputError(fmt::format("{} and {}: no pair is left; {} have a sentence of the dev set",
                                 corpus.source.name, corpus.target.name, corpus.dropped_held_out));
  }
  if (corpus.dropped_long + corpus.dropped_uneven == 0) reader.fail_without_pairs();
  throw InputError(fmt::format(
      "{} and {}: no pair is left; --filter_max_len removed {}, and --filter_length_ratio {}",
      corpus.source.name, corpus.target.name, corpus.dropped_long, corpus.dropped_uneven));
}

EvaluationSet load_evaluation_set(const CorpusOptions& options, const Vocabulary& source_vocabulary,
                                  const Vocabulary& target_vocabulary, Subwords subwords) {
  PairReader reader(options);
  auto set = named_after<EvaluationSet>(reader, options.reversed);
  const std::optional<std::int32_t> tag = tag_of(options, source_vocabulary);
  bool usable = false;
  for (Pair pair; pair.read(reader, options.reversed);) {
    set.references.push_back(joined_in_nfc(pair.target.text, subwords));
    set.sources.push_back(joined_in_nfc(pair.source.text, subwords));
    source_vocabulary.encode(pair.source.text, pair.source.ids);
    target_vocabulary.encode(pair.target.text, pair.target.ids);
    usable = usable || pair.has_both_sides();
    pair.put_in_front(tag);
    pair.target.warn_of_boundaries("reference", target_vocabulary, set.notes);
    if (pair.source.add_to(set.source, options.src_max_len)) {
      set.notes.add(pair.source.place, "a source is cut to --src_max_len_infer");
    }
    if (pair.target.add_to(set.target, options.tgt_max_len)) {
      set.notes.add(pair.target.place, "a target is cut to --tgt_max_len_infer");
    }
    set.lines.push_back(pair.source.place.line);
  }
  // Pairs that are held out come from the training files, whose reading is reported once.
  if (!options.split.held_out) set.notes.append(reader.notes());
  if (!usable) reader.fail_without_pairs();
  return set;
}

}  // namespace baton::data
