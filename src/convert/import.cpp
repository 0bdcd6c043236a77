#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "src/base/console.h"
#include "src/convert/commands.h"
#include "src/convert/hparams.h"
#include "src/convert/output.h"
#include "src/convert/variables.h"

namespace baton::convert {
namespace {

namespace fs = std::filesystem;
using settings::Settings;

constexpr const char* kIndexSuffix = ".index";
/// tensorflow/nmt gives its step no name, so TensorFlow makes up this one.
constexpr const char* kStepVariable = "Variable";

/// The number after the last dash of a name, or -1.
std::int64_t step_in_name(const std::string& name) {
  std::int64_t step = -1;
  std::from_chars(name.data() + (name.rfind('-') + 1), name.data() + name.size(), step);
  return step;
}

/// The `checkpoint` file is passed over, since it often has the paths of another machine.
fs::path latest_checkpoint(const fs::path& folder) {
  std::vector<std::pair<std::int64_t, fs::path>> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().stem();
    if (entry.path().extension() != kIndexSuffix || name.starts_with('.')) continue;
    found.emplace_back(step_in_name(name), folder / name);
  }
  if (!found.empty()) return std::ranges::max(found).second;
  const bool is_baton = fs::exists(store::ModelFolder(folder).settings_path());
  throw data::InputError(fmt::format(
      "{} has no TensorFlow checkpoint, such as translate.ckpt-1000.index{}", folder.string(),
      is_baton ? ": it is a Baton model already, and needs no importing" : ""));
}

/// `from` is a folder, a checkpoint's prefix, or one of its files.
fs::path find_checkpoint(const fs::path& from) {
  if (fs::is_directory(from)) return latest_checkpoint(from);
  if (fs::exists(fs::path(from).concat(kIndexSuffix))) return from;
  if (fs::exists(from) && fs::exists(fs::path(from).replace_extension(kIndexSuffix))) {
    return fs::path(from).replace_extension();
  }
  throw data::InputError(
      fmt::format("there is no folder or TensorFlow checkpoint {}", from.string()));
}

/// avg_checkpoints/ has no hparams of its own.
fs::path find_hparams(const Settings& flags, const fs::path& folder) {
  if (!flags.hparams_path.empty()) return flags.hparams_path;
  if (fs::exists(folder / "hparams")) return folder / "hparams";
  if (folder.filename() == "avg_checkpoints") return folder.parent_path() / "hparams";
  throw data::InputError(fmt::format(
      "{} has no hparams file: give --hparams_path for the JSON file that the model was trained "
      "with",
      folder.string()));
}

/// A file that the hparams name. Its path is relative to wherever tensorflow/nmt was started, which
/// is usually some folder above the model's. A copy beside the checkpoint comes first.
std::optional<fs::path> find_named_file(const fs::path& named, const fs::path& folder) {
  std::vector<fs::path> places{folder / named.filename()};
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    places.push_back(above / named);
  }
  places.push_back(named);
  std::error_code unreachable;
  const auto found = std::ranges::find_if(
      places, [&](const fs::path& place) { return fs::is_regular_file(place, unreachable); });
  return found != places.end() ? std::optional(*found) : std::nullopt;
}

/// Finds the files of both languages that go with a checkpoint.
struct SideFiles {
  const Hparams& hparams;
  const Settings& settings;
  fs::path folder;

  /// `kind` is "vocab" or "embed", and `prefix` the value of the flag for it.
  fs::path find(Side side, std::string_view kind, const std::string& prefix) const {
    const bool source = side == Side::kSource || settings.share_vocab;
    if (!prefix.empty()) return prefix + "." + (source ? settings.src : settings.tgt);
    const std::string key = fmt::format("{}_{}_file", source ? "src" : "tgt", kind);
    const std::string named = hparams.text(key);
    if (const std::optional<fs::path> file = find_named_file(named, folder)) return *file;
    throw data::InputError(fmt::format(
        "{}: give --{}_prefix for the files that the model was trained with",
        named.empty() ? fmt::format("{} has no {}", hparams.path(), key)
                      : fmt::format("cannot find {}, the {} of {}", named, key, hparams.path()),
        kind));
  }

  data::Vocabulary read_vocabulary(Side side, const std::string& prefix) const {
    const fs::path file = find(side, "vocab", prefix);
    report::say(fmt::format("The {} vocabulary is {}", side == Side::kSource ? "source" : "target",
                            file.string()));
    return data::Vocabulary::load(file,
                                  store::options_for(side, settings::vocabulary_options(settings)));
  }
};

std::int64_t read_step(const TensorBundle& bundle) {
  const auto step =
      bundle.contains(kStepVariable) ? bundle.read_integer(kStepVariable) : std::nullopt;
  return std::max<std::int64_t>(step.value_or(0), 0);
}

}  // namespace

void import_model(const settings::Request& request) {
  const Settings flags = request.resolve();
  if (flags.model.empty()) {
    throw std::invalid_argument("--from is required: the out_dir of tensorflow/nmt");
  }
  require_unused_output(flags.output);
  const fs::path prefix = find_checkpoint(flags.model);
  const fs::path folder = fs::absolute(prefix).lexically_normal().parent_path();
  const Hparams hparams(find_hparams(flags, folder));
  const TensorBundle bundle(prefix);

  Settings saved = request.resolve(hparams.as_saved_settings(), hparams.path());
  if (saved.src.empty() || saved.tgt.empty()) {
    throw std::invalid_argument(
        fmt::format("{} does not name the languages: give --src and --tgt", hparams.path()));
  }
  saved.vocab_prefix.clear();
  saved.embed_prefix.clear();
  const SideFiles files{hparams, saved, folder};
  const store::Vocabularies words{files.read_vocabulary(Side::kSource, flags.vocab_prefix),
                                  files.read_vocabulary(Side::kTarget, flags.vocab_prefix)};
  const EmbeddingFiles embeddings{
      saved.pretrained_src ? files.find(Side::kSource, "embed", flags.embed_prefix) : "",
      saved.pretrained_tgt ? files.find(Side::kTarget, "embed", flags.embed_prefix) : ""};

  const Model model(settings::model_config(saved, words.source, words.target));
  parallel::Snapshot state = read_variables(bundle, model, words, embeddings);
  const store::Progress progress{.step = read_step(bundle), .vocabularies = words.fingerprint()};
  state.updates = progress.step;

  const store::ModelFolder output(flags.output);
  output.write_description(settings::saved_settings(saved), words);
  output.write_checkpoint(state, progress, store::Tensors::kAll, 1);
  report::say(fmt::format("Imported {}, of step {}, into {}", prefix.string(), progress.step,
                          flags.output));
  const fs::path best = fs::path(flags.model) / "best_bleu";
  if (fs::exists(best / "checkpoint")) {
    report::notice(fmt::format("--from={} would take the best model by dev BLEU", best.string()));
  }
}

}  // namespace baton::convert
