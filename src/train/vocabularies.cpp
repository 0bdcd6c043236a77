#include "src/train/vocabularies.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <future>
#include <stdexcept>

#include "data/pair_reader.h"
#include "data/piece_learning.h"
#include "data/random.h"
#include "src/report/console.h"

namespace baton::train {
namespace {

namespace fs = std::filesystem;
using settings::Settings;

/// Pieces are learnt from at most this many pairs, which are drawn from the whole corpus.
constexpr std::size_t kPairsToLearnFrom = 400'000;

data::VocabularyOptions options_for(const Settings& settings, Side side) {
  return store::options_for(side, settings::vocabulary_options(settings));
}

/// `make(side)` gives each vocabulary, but with --share_vocab the source's tokens serve both.
template <typename Make>
store::Vocabularies both_sides(const Settings& settings, const Make& make) {
  return {make(Side::kSource, options_for(settings, Side::kSource)),
          make(settings.share_vocab ? Side::kSource : Side::kTarget,
               options_for(settings, Side::kTarget))};
}

struct Excerpt {
  std::array<std::vector<std::string>, 2> lines;
  std::uint32_t corpus_pairs = 0;
};

// It ignores --random_seed, so that models of different seeds can form an ensemble.
Excerpt draw_excerpt(const data::CorpusOptions& corpus) {
  data::require_rereadable(corpus, "learning subwords");
  Excerpt excerpt;
  data::PairReader reader(corpus);
  data::Random random(0, 0);
  bool usable = false;
  for (std::array<std::string, 2> pair; reader.next(pair[0], pair[1]);) {
    usable =
        usable || !(data::split_tokens(pair[0]).empty() || data::split_tokens(pair[1]).empty());
    const bool full = ++excerpt.corpus_pairs > kPairsToLearnFrom;
    const std::size_t place = full ? random.below(excerpt.corpus_pairs) : 0;
    for (const int side : {0, 1}) {
      if (!full) excerpt.lines[side].push_back(pair[side]);
      if (full && place < kPairsToLearnFrom) excerpt.lines[side][place] = pair[side];
    }
  }
  if (!usable) reader.fail_without_pairs();
  return excerpt;
}

data::WordCounts count_words(std::vector<std::string> lines,
                             const data::VocabularyOptions& options) {
  data::WordCounts counts;
  for (std::string& line : lines) {
    data::prepare_line(line, options, true);
    counts.add(line);
  }
  return counts;
}

/// About a piece for every 16 pairs, so that each is seen often.
int default_size(std::uint32_t pairs) {
  return 1000 * static_cast<int>(std::clamp(std::bit_floor(pairs / 16'000), 1U, 32U));
}

store::Vocabularies learn(const Settings& settings, const data::CorpusOptions& corpus) {
  const report::Stopwatch stopwatch;
  Excerpt excerpt = draw_excerpt(corpus);
  auto counting = std::async(std::launch::async, count_words, std::move(excerpt.lines[1]),
                             options_for(settings, Side::kTarget));
  data::WordCounts words =
      count_words(std::move(excerpt.lines[0]), options_for(settings, Side::kSource));
  const data::WordCounts target_words = counting.get();
  if (settings.sentencepiece_joint) words.add(target_words);

  const int asked = settings.sentencepiece_vocab_size;
  const data::PieceOptions options{
      .size = asked > 0 ? asked : default_size(excerpt.corpus_pairs),
      .kind = settings::choice<data::PieceKind>("sentencepiece_type", settings.sentencepiece_type),
      .tokenized = settings.moses_corpus};
  const auto source = data::learn_pieces(words, options);
  const auto target =
      settings.sentencepiece_joint ? source : data::learn_pieces(target_words, options);

  const auto size = std::ssize(source->pieces());
  report::say(fmt::format("Learnt {} SentencePiece {} pieces {} in {}", size,
                          settings.sentencepiece_type,
                          source == target ? "for both languages"
                                           : fmt::format("for {} and {} for {}", settings.src,
                                                         target->pieces().size(), settings.tgt),
                          report::duration(stopwatch.seconds())));
  if (asked > 0 && size != asked) {
    report::notice(fmt::format("--sentencepiece_vocab_size={} {}", asked,
                               size > asked ? "leaves too little room for the 256 bytes that spell "
                                              "unseen letters, so they come on top"
                                            : "is more than the corpus has pieces for"));
  }
  return both_sides(settings, [&](Side side, const data::VocabularyOptions& of_side) {
    return data::Vocabulary(side == Side::kSource ? source : target, of_side);
  });
}

bool resumes(const Settings& settings) {
  return !settings.out_dir.empty() && !store::ModelFolder(settings.out_dir).steps().empty();
}

/// A resumed run does without the files of --vocab_prefix, since its folder has copies.
bool reads_vocabulary_files(const Settings& settings) {
  if (settings.vocab_prefix.empty()) return false;
  const auto has = [&](const std::string& language) {
    return fs::exists(settings.vocab_prefix + "." + language);
  };
  return (has(settings.src) && (settings.share_vocab || has(settings.tgt))) || !resumes(settings);
}

void append_bytes(std::string& bytes, std::string_view part) {
  const auto size = std::bit_cast<std::array<char, 8>>(std::uint64_t{part.size()});
  bytes.append(size.data(), size.size()).append(part);
}

std::string_view take_bytes(std::string_view& bytes) {
  std::array<char, 8> size{};
  bytes.copy(size.data(), size.size());
  const std::string_view part = bytes.substr(size.size(), std::bit_cast<std::uint64_t>(size));
  bytes.remove_prefix(size.size() + part.size());
  return part;
}

}  // namespace

void check_vocabulary_settings(const Settings& settings) {
  const auto refuse = [](bool wrong, const char* message) {
    if (wrong) throw std::invalid_argument(message);
  };
  const bool has_model = !settings.sentencepiece_model.empty();
  const bool has_size = settings.sentencepiece_vocab_size > 0;
  const bool has_target_model = !settings.tgt_sentencepiece_model.empty();
  refuse(int{has_model} + int{has_size} + int{!settings.vocab_prefix.empty()} > 1,
         "give only one of --vocab_prefix, --sentencepiece_vocab_size and --sentencepiece_model");
  refuse(has_target_model && !has_model,
         "--tgt_sentencepiece_model needs a --sentencepiece_model for the source");
  refuse(settings.share_vocab && (has_target_model || !settings.sentencepiece_joint),
         "--share_vocab needs one SentencePiece model for both languages");
  refuse(settings.sentencepiece_alpha > 0 && settings.bpe_dropout > 0,
         "--sentencepiece_alpha is for a unigram model and --bpe_dropout for BPE: give only one");
}

store::Vocabularies find_vocabularies(const Settings& settings, const data::CorpusOptions& corpus) {
  if (reads_vocabulary_files(settings)) {
    return both_sides(settings, [&](Side side, const data::VocabularyOptions& options) {
      const std::string& language = side == Side::kSource ? settings.src : settings.tgt;
      return data::Vocabulary::load(settings.vocab_prefix + "." + language, options);
    });
  }
  const store::ModelFolder folder(settings.out_dir);
  const bool resumed = resumes(settings);
  if (!settings.vocab_prefix.empty()) {
    report::notice(fmt::format("--vocab_prefix={} lacks a file, so the vocabularies in {} are used",
                               settings.vocab_prefix, settings.out_dir));
  }
  if (!settings.sentencepiece_model.empty() &&
      (!resumed || fs::exists(settings.sentencepiece_model))) {
    return both_sides(settings, [&](Side side, const data::VocabularyOptions& options) {
      const bool own = side == Side::kTarget && !settings.tgt_sentencepiece_model.empty();
      return data::Vocabulary(data::PieceModel::load(own ? settings.tgt_sentencepiece_model
                                                         : settings.sentencepiece_model),
                              options);
    });
  }
  if (!resumed && settings.init_from.empty()) return learn(settings, corpus);
  const store::ModelFolder from =
      resumed ? folder
              : store::choose_model(settings.init_from, store::Prefer::kBest, store::Tensors::kNone)
                    .folder;
  return from.read_vocabularies(settings::vocabulary_options(settings));
}

std::string pack_vocabularies(const Settings& settings, const store::Vocabularies& vocabularies) {
  std::string bytes;
  if (reads_vocabulary_files(settings)) return bytes;
  for (const data::Vocabulary* one : {&vocabularies.source, &vocabularies.target}) {
    append_bytes(bytes, one->pieces() ? std::string_view(one->pieces()->bytes()) : "");
    append_bytes(bytes, one->pieces() ? "" : one->serialize());
  }
  return bytes;
}

store::Vocabularies unpack_vocabularies(const Settings& settings, std::string_view bytes) {
  return both_sides(settings, [&](Side, const data::VocabularyOptions& options) {
    const std::string_view model = take_bytes(bytes);
    const std::vector<std::string_view> words = data::split_tokens(take_bytes(bytes));
    if (model.empty()) return data::Vocabulary({words.begin(), words.end()}, options);
    return data::Vocabulary(
        std::make_shared<const data::PieceModel>(std::string(model), "rank 0's model"), options);
  });
}

}  // namespace baton::train
