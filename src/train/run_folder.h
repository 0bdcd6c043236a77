#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "src/base/file.h"
#include "src/inputs/inputs.h"
#include "src/settings/request.h"
#include "src/store/model_folder.h"

namespace baton::train {

/// Keeps other runs out of a folder, which it creates if need be. Unless `keep_folder` is called,
/// it removes what it has created, so a command that is refused leaves nothing behind.
class FolderLock {
 public:
  /// Throws if another run holds the lock.
  explicit FolderLock(std::filesystem::path folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  void keep_folder() { created_.clear(); }

 private:
  std::filesystem::path folder_;
  std::vector<std::filesystem::path> created_;  // The innermost first.
  std::optional<store::File> file_;
};

/// The out_dir of a training run, which only rank 0 sees. It is locked against other runs from the
/// start, and nothing else in it changes before `claim`.
class RunFolder : public store::ModelFolder {
 public:
  explicit RunFolder(const std::filesystem::path& path);

  /// The settings that all ranks put beneath their own: a saved model's, or those of a new run that
  /// are decided here, which are the seed, which embeddings are pretrained, and those of
  /// --init_from.
  store::Record inherited_settings(const settings::Request& request) const;

  /// Where the run starts: the newest sound checkpoint, adapted to these inputs. For a new run it
  /// is step 0, with no tensors but the pretrained embeddings or the weights of --init_from.
  store::Checkpoint read_start(const Inputs& inputs) const;

  /// Readies the folder for a run that goes on from `step`.
  void claim(const Inputs& inputs, std::int64_t step);

 private:
  /// The best models here that a run with these settings would replace.
  std::vector<store::ModelFolder> best_models(const settings::Settings& settings) const;
  void refuse_to_overwrite_best(const settings::Settings& settings) const;

  FolderLock lock_;
  bool resumes_;
};

}  // namespace baton::train
