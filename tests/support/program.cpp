#include "tests/support/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

pid_t spawn(const Arguments& command, const posix_spawn_file_actions_t& actions) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  // A shell's background jobs ignore SIGINT, and would pass that on.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = -1;
  const int failure = posix_spawnp(&pid, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (failure != 0) throw std::system_error(failure, std::generic_category(), command[0]);
  return pid;
}

}  // namespace

Arguments operator+(Arguments first, const Arguments& second) {
  const auto names_corpus = [](const std::string& word) {
    return word.starts_with("--train_prefix");
  };
  // The program would add the later corpora to the earlier ones, unless an empty one comes between.
  if (std::ranges::any_of(first, names_corpus) && std::ranges::any_of(second, names_corpus)) {
    first.emplace_back("--train_prefix=");
  }
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Process::Process(const Arguments& command, const ProcessOptions& options) {
  const fs::path in = files_.write("in", options.input);
  const fs::path out = files_.write("out", "");
  const fs::path err = files_.write("err", "");
  std::array<int, 2> pipe_ends{-1, -1};
  if (options.piped_input) require(pipe2(pipe_ends.data(), O_CLOEXEC) == 0, "pipe");
  input_ = pipe_ends[1];

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (options.piped_input) {
    posix_spawn_file_actions_adddup2(&actions, pipe_ends[0], STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, in.c_str(), O_RDONLY, 0);
  }
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO,
                                   (options.err_path.empty() ? err : options.err_path).c_str(),
                                   O_WRONLY | O_NOCTTY, 0);
  pid_ = spawn(command, actions);
  posix_spawn_file_actions_destroy(&actions);
  if (options.piped_input) close(pipe_ends[0]);
}

Process::~Process() {
  if (input_ >= 0) close(input_);
  if (pid_ < 0) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::write(const std::string& text) const {
  require(::write(input_, text.data(), text.size()) == std::ssize(text), "write");
}

void Process::signal(int number) const {
  require(pid_ > 0 && kill(pid_, number) == 0, "kill");
}

void Process::signal_group(int number) const {
  require(pid_ > 0 && kill(-pid_, number) == 0, "kill");
}

std::string Process::out_so_far() const {
  return read_file(files_ / "out");
}

std::string Process::err_so_far() const {
  return read_file(files_ / "err");
}

Outcome Process::wait() {
  if (input_ >= 0) close(std::exchange(input_, -1));
  int status = 0;
  if (!eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) {
    throw std::runtime_error("the process hangs, after saying:\n" + err_so_far());
  }
  pid_ = -1;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out_so_far(),
          err_so_far()};
}

Arguments baton_command(const Arguments& arguments) {
  return Arguments{fs::read_symlink("/proc/self/exe").replace_filename("baton")} + arguments;
}

Outcome run_baton(const Arguments& arguments, const std::string& input) {
  return Process(baton_command(arguments), {.input = input}).wait();
}

bool have_tool(const std::string& name) {
  return Process({"sh", "-c", "command -v \"$0\"", name}).wait().status == 0;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(4);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

std::vector<std::string> split_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace baton::testing
