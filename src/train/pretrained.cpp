#include "src/train/pretrained.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>

#include "data/vocabulary/embeddings.h"
#include "src/base/console.h"
#include "src/inputs/notes.h"
#include "src/inputs/vocabularies.h"

namespace baton::train {
namespace {

using settings::Settings;

std::string file_of(const Settings& settings, Side side) {
  return data::language_file(settings.embed_prefix,
                             side == Side::kSource ? settings.src : settings.tgt);
}

/// Nothing if every word has a vector.
std::string covered_rows(const data::PretrainedEmbeddings& vectors) {
  const bool all = std::ranges::count(vectors.covered, false) == data::kTrainableEmbeddingRows;
  return all ? "" : data::rows_to_hex(vectors.covered);
}

HostTensor read_table(const Inputs& inputs, Side side) {
  const bool source = side == Side::kSource;
  const Settings& settings = inputs.settings;
  const ModelParts& parts = inputs.model.parts();
  const ParameterSpec& table = parts.parameters[source ? parts.source_table : parts.target_table];
  const std::string file = file_of(settings, side);
  data::PretrainedEmbeddings vectors =
      data::load_embeddings(file, source ? inputs.vocabularies.source : inputs.vocabularies.target);
  if (vectors.width != table.cols) {
    throw std::invalid_argument(fmt::format("{} has vectors of width {}, but --num_units is {}",
                                            file, vectors.width, table.cols));
  }
  const auto covered = std::ranges::count(vectors.covered, true);
  if (covered_rows(vectors) !=
      (source ? settings.pretrained_src_rows : settings.pretrained_tgt_rows)) {
    throw std::invalid_argument(
        fmt::format("{} has vectors for only {} of the subwords that this run has learnt: give the "
                    "vectors' own tokens with --vocab_prefix or --sentencepiece_model",
                    file, covered));
  }
  report_notes(vectors.notes);
  report::say(
      fmt::format("Vectors for {}: {} tokens from {} are frozen, and the other {} are trained",
                  source ? settings.src : settings.tgt, covered, file, table.rows - covered));
  return {table.name, table.rows, table.cols, std::move(vectors.values)};
}

}  // namespace

void find_pretrained(const Settings& settings, store::Record& facts) {
  if (settings.embed_prefix.empty()) return;
  const std::string source_file = file_of(settings, Side::kSource);
  const std::string target_file = file_of(settings, Side::kTarget);
  const bool source = std::filesystem::exists(source_file);
  const bool target = settings.share_vocab ? source : std::filesystem::exists(target_file);
  if (!source && !target) {
    throw data::InputError(
        fmt::format("--embed_prefix: there is no {}{}", source_file,
                    settings.share_vocab ? "" : fmt::format(" and no {}", target_file)));
  }
  facts.set("pretrained_src", source);
  facts.set("pretrained_tgt", target);

  // Every rank builds the model from the settings, before rank 0 loads the vectors for it.
  if (settings.vocab_prefix.empty() && settings.sentencepiece_model.empty()) return;
  const store::Vocabularies words = find_vocabularies(settings, {});
  if (source) {
    facts.set("pretrained_src_rows",
              covered_rows(data::load_embeddings(source_file, words.source)));
  }
  if (target && !settings.share_vocab) {
    facts.set("pretrained_tgt_rows",
              covered_rows(data::load_embeddings(target_file, words.target)));
  }
}

std::vector<HostTensor> read_pretrained(const Inputs& inputs) {
  const Settings& settings = inputs.settings;
  std::vector<HostTensor> tables;
  if (settings.embed_prefix.empty()) return tables;
  for (const Side side : {Side::kSource, Side::kTarget}) {
    const bool source = side == Side::kSource;
    if (!source && settings.share_vocab) break;
    if (source ? settings.pretrained_src : settings.pretrained_tgt) {
      tables.push_back(read_table(inputs, side));
    } else {
      report::say(fmt::format("Vectors for {}: none, since there is no {}",
                              source ? settings.src : settings.tgt, file_of(settings, side)));
    }
  }
  return tables;
}

}  // namespace baton::train
