#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/files.h"

// Runs the real `baton`, which lies beside the test program.

namespace baton::testing {

using Arguments = std::vector<std::string>;

/// Of two flags with the same name the later one counts, so this also overrides flags.
Arguments operator+(Arguments first, const Arguments& second);

struct Outcome {
  int status = 0;  ///< The exit status, or 128 plus the signal that ended the process.
  std::string out;
  std::string err;
};

struct ProcessOptions {
  std::string input;               ///< Standard input, from a file.
  bool piped_input = false;        ///< Standard input is a pipe instead, which `write` feeds.
  std::filesystem::path err_path;  ///< Standard error goes here, and not into the outcome.
};

/// A command in a process group of its own, which is killed if it outlives the object.
class Process {
 public:
  explicit Process(const Arguments& command, const ProcessOptions& options = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  void write(const std::string& text) const;
  /// To the process alone, as `kill` does, or to its group, as Ctrl-C does.
  void signal(int number) const;
  void signal_group(int number) const;

  std::string out_so_far() const;
  std::string err_so_far() const;
  /// Ends the input, and waits for the process. Throws if that takes minutes.
  Outcome wait();

 private:
  TempDir files_;
  pid_t pid_ = -1;
  int input_ = -1;
};

/// The command line of `baton` with these arguments.
Arguments baton_command(const Arguments& arguments);
Outcome run_baton(const Arguments& arguments, const std::string& input = "");

/// Whether a program of this name is on the PATH.
bool have_tool(const std::string& name);

/// Polls until the condition holds. False if it still does not after minutes.
bool eventually(const std::function<bool()>& condition);

std::vector<std::string> split_lines(const std::string& text);

}  // namespace baton::testing
