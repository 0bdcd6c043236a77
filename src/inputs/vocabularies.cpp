#include "src/inputs/vocabularies.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <future>
#include <optional>
#include <stdexcept>

#include "data/diacritics/restorer.h"
#include "data/io/compress.h"
#include "data/subwords/pieces.h"
#include "data/text/text.h"
#include "data/text/vietnamese.h"
#include "data/vocabulary/tags.h"
#include "src/base/console.h"
#include "src/inputs/batching.h"
#include "src/inputs/subwords.h"
#include "src/settings/corpora.h"

namespace baton::train {
namespace {

namespace fs = std::filesystem;
using settings::Settings;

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

/// The same, with a token for each tag among the source's.
template <typename Make>
store::Vocabularies both_with_tags(const Settings& settings, const Make& make) {
  const std::vector<std::string> tags = settings::model_tags(settings);
  return both_sides(settings, [&](Side side, const data::VocabularyOptions& options) {
    if (side == Side::kTarget) return make(side, options);
    return data::with_tags(make(side, options), tags, options);
  });
}

bool resumes(const Settings& settings) {
  return !settings.out_dir.empty() && !store::ModelFolder(settings.out_dir).steps().empty();
}

/// The model that a run resumes or fine-tunes.
std::optional<store::ModelFolder> earlier_model(const Settings& settings) {
  if (resumes(settings)) return store::ModelFolder(settings.out_dir);
  if (settings.init_from.empty()) return std::nullopt;
  return store::choose_model(settings.init_from, store::Prefer::kBest, store::Tensors::kNone)
      .folder;
}

/// A resumed run does without the files of --vocab_prefix, since its folder has copies.
bool reads_vocabulary_files(const Settings& settings) {
  if (settings.vocab_prefix.empty()) return false;
  const auto has = [&](const std::string& language) {
    return fs::exists(data::language_file(settings.vocab_prefix, language));
  };
  return (has(settings.src) && (settings.share_vocab || has(settings.tgt))) || !resumes(settings);
}

/// The same for the SentencePiece models that the flags name.
bool reads_piece_files(const Settings& settings) {
  if (settings.sentencepiece_model.empty()) return false;
  const std::string& target = settings.tgt_sentencepiece_model;
  return (fs::exists(settings.sentencepiece_model) && (target.empty() || fs::exists(target))) ||
         !resumes(settings);
}

/// Refuses a --tag that no corpus has, and a new tag for a model that is trained already.
void check_tags(const Settings& settings) {
  settings::chosen_tag(settings);
  const std::vector<std::string> tags = settings::model_tags(settings);
  if (tags.empty()) return;
  if (const auto folder = earlier_model(settings)) {
    const store::Vocabularies own =
        folder->read_vocabularies(settings::vocabulary_options(settings));
    for (const std::string& tag : tags) data::tag_id(own.source, tag);
  }
}

/// Those of the flags' files or of an earlier model, if there are any.
std::optional<store::Vocabularies> given_vocabularies(const Settings& settings) {
  if (reads_vocabulary_files(settings)) {
    return both_with_tags(settings, [&](Side side, const data::VocabularyOptions& options) {
      const std::string& language = side == Side::kSource ? settings.src : settings.tgt;
      return data::Vocabulary::load(data::language_file(settings.vocab_prefix, language), options);
    });
  }
  if (!settings.vocab_prefix.empty()) {
    report::notice(fmt::format("--vocab_prefix={} lacks a file, so the vocabularies in {} are used",
                               settings.vocab_prefix, settings.out_dir));
  }
  if (reads_piece_files(settings)) {
    return both_with_tags(settings, [&](Side side, const data::VocabularyOptions& options) {
      const bool own = side == Side::kTarget && !settings.tgt_sentencepiece_model.empty();
      return data::Vocabulary(data::PieceModel::load(own ? settings.tgt_sentencepiece_model
                                                         : settings.sentencepiece_model),
                              options);
    });
  }
  if (const auto folder = earlier_model(settings)) {
    return folder->read_vocabularies(settings::vocabulary_options(settings));
  }
  return std::nullopt;
}

/// The content of `ModelFolder::trigrams_path`, or nothing if the sources have no diacritics.
std::string learn_trigrams(const Settings& settings, std::vector<std::string> sources) {
  const data::VocabularyOptions options = options_for(settings, Side::kSource);
  for (std::string& line : sources) data::prepare_line(line, options, false);
  const std::string arpa = data::learn_diacritics(sources, settings.src);
  if (!arpa.empty()) return data::gzip(arpa);
  if (settings.restore_diacritics == "auto") return "";
  throw std::invalid_argument("--restore_diacritics needs a corpus whose sources have diacritics");
}

/// A model that is fine-tuned on another language leaves them behind.
std::string earlier_trigrams(const Settings& settings) {
  const auto folder = earlier_model(settings);
  if (!folder || !fs::exists(folder->trigrams_path())) return "";
  const store::Record saved = folder->read_settings();
  const auto* language = saved.find<std::string>("src");
  return language != nullptr && *language == settings.src ? folder->read_trigrams() : "";
}

store::Vocabularies learn_vocabularies(const Settings& settings, Excerpt excerpt) {
  std::future<std::string> trigrams;
  if (settings.restore_diacritics == "auto" ? data::is_vietnamese(settings.src)
                                            : settings.restore_diacritics == "true") {
    trigrams =
        std::async(text_launch(settings), learn_trigrams, std::cref(settings), excerpt.lines[0]);
  }
  const LearntPieces pieces = learn_subwords(settings, std::move(excerpt));
  store::Vocabularies learnt =
      both_with_tags(settings, [&](Side side, const data::VocabularyOptions& options) {
        return data::Vocabulary(side == Side::kSource ? pieces.source : pieces.target, options);
      });
  if (trigrams.valid()) learnt.trigrams = trigrams.get();
  return learnt;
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
  const std::vector<settings::Corpus> corpora = settings::corpora(settings);
  const auto reversed = std::ranges::count(corpora, true, &settings::Corpus::reversed);
  refuse(
      reversed > 0 && !settings.share_vocab && (has_target_model || !settings.vocab_prefix.empty()),
      "a reversed corpus needs one vocabulary for both languages: give --share_vocab, or let "
      "Baton learn subwords");
}

store::Vocabularies find_vocabularies(const Settings& settings,
                                      std::span<const data::CorpusOptions> corpora) {
  check_tags(settings);
  std::optional<store::Vocabularies> given = given_vocabularies(settings);
  if (!given) return learn_vocabularies(settings, draw_excerpt(corpora, "learning subwords"));
  given->trigrams = earlier_trigrams(settings);
  if (given->trigrams.empty() && settings.restore_diacritics == "true") {
    given->trigrams =
        learn_trigrams(settings, draw_excerpt(corpora, "--restore_diacritics").lines[0]);
  }
  return std::move(*given);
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
