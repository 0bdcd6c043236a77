#include "src/store/model_folder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "data/subwords/pieces.h"
#include "src/base/console.h"
#include "src/base/file.h"

namespace baton::store {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCheckpointPrefix = "translate.ckpt-";
constexpr std::string_view kCheckpointSuffix = ".safetensors";
constexpr const char* kVersionKey = "format_version";

/// Settings that format version 1 lacks, with the values that it implies. Any other value needs
/// version 2, because a Baton that passed over it would run another model.
const Record& implied_by_version_1() {
  static const Record implied{{"unit_type", std::string("lstm")},
                              {"attention_heads", std::int64_t{1}},
                              {"join_directions", false},
                              {"recurrent_dropout", 0.0},
                              {"consistency_weight", 0.0}};
  return implied;
}

bool fits_version_1(const Record& settings) {
  const auto* tags = settings.find<std::vector<std::string>>("known_tags");
  if (tags != nullptr && !tags->empty()) return false;
  return std::ranges::all_of(settings.entries(), [](const Record::Entry& entry) {
    const auto& implied = implied_by_version_1().entries();
    const auto found = std::ranges::find(implied, entry.first, &Record::Entry::first);
    return found == implied.end() || found->second == entry.second;
  });
}

/// The names in a folder that start as those of checkpoints do.
std::vector<std::string> checkpoint_names(const fs::path& folder) {
  std::error_code failure;
  const fs::directory_iterator entries(folder, failure);
  if (failure && failure != std::errc::no_such_file_or_directory) {
    throw std::system_error(failure, "cannot read the folder " + folder.string());
  }
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : entries) {
    std::string name = entry.path().filename();
    if (name.starts_with(kCheckpointPrefix)) names.push_back(std::move(name));
  }
  return names;
}

fs::path vocabulary_path(const fs::path& folder, Side side) {
  return folder / (side == Side::kSource ? "source.vocab" : "target.vocab");
}

fs::path pieces_path(const fs::path& folder, Side side) {
  return vocabulary_path(folder, side).replace_extension(".spm");
}

data::Vocabulary read_vocabulary(const fs::path& folder, Side side,
                                 const data::VocabularyOptions& options) {
  if (!fs::exists(pieces_path(folder, side))) {
    return data::Vocabulary::load(vocabulary_path(folder, side), options_for(side, options));
  }
  return {data::PieceModel::load(pieces_path(folder, side)), options_for(side, options)};
}

void write_vocabulary(const fs::path& folder, Side side, const data::Vocabulary& vocabulary) {
  replace_file(vocabulary_path(folder, side), vocabulary.serialize());
  if (vocabulary.pieces()) {
    replace_file(pieces_path(folder, side), vocabulary.pieces()->bytes());
  } else {
    fs::remove(pieces_path(folder, side));  // A run that never saved may have left it.
  }
}

/// Pieces are learnt without the entities of Moses, so that setting is part of them.
void require_same_escaping(const ModelFolder& folder, bool escaped) {
  if (!fs::exists(pieces_path(folder.path(), Side::kSource))) return;
  const Record settings = folder.read_settings();
  const bool* saved = settings.find<bool>("moses_corpus");
  if (saved == nullptr || *saved == escaped) return;
  throw std::invalid_argument(
      fmt::format("the subwords in {} need --moses_corpus={}, as in their training{}",
                  folder.path().string(), *saved, *saved ? "; --tokenized translates tokens" : ""));
}

[[noreturn]] void advise_importing(const fs::path& name) {
  throw data::InputError(fmt::format(
      "{0} is a tensorflow/nmt model: convert it with `baton import --from {0} --output DIR`",
      name.string()));
}

/// Why a checkpoint does not go with these vocabularies.
std::string blame(const Vocabularies& vocabularies) {
  constexpr std::string_view kOthers = "was trained with other vocabularies";
  const fs::path& folder = vocabularies.folder;
  if (folder.empty()) return std::string(kOthers);
  std::vector<std::string> files;
  std::vector<std::string> missing;
  for (const Side side : {Side::kSource, Side::kTarget}) {
    const data::Vocabulary& one = side == Side::kSource ? vocabularies.source : vocabularies.target;
    files.push_back(one.pieces() ? pieces_path(folder, side) : vocabulary_path(folder, side));
    // The list of a SentencePiece model's pieces stands beside it, and loads as words without it.
    if (!one.pieces() && one.serialize().find("\n\u2581") != std::string::npos) {
      missing.push_back(pieces_path(folder, side));
    }
  }
  if (missing.empty()) return fmt::format("{} than {}", kOthers, fmt::join(files, " and "));
  return fmt::format("needs its subwords, but {} {} missing. Copy the whole model folder{}",
                     fmt::join(missing, " and "), missing.size() > 1 ? "are" : "is",
                     fs::exists(folder / "best_bleu") ? "; best_bleu/ has the same files" : "");
}

[[noreturn]] void refuse_absent_model(const fs::path& name) {
  const fs::path folder = name.has_parent_path() ? name.parent_path() : ".";
  std::error_code absent;
  const std::vector<std::int64_t> steps =
      fs::is_directory(folder, absent) ? ModelFolder(folder).steps() : std::vector<std::int64_t>();
  constexpr std::size_t kMostShown = 10;
  const auto newest = std::span(steps).last(std::min(steps.size(), kMostShown));
  throw std::system_error(
      std::make_error_code(std::errc::no_such_file_or_directory),
      fmt::format("there is no model folder or checkpoint {}{}", name.string(),
                  newest.empty()
                      ? ""
                      : fmt::format(" (the newest steps there are {})", fmt::join(newest, ", "))));
}

}  // namespace

data::VocabularyOptions options_for(Side side, data::VocabularyOptions options) {
  options.fold_tones = options.fold_tones && side == Side::kSource;
  options.fold_spaces = side == Side::kSource;
  return options;
}

std::uint64_t Vocabularies::fingerprint() const {
  return source.fingerprint() ^ std::rotl(target.fingerprint(), 1);
}

void Loaded::require_match(const Model& model, const Vocabularies& vocabularies) const {
  if (checkpoint.progress.vocabularies != vocabularies.fingerprint()) {
    throw data::InputError(fmt::format("{} {}", path.string(), blame(vocabularies)));
  }
  const std::vector<HostTensor>& weights = checkpoint.state.weights;
  for (const ParameterSpec& parameter : model.parameters()) {
    const auto fits = [&](const HostTensor& tensor) {
      return tensor.name == parameter.name && tensor.rows == parameter.rows &&
             tensor.cols == parameter.cols;
    };
    if (std::ranges::any_of(weights, fits)) continue;
    throw data::InputError(fmt::format("{} is from another model: it has no {} of shape [{}, {}]",
                                       path.string(), parameter.name, parameter.rows,
                                       parameter.cols));
  }
  if (weights.size() != model.parameters().size()) {
    throw data::InputError(fmt::format("{} is from another model: it has {} parameters, not {}",
                                       path.string(), weights.size(), model.parameters().size()));
  }
}

fs::path ModelFolder::checkpoint_path(std::int64_t step) const {
  return path_ / fmt::format("{}{}{}", kCheckpointPrefix, step, kCheckpointSuffix);
}

ModelFolder ModelFolder::best(std::string_view metric, std::string_view prefix) const {
  return ModelFolder(path_ / fmt::format("{}best_{}", prefix, metric));
}

void ModelFolder::refuse_tensorflow_model() const {
  const bool saved = fs::exists(path_ / "hparams") && fs::exists(path_ / "checkpoint");
  if (saved || fs::exists(path_ / "translate.ckpt.index")) advise_importing(path_);
}

Record ModelFolder::read_settings() const {
  Record file = Record::read(settings_path());
  const std::optional<std::int64_t> version = file.count(kVersionKey);
  if (!version) {
    throw data::InputError(fmt::format("{} has no {}", settings_path().string(), kVersionKey));
  }
  require_known_version(*version, settings_path());
  for (const auto& [key, value] : implied_by_version_1().entries()) {
    if (std::ranges::count(file.entries(), key, &Record::Entry::first) == 0) file.set(key, value);
  }
  return file;
}

Vocabularies ModelFolder::read_vocabularies(const data::VocabularyOptions& options) const {
  require_same_escaping(*this, options.escaped);
  return {read_vocabulary(path_, Side::kSource, options),
          read_vocabulary(path_, Side::kTarget, options), path_};
}

std::string ModelFolder::read_trigrams() const {
  return fs::exists(trigrams_path()) ? read_file(trigrams_path()) : "";
}

std::vector<std::int64_t> ModelFolder::steps() const {
  std::vector<std::int64_t> found;
  for (const std::string& name : checkpoint_names(path_)) {
    std::int64_t step = -1;
    std::from_chars(name.data() + kCheckpointPrefix.size(), name.data() + name.size(), step);
    if (step >= 0 && checkpoint_path(step).filename() == name) found.push_back(step);
  }
  std::ranges::sort(found);
  return found;
}

std::optional<Loaded> ModelFolder::read_latest(Tensors tensors) const {
  for (std::vector<std::int64_t> left = steps(); !left.empty(); left.pop_back()) {
    const fs::path file = checkpoint_path(left.back());
    try {
      return Loaded{file, read_checkpoint(file, tensors)};
    } catch (const DamagedCheckpoint& damage) {
      report::warn(damage.what());
    }
  }
  return std::nullopt;
}

void ModelFolder::write_description(const Record& settings,
                                    const Vocabularies& vocabularies) const {
  make_folder(path_);
  write_vocabulary(path_, Side::kSource, vocabularies.source);
  write_vocabulary(path_, Side::kTarget, vocabularies.target);
  write_trigrams(vocabularies);
  write_settings(settings);
}

void ModelFolder::write_trigrams(const Vocabularies& vocabularies) const {
  if (!vocabularies.trigrams.empty()) return replace_file(trigrams_path(), vocabularies.trigrams);
  fs::remove(trigrams_path());
}

void ModelFolder::write_settings(const Record& settings) const {
  Record file{{kVersionKey, fits_version_1(settings) ? kFormatVersion : kNewestFormatVersion}};
  for (const Record::Entry& entry : settings.entries()) file.set(entry.first, entry.second);
  replace_file(settings_path(), file.pretty());
}

void ModelFolder::write_checkpoint(const parallel::Snapshot& state, const Progress& progress,
                                   Tensors tensors, int keep) const {
  store::write_checkpoint(checkpoint_path(progress.step), state, progress, tensors);
  if (keep == 0) return;
  std::vector<std::int64_t> others = steps();
  std::erase(others, progress.step);
  for (std::size_t i = 0; i + keep <= others.size(); ++i) fs::remove(checkpoint_path(others[i]));
}

void ModelFolder::tidy_after(std::int64_t step) const {
  for (const std::string& name : checkpoint_names(path_)) {
    if (name.ends_with(kUnfinishedSuffix)) fs::remove(path_ / name);
  }
  for (const std::int64_t later : steps()) {
    if (later > step) fs::rename(checkpoint_path(later), checkpoint_path(later).concat(".damaged"));
  }
}

Loaded read_named_checkpoint(const fs::path& name, Tensors tensors) {
  if (fs::is_directory(name)) {
    std::optional<Loaded> latest = ModelFolder(name).read_latest(tensors);
    if (!latest) throw data::InputError(fmt::format("{} has no sound checkpoint", name.string()));
    return std::move(*latest);
  }
  const bool complete = name.extension() == kCheckpointSuffix || fs::exists(name);
  const fs::path file = complete ? name : fs::path(name).concat(kCheckpointSuffix);
  const bool has_index = !fs::exists(file) && fs::exists(fs::path(name).concat(".index"));
  if (has_index || name.extension() == ".index") advise_importing(name);
  if (!fs::exists(file)) refuse_absent_model(name);
  return {file, read_checkpoint(file, tensors)};
}

Chosen choose_model(const fs::path& name, Prefer prefer, Tensors tensors) {
  if (!fs::is_directory(name)) {
    return {read_named_checkpoint(name, tensors), ModelFolder(name.parent_path()),
            "the checkpoint"};
  }
  const ModelFolder folder(name);
  if (prefer == Prefer::kBest) {
    const ModelFolder best = folder.best("bleu");
    if (auto loaded = best.read_latest(tensors)) {
      return {std::move(*loaded), best, "the best model by dev BLEU,"};
    }
  }
  if (folder.steps().empty()) folder.refuse_tensorflow_model();
  return {read_named_checkpoint(name, tensors), folder, "the latest checkpoint,"};
}

}  // namespace baton::store
