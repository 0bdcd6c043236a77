#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "src/base/console.h"
#include "src/convert/commands.h"
#include "src/convert/output.h"
#include "src/store/model_folder.h"

namespace baton::convert {
namespace {

using store::Precision;

Precision precision_named(std::string_view name) {
  if (name == "int8") return Precision::kInt8;
  return name == "bf16" ? Precision::kBf16 : Precision::kFp32;
}

void require_finite(const store::Loaded& loaded) {
  for (const HostTensor& tensor : loaded.checkpoint.state.weights) {
    if (std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); })) {
      continue;
    }
    throw data::InputError(fmt::format("{} in {} is not finite: export an earlier checkpoint",
                                       tensor.name, loaded.path.string()));
  }
}

}  // namespace

void export_model(const settings::Request& request) {
  const settings::Settings flags = request.resolve();
  if (flags.model.empty()) throw std::invalid_argument("--model is required: the model to export");
  require_unused_output(flags.output);
  const store::Chosen chosen =
      store::choose_model(flags.model, store::Prefer::kBest, store::Tensors::kWeights);
  const store::ModelFolder& home = chosen.folder;
  const store::Checkpoint& checkpoint = chosen.loaded.checkpoint;
  const settings::Settings saved = request.resolve(home.read_settings(), home.settings_path());
  store::Vocabularies words = home.read_vocabularies(settings::vocabulary_options(saved));
  words.trigrams = home.read_trigrams();
  chosen.loaded.require_match(Model(settings::model_config(saved, words.source, words.target)),
                              words);
  require_finite(chosen.loaded);
  report::say(fmt::format("Using {} {}", chosen.reason, chosen.loaded.path.string()));
  const Precision precision = precision_named(flags.precision);
  if (checkpoint.precision > precision) {
    report::notice("its weights are rounded already, and a wider precision does not restore them");
  }

  const store::ModelFolder output(flags.output);
  output.write_description(settings::saved_settings(saved), words);
  const std::filesystem::path file = output.checkpoint_path(checkpoint.progress.step);
  store::write_checkpoint(file, checkpoint.state, checkpoint.progress, store::Tensors::kWeights,
                          precision);
  report::say(fmt::format("Exported {:.1f} MB of {} weights into {}",
                          static_cast<double>(std::filesystem::file_size(file)) / 1e6,
                          flags.precision, flags.output));
}

}  // namespace baton::convert
