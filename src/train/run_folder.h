#pragma once

#include <optional>

#include "src/settings/request.h"
#include "src/base/file.h"
#include "src/store/model_folder.h"
#include "src/inputs/inputs.h"

namespace baton::train {

/// The out_dir of a training run, which only rank 0 sees. It is locked against other runs, and
/// nothing in it changes before `claim`.
class RunFolder : public store::ModelFolder {
 public:
  explicit RunFolder(const std::filesystem::path& path);

  /// The settings that all ranks put beneath their own: a saved model's, or those of a new run that
  /// are decided here, which are the seed, which embeddings are pretrained, and the shape of
  /// --init_from.
  store::Record inherited_settings(const settings::Request& request) const;

  /// Where the run starts: the newest sound checkpoint, adapted to these inputs. For a new run it
  /// is step 0, with no tensors but the pretrained embeddings or the weights of --init_from.
  store::Checkpoint read_start(const Inputs& inputs) const;

  /// Readies the folder for a run that goes on from `step`.
  void claim(const Inputs& inputs, std::int64_t step);

 private:
  void lock();

  std::optional<store::File> lock_;
  bool resumes_ = false;
};

}  // namespace baton::train
