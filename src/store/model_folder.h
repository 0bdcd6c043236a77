#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/vocabulary/vocabulary.h"
#include "layers/batch.h"
#include "src/base/json.h"
#include "src/store/checkpoint.h"

namespace baton::store {

struct Vocabularies {
  data::Vocabulary source;
  data::Vocabulary target;
  std::filesystem::path folder;  ///< The model folder that they were read from, if any.
  /// What `write_description` puts at `trigrams_path`. It is large, so `read_vocabularies` leaves
  /// it to `read_trigrams`.
  std::string trigrams;

  std::uint64_t fingerprint() const;
};

/// The options of one language's vocabulary. Only a source's spelling and spaces are folded.
data::VocabularyOptions options_for(Side side, data::VocabularyOptions options);

/// A checkpoint that has been read.
struct Loaded {
  std::filesystem::path path;
  Checkpoint checkpoint;

  /// Throws data::InputError unless the checkpoint was trained with this model and vocabularies.
  void require_match(const Model& model, const Vocabularies& vocabularies) const;
};

/// A folder with all that translating needs: settings, vocabularies and checkpoints. It can be
/// moved, and only the functions that say so write to it.
class ModelFolder {
 public:
  explicit ModelFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path settings_path() const { return path_ / "baton.json"; }
  /// The source's language model, which restores diacritics. A model need not have one.
  std::filesystem::path trigrams_path() const { return path_ / "source.arpa.gz"; }
  std::filesystem::path checkpoint_path(std::int64_t step) const;
  /// The folder inside this one for the best model by a metric. `prefix` is "" or "avg_".
  ModelFolder best(std::string_view metric, std::string_view prefix = "") const;

  /// Throws data::InputError if the folder holds a model that tensorflow/nmt trained.
  void refuse_tensorflow_model() const;
  Record read_settings() const;
  Vocabularies read_vocabularies(const data::VocabularyOptions& options) const;
  std::string read_trigrams() const;

  /// The steps that have a checkpoint, ascending. None if the folder does not exist.
  std::vector<std::int64_t> steps() const;
  /// The newest sound checkpoint, after a warning for each damaged one. Nothing if there is none.
  std::optional<Loaded> read_latest(Tensors tensors) const;

  /// Creates the folder, and writes the settings and the vocabularies.
  void write_description(const Record& settings, const Vocabularies& vocabularies) const;
  void write_trigrams(const Vocabularies& vocabularies) const;
  void write_settings(const Record& settings) const;
  /// Writes a checkpoint, and then removes all but `keep - 1` of the others. Zero keeps them all.
  void write_checkpoint(const parallel::Snapshot& state, const Progress& progress, Tensors tensors,
                        int keep) const;
  /// Removes what interrupted writes left, and renames the checkpoints after `step` to *.damaged.
  void tidy_after(std::int64_t step) const;

 private:
  std::filesystem::path path_;
};

/// The file that --ckpt names: a checkpoint, with or without its suffix, or a folder's latest.
Loaded read_named_checkpoint(const std::filesystem::path& name, Tensors tensors);

/// Which checkpoint of a model folder to take.
enum class Prefer : std::uint8_t { kBest, kLatest };

/// A checkpoint, and the folder whose settings and vocabularies go with it.
struct Chosen {
  Loaded loaded;
  ModelFolder folder;
  std::string_view reason;  ///< Such as "the latest checkpoint,".
};

/// `name` is a model folder or a checkpoint. A folder without a best model gives its latest.
Chosen choose_model(const std::filesystem::path& name, Prefer prefer, Tensors tensors);

}  // namespace baton::store
