#include "src/train/run_folder.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <system_error>
#include <utility>

#include "src/base/console.h"
#include "src/report/page/run_files.h"
#include "src/train/fine_tuning.h"
#include "src/train/pretrained.h"

namespace baton::train {
namespace {

namespace fs = std::filesystem;
using settings::Settings;

constexpr const char* kLockFile = "lock";

/// As `Loaded::require_match`, but names the flag that has brought other vocabularies.
void require_match(const store::Loaded& loaded, const Inputs& inputs) {
  const Settings& settings = inputs.settings;
  const bool given = !settings.vocab_prefix.empty() || !settings.sentencepiece_model.empty();
  if (given && loaded.checkpoint.progress.vocabularies != inputs.vocabularies.fingerprint()) {
    const char* flag = settings.vocab_prefix.empty() ? "--sentencepiece_model" : "--vocab_prefix";
    throw data::InputError(fmt::format(
        "{0} was trained with other vocabularies than those of {1}: an empty {1}= takes its own",
        loaded.path.string(), flag));
  }
  loaded.require_match(inputs.model, inputs.vocabularies);
}

store::Checkpoint new_start(const Inputs& inputs) {
  const Settings& settings = inputs.settings;
  store::Checkpoint start;
  start.progress.vocabularies = inputs.vocabularies.fingerprint();
  start.progress.corpus = inputs.corpus_fingerprint;
  if (!settings.init_from.empty()) {
    store::Loaded loaded =
        store::choose_model(settings.init_from, store::Prefer::kBest, store::Tensors::kWeights)
            .loaded;
    require_match(loaded, inputs);
    report::say(fmt::format("Fine-tuning {}", loaded.path.string()));
    start.state.weights = std::move(loaded.checkpoint.state.weights);
    return start;
  }
  start.state.weights = read_pretrained(inputs);
  return start;
}

/// A resumed run may have other data, or another optimiser.
void adapt(store::Checkpoint& start, const Inputs& inputs) {
  store::Progress& progress = start.progress;
  if (progress.corpus != inputs.corpus_fingerprint) {
    report::notice("the training data has changed since the checkpoint, so a new epoch starts");
    progress.position = {progress.position.epoch + 1, 0};
    progress.corpus = inputs.corpus_fingerprint;
  }
  parallel::Snapshot& state = start.state;
  if (inputs.settings.optimizer == "sgd") {
    state.first_moments.clear();
    state.second_moments.clear();
  } else if (state.first_moments.empty()) {
    report::notice("the checkpoint has no state for Adam, which starts afresh");
    state.updates = 0;
  }
}

/// A best model may be written before the first checkpoint, but the record of a step's evaluation
/// always follows its checkpoint.
bool failed_before_saving(const fs::path& folder) {
  const fs::path journal = folder / "evaluations.jsonl";
  return fs::exists(journal) &&
         std::ranges::none_of(report::read_journal(journal),
                              [](const store::Record& record) { return record.count("step") > 0; });
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  const fs::path rest = fs::relative(path, folder);
  return !rest.empty() && *rest.begin() != "..";
}

}  // namespace

FolderLock::FolderLock(fs::path folder) : folder_(std::move(folder)) {
  if (fs::exists(folder_) && !fs::is_directory(folder_)) {
    throw std::invalid_argument(fmt::format("--out_dir={} is not a folder", folder_.string()));
  }
  for (fs::path absent = folder_ / kLockFile; !absent.empty() && !fs::exists(absent);) {
    created_.push_back(absent);
    absent = absent.parent_path();
  }
  store::make_folder(folder_);
  // A run that gives up removes its lock file, perhaps between this one's opening and locking it.
  do {
    if (!file_.emplace(folder_ / kLockFile, O_RDWR | O_CREAT).try_lock()) {
      throw std::runtime_error(
          fmt::format("another run is training in {}: wait for it, or choose another --out_dir",
                      folder_.string()));
    }
  } while (!fs::exists(folder_ / kLockFile));
}

FolderLock::~FolderLock() {
  std::error_code not_empty;
  for (const fs::path& path : created_) fs::remove(path, not_empty);
}

RunFolder::RunFolder(const fs::path& path)
    : ModelFolder(path), lock_(path), resumes_(!steps().empty()) {
  if (!resumes_) refuse_tensorflow_model();
}

std::vector<store::ModelFolder> RunFolder::best_models(const Settings& settings) const {
  std::vector<std::string> metrics = {"bleu", "ppl"};
  metrics.insert(metrics.end(), settings.metrics.begin(), settings.metrics.end());
  std::vector<store::ModelFolder> found;
  for (const char* prefix : {"", "avg_"}) {
    for (const std::string& metric : metrics) {
      if (!best(metric, prefix).steps().empty()) found.push_back(best(metric, prefix));
    }
  }
  return found;
}

void RunFolder::refuse_to_overwrite_best(const Settings& settings) const {
  const std::vector<store::ModelFolder> models = best_models(settings);
  if (models.empty() || failed_before_saving(path())) return;
  throw data::InputError(fmt::format(
      "{} has no checkpoint to resume, and a new run would overwrite the model in {}: move that "
      "away, or choose another --out_dir",
      path().string(), models.front().path().string()));
}

store::Record RunFolder::inherited_settings(const settings::Request& request) const {
  if (!resumes_) {
    store::Record decided;
    if (!request.resolve().init_from.empty()) decided = settings_for_fine_tuning(request);
    decided.set("random_seed", std::int64_t{std::random_device()() >> 1});
    refuse_to_overwrite_best(request.resolve(decided, settings_path()));
    find_pretrained(request.resolve(), decided);
    return decided;
  }
  store::Record saved = read_settings();
  // A run that began before this setting existed must go on reading its corpus as it did.
  if (saved.find<bool>("fold_vietnamese_eth") == nullptr) saved.set("fold_vietnamese_eth", false);
  const Settings settings = request.resolve(saved, settings_path());
  if (!settings.embed_prefix.empty() && !settings.pretrained_src && !settings.pretrained_tgt) {
    throw std::invalid_argument(
        fmt::format("--embed_prefix cannot be added to the model in {}: train in another --out_dir",
                    path().string()));
  }
  const auto* origin = saved.find<std::string>("init_from");
  if (settings.init_from.empty() || (origin != nullptr && !origin->empty())) return saved;
  if (!lies_within(settings.init_from, path())) {
    throw std::invalid_argument(
        fmt::format("--init_from starts a new run, but {} already holds another model: fine-tune "
                    "in another --out_dir",
                    path().string()));
  }
  report::notice("--init_from has no effect on a run that resumes: fine-tune in another --out_dir");
  return saved;
}

store::Checkpoint RunFolder::read_start(const Inputs& inputs) const {
  if (!resumes_) return new_start(inputs);
  store::Loaded loaded = store::read_named_checkpoint(path(), store::Tensors::kAll);
  require_match(loaded, inputs);
  report::say(fmt::format("Resuming from {}", loaded.path.string()));
  adapt(loaded.checkpoint, inputs);
  return std::move(loaded.checkpoint);
}

void RunFolder::claim(const Inputs& inputs, std::int64_t step) {
  lock_.keep_folder();
  tidy_after(step);
  // A resumed run saves its settings with its first checkpoint, so that bad ones are not kept.
  if (!resumes_) {
    // The scores of an attempt that never saved must not stand against this run's.
    for (const store::ModelFolder& stale : best_models(inputs.settings)) {
      for (const std::int64_t saved : stale.steps()) fs::remove(stale.checkpoint_path(saved));
    }
    write_description(settings::saved_settings(inputs.settings), inputs.vocabularies);
  } else if (!fs::exists(trigrams_path())) {
    write_trigrams(inputs.vocabularies);
  }
  report::copy_messages_to(path() / fmt::format("log_{}", std::time(nullptr)));
}

}  // namespace baton::train
