#include "src/decode/saved_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "src/report/console.h"
#include "src/settings/machine.h"

namespace baton::decode {
namespace {

namespace fs = std::filesystem;
using store::ModelFolder;

/// A checkpoint, and the folder whose settings and vocabularies go with it.
struct Choice {
  store::Loaded loaded;
  ModelFolder folder;
  std::string_view reason;
};

Choice choose_named(const std::string& name, const ModelFolder& given) {
  store::Loaded loaded = store::read_named_checkpoint(name, store::Tensors::kWeights);
  const ModelFolder beside(loaded.path.parent_path());
  const bool use_beside = given.path().empty() || fs::exists(beside.settings_path());
  return {std::move(loaded), use_beside ? beside : given, "the checkpoint"};
}

Choice choose_in(const ModelFolder& folder, Prefer prefer) {
  if (!fs::is_directory(folder.path())) {
    throw data::InputError(fmt::format("there is no model folder {}", folder.path().string()));
  }
  if (prefer == Prefer::kBest) {
    const ModelFolder best = folder.best("bleu");
    if (auto loaded = best.read_latest(store::Tensors::kWeights)) {
      return {std::move(*loaded), best, "the best model by dev BLEU,"};
    }
  }
  if (folder.steps().empty()) folder.refuse_tensorflow_model();
  return {store::read_named_checkpoint(folder.path(), store::Tensors::kWeights), folder,
          "the latest checkpoint,"};
}

}  // namespace

SavedModel::SavedModel(const settings::Request& request, const fs::path& folder, Prefer prefer)
    : settings_(request.resolve()) {
  // The files are read while a GPU starts.
  auto reading = std::async(std::launch::async, [&, name = settings_.ckpt] {
    return name.empty() ? choose_in(ModelFolder(folder), prefer)
                        : choose_named(name, ModelFolder(folder));
  });
  device_ = settings::open_device(settings_);
  const Choice choice = reading.get();

  settings_ = request.resolve(choice.folder.read_settings(), choice.folder.settings_path());
  search_ = settings::search_options(settings_, device_->info().kind);
  vocabularies_ = choice.folder.read_vocabularies(settings::vocabulary_options(settings_));
  model_.emplace(settings::model_config(settings_, vocabularies_->source, vocabularies_->target));
  choice.loaded.require_match(*model_, *vocabularies_);

  const DType precision = settings::choose_precision(settings_, device_->info());
  translator_.emplace(*model_, *device_, precision);
  translator_->load(choice.loaded.checkpoint.state.weights);

  for (const std::string& line : settings::notices(settings_)) report::notice(line);
  report::say(fmt::format("Using {} {}", choice.reason, choice.loaded.path.string()));
  report::say(fmt::format("Translating by {} on {}", describe(search_),
                          settings::describe(device_->info(), precision)));
}

std::size_t SavedModel::chunk_size() const {
  constexpr std::size_t kBatchesInChunk = 64;
  return kBatchesInChunk * std::max(search_.batch_size, 32);
}

SourceEncoder SavedModel::encoder(std::string input_name) const {
  return {vocabularies_->source, settings_.src_max_len_infer, std::move(input_name)};
}

std::vector<std::string> SavedModel::translate(const data::Sentences& sources) {
  const report::Stopwatch stopwatch;
  std::vector<std::string> lines;
  try {
    lines = translate_to_text(*translator_, sources, search_, vocabularies_->target,
                              data::parse_subwords(settings_.subword_option), sentences_);
  } catch (const OutOfMemory& failure) {
    throw OutOfMemory(fmt::format("{}. Lower --infer_batch_size or --beam_width", failure.what()));
  }
  seconds_ += stopwatch.seconds();
  sentences_ += static_cast<std::int64_t>(sources.size());
  for (const std::string& line : lines) {
    if (!line.empty()) words_ += 1 + std::ranges::count(line, ' ');
  }
  return lines;
}

void SavedModel::report_speed() const {
  if (sentences_ == 0) return;
  report::say(fmt::format("Translated {} line{} into {} words in {:.4f} s: {:.0f} words/s",
                          sentences_, sentences_ == 1 ? "" : "s", words_, seconds_,
                          words_ / seconds_));
}

}  // namespace baton::decode
