#pragma once

#include <span>
#include <string>
#include <string_view>

#include "data/corpus/corpus.h"
#include "src/settings/settings.h"
#include "src/store/model_folder.h"

namespace baton::train {

/// Throws std::invalid_argument if the flags for vocabularies contradict each other.
void check_vocabulary_settings(const settings::Settings& settings);

/// The first there is of: the files of --vocab_prefix, the SentencePiece models that the flags
/// name, the vocabularies of the run that is resumed or of --init_from, and pieces that are learnt
/// from `corpora`. A new model's also get a token for each tag.
store::Vocabularies find_vocabularies(const settings::Settings& settings,
                                      std::span<const data::CorpusOptions> corpora);

/// What the first process sends to the others, which may not see its model folder and must not
/// learn pieces of their own. It is empty if each reads --vocab_prefix.
std::string pack_vocabularies(const settings::Settings& settings,
                              const store::Vocabularies& vocabularies);
store::Vocabularies unpack_vocabularies(const settings::Settings& settings, std::string_view bytes);

}  // namespace baton::train
