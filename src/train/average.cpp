#include "src/train/average.h"

#include <fmt/format.h>

#include <algorithm>

#include "src/base/console.h"

namespace baton::train {
namespace {

namespace fs = std::filesystem;
using store::Tensors;

/// Holds one checkpoint's worth of memory, however many are added.
class Mean {
 public:
  void add(store::Loaded next) {
    if (++count_ == 1) {
      mean_ = std::move(next);
      return;
    }
    std::vector<HostTensor>& mean = mean_.checkpoint.state.weights;
    const std::vector<HostTensor>& weights = next.checkpoint.state.weights;
    const auto same = [](const HostTensor& a, const HostTensor& b) {
      return a.name == b.name && a.rows == b.rows && a.cols == b.cols;
    };
    if (!std::ranges::equal(mean, weights, same) ||
        next.checkpoint.progress.vocabularies != mean_.checkpoint.progress.vocabularies) {
      throw data::InputError(
          fmt::format("{} is from another model than {}", next.path.string(), mean_.path.string()));
    }
    for (std::size_t t = 0; t < mean.size(); ++t) {
      for (std::size_t i = 0; i < mean[t].values.size(); ++i) {
        mean[t].values[i] +=
            (weights[t].values[i] - mean[t].values[i]) / static_cast<float>(count_);
      }
    }
    if (next.checkpoint.progress.step > mean_.checkpoint.progress.step) {
      mean_.path = next.path;
      mean_.checkpoint.progress = next.checkpoint.progress;
    }
  }

  int count() const { return count_; }
  store::Loaded take() && { return std::move(mean_); }

 private:
  store::Loaded mean_;
  int count_ = 0;
};

Mean mean_of_kept(const store::ModelFolder& folder, int last) {
  std::vector<std::int64_t> steps = folder.steps();
  if (last > 0 && last < std::ssize(steps)) steps.erase(steps.begin(), steps.end() - last);
  Mean mean;
  for (const std::int64_t step : steps) {
    try {
      mean.add(store::read_named_checkpoint(folder.checkpoint_path(step), Tensors::kWeights));
    } catch (const store::DamagedCheckpoint& damage) {
      report::warn(damage.what());
    }
  }
  if (mean.count() == 0) {
    throw data::InputError(fmt::format("{} has no sound checkpoint", folder.path().string()));
  }
  return mean;
}

Mean mean_asked_for(const settings::Settings& settings) {
  if (settings.ckpts.empty()) {
    return mean_of_kept(store::ModelFolder(settings.model), settings.last);
  }
  Mean mean;
  for (const std::string& name : settings.ckpts) {
    mean.add(store::read_named_checkpoint(name, Tensors::kWeights));
  }
  return mean;
}

void check_flags(const settings::Settings& settings) {
  if (settings.model.empty() == settings.ckpts.empty()) {
    throw std::invalid_argument("give either --model, or --ckpt for each checkpoint");
  }
  if (settings.last > 0 && settings.model.empty()) {
    throw std::invalid_argument("--last counts the checkpoints of --model");
  }
  const fs::path output = settings.output;
  if (output.empty()) throw std::invalid_argument("--output is required: the new model folder");
  if (fs::exists(output) && !(fs::is_directory(output) && fs::is_empty(output))) {
    throw std::invalid_argument(
        fmt::format("--output={} is in use: name a new or an empty folder", output.string()));
  }
}

}  // namespace

store::Loaded average_kept(const store::ModelFolder& folder, int last) {
  return mean_of_kept(folder, last).take();
}

void average(const settings::Request& request) {
  const settings::Settings flags = request.resolve();
  check_flags(flags);
  Mean sum = mean_asked_for(flags);
  const int count = sum.count();
  if (count < flags.last) report::notice(fmt::format("there are only {} checkpoints", count));
  const store::Loaded mean = std::move(sum).take();

  const store::ModelFolder home(mean.path.parent_path());
  const settings::Settings saved = request.resolve(home.read_settings(), home.settings_path());
  store::Vocabularies words = home.read_vocabularies(settings::vocabulary_options(saved));
  words.trigrams = home.read_trigrams();
  mean.require_match(Model(settings::model_config(saved, words.source, words.target)), words);

  const store::ModelFolder output(flags.output);
  output.write_description(settings::saved_settings(saved), words);
  output.write_checkpoint(mean.checkpoint.state, mean.checkpoint.progress, Tensors::kWeights, 1);
  report::say(fmt::format("The mean of {} checkpoint{}, up to step {}, is in {}", count,
                          count == 1 ? "" : "s", mean.checkpoint.progress.step, flags.output));
}

}  // namespace baton::train
