#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "src/decode/line_translator.h"
#include "src/settings/request.h"
#include "src/store/model_folder.h"

namespace baton::decode {

/// A model or an ensemble from folders, on a device and ready to translate. It never writes to
/// them. The command line and baton::Translator both translate through it, on the thread that made
/// it. An `Input` makes its lines.
class SavedModel {
 public:
  /// Says which checkpoints, device and search it uses. `folder` may also be a checkpoint, or be
  /// empty if --ckpt is given. `on_batch` is called after each batch, and may throw to end the
  /// work.
  SavedModel(const settings::Request& request, const std::filesystem::path& folder,
             store::Prefer prefer, std::function<void()> on_batch = {});

  const settings::Settings& settings() const { return settings_; }
  const ModelInfo& info() const { return info_; }
  /// What the settings ask for.
  const TranslateOptions& options() const { return options_; }
  const Layout& layout() const { return layout_; }
  /// The search and the device, in words.
  const std::string& method() const { return method_; }
  /// How many sentences to pass at once: enough to sort into many full batches.
  std::size_t chunk_size() const;
  Preparer& preparer() { return *preparer_; }

  std::vector<Answer> translate(std::span<Line> lines, const TranslateOptions& options,
                                Scores scores);
  /// Answers each line with its given translation.
  std::vector<Answer> score(std::span<const Line> lines, const TranslateOptions& options);
  /// Reports the speed of all calls of `translate`.
  void report_speed() const;

 private:
  const Model& add_model(const settings::Settings& settings, const store::Chosen& chosen);
  void add_member(const settings::Request& request, const std::string& name);
  void set_up_text();

  settings::Settings settings_;
  std::optional<store::Vocabularies> vocabularies_;
  std::deque<Model> models_;
  std::unique_ptr<Device> device_;
  std::optional<InferenceEngine> translator_;
  std::optional<Preparer> preparer_;
  SearchOptions search_;
  ModelInfo info_;
  TranslateOptions options_;
  Layout layout_;
  std::string method_;

  std::int64_t lines_ = 0;
  std::int64_t words_ = 0;
  double seconds_ = 0;
};

}  // namespace baton::decode
