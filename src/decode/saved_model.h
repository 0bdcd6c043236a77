#pragma once

#include <memory>
#include <optional>

#include "src/decode/text.h"
#include "src/settings/request.h"
#include "src/store/model_folder.h"

namespace baton::decode {

/// Which checkpoint of a model folder to take when --ckpt names none.
enum class Prefer : std::uint8_t { kBest, kLatest };

/// A model from a folder, on a device and ready to translate. It never writes to the folder.
class SavedModel {
 public:
  /// Says which checkpoint, device and search it uses. `folder` may be empty if --ckpt is given.
  SavedModel(const settings::Request& request, const std::filesystem::path& folder, Prefer prefer);

  const settings::Settings& settings() const { return settings_; }
  /// How many lines `translate` gives for each source.
  int results() const { return search_.results; }
  /// How many sources to pass at once: enough to sort into many full batches.
  std::size_t chunk_size() const;

  SourceEncoder encoder(std::string input_name) const;
  std::vector<std::string> translate(const data::Sentences& sources);
  /// Reports the speed of all calls of `translate`.
  void report_speed() const;

 private:
  settings::Settings settings_;
  std::optional<store::Vocabularies> vocabularies_;
  std::optional<Model> model_;
  std::unique_ptr<Device> device_;
  std::optional<Translator> translator_;
  SearchOptions search_;

  std::int64_t sentences_ = 0;
  std::int64_t words_ = 0;
  double seconds_ = 0;
};

}  // namespace baton::decode
