#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "src/decode/answers.h"
#include "src/decode/text.h"
#include "src/settings/request.h"
#include "src/store/model_folder.h"

namespace baton::decode {

/// A model or an ensemble from folders, on a device and ready to translate. It never writes to
/// them.
class SavedModel {
 public:
  /// Says which checkpoints, device and search it uses. `folder` may also be a checkpoint, or be
  /// empty if --ckpt is given.
  SavedModel(const settings::Request& request, const std::filesystem::path& folder,
             store::Prefer prefer);

  const settings::Settings& settings() const { return settings_; }
  const Layout& layout() const { return layout_; }
  /// The search and the device, in words.
  const std::string& method() const { return method_; }
  /// How many sources to pass at once: enough to sort into many full batches.
  std::size_t chunk_size() const;

  /// For the sources, or for given translations.
  LineEncoder encoder(Side side, std::string input_name) const;
  std::vector<Answer> translate(const Lines& sources);
  /// Answers each source with its given translation.
  std::vector<Answer> score(const Lines& sources, const Lines& targets);
  /// Reports the speed of all calls of `translate`.
  void report_speed() const;

 private:
  const Model& add_model(const settings::Settings& settings, const store::Chosen& chosen);
  void add_member(const settings::Request& request, const std::string& name);
  void check_requests() const;
  /// The language that text is converted from or to. Empty if it stays as the corpus has it.
  std::string ordinary_language(Side side) const;

  std::vector<Answer> start_answers(const Lines& sources) const;
  std::vector<Answer> search(const Lines& sources);
  void replace_unknown(const Answer& answer, std::span<const std::int32_t> words,
                       Translation& translation) const;
  void spell_out(Translation& translation) const;

  settings::Settings settings_;
  std::optional<store::Vocabularies> vocabularies_;
  std::deque<Model> models_;
  std::unique_ptr<Device> device_;
  std::optional<InferenceEngine> translator_;
  SearchOptions search_;
  Layout layout_;
  std::string method_;

  std::int64_t sentences_ = 0;
  std::int64_t words_ = 0;
  double seconds_ = 0;
};

/// Of all the translations, as the corpus would split them.
std::int64_t count_words(std::span<const Answer> answers);

}  // namespace baton::decode
