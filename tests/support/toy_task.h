#pragma once

#include <string>

#include "tests/support/program.h"

namespace baton::testing {

/// A generated task that needs both a lexicon and reordering: Vietnamese digits become English
/// ones, back to front. It writes vocab, train, dev and test files, with the suffixes vi and en.
class ToyTask {
 public:
  explicit ToyTask(int training_pairs = 60, int held_out_pairs = 8);

  /// Where the files lie. Model folders go here too.
  const TempDir& files() const { return files_; }
  std::string path(const std::string& name) const { return files_ / name; }
  std::string read(const std::string& name) const { return read_file(files_ / name); }

  /// The flags that name the data.
  Arguments data_flags() const;
  /// `train` for 20 steps of a tiny model with dropout, on one CPU thread, logging every step.
  Arguments train(const std::string& out_dir) const;

 private:
  TempDir files_;
};

}  // namespace baton::testing
