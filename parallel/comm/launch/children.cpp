#include "parallel/comm/launch/children.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

namespace baton::parallel {
namespace {

/// Runs before main, because a rank may read a corpus for minutes before it joins its job, and must
/// not outlive rank 0 meanwhile. Returns the parent.
pid_t tie_to_parent() {
  const std::optional<std::string> parent = process_environment(kParentVariable);
  if (!parent) return getppid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (*parent != std::to_string(getppid())) std::_Exit(EXIT_FAILURE);
  prctl(PR_SET_NAME, program_invocation_short_name);  // Or `ps` would list it as "exe".
  return getppid();
}

const pid_t kFirstParent = tie_to_parent();

void check(int error) {
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a rank");
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// This process's environment, with these settings added or replaced.
std::vector<std::string> environment_with(const std::vector<std::string>& settings) {
  std::vector<std::string> all = settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    const auto replaces = [&](const std::string& setting) { return setting.starts_with(name); };
    if (std::none_of(settings.begin(), settings.end(), replaces)) all.emplace_back(*entry);
  }
  return all;
}

pid_t spawn(std::vector<std::string> command, std::vector<std::string> environment) {
  posix_spawnattr_t attributes;
  check(posix_spawnattr_init(&attributes));
  const std::unique_ptr<posix_spawnattr_t, int (*)(posix_spawnattr_t*)> own_attributes(
      &attributes, posix_spawnattr_destroy);
  posix_spawn_file_actions_t actions;
  check(posix_spawn_file_actions_init(&actions));
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)>
      own_actions(&actions, posix_spawn_file_actions_destroy);

  // Ctrl-C is for rank 0, which either stops the job in good order or takes the others with it.
  // They stay in its process group, so that Ctrl-Z suspends the whole job.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  check(posix_spawnattr_setsigmask(&attributes, &blocked));
  check(posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK));
  check(posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));

  pid_t process = 0;
  check(posix_spawn(&process, "/proc/self/exe", &actions, &attributes, pointers_to(command).data(),
                    pointers_to(environment).data()));
  return process;
}

Children::Exit describe_exit(int rank, int status) {
  if (!WIFSIGNALED(status)) {
    return {status == 0, fmt::format("rank {} exited with status {}", rank, WEXITSTATUS(status))};
  }
  const int signal = WTERMSIG(status);
  return {
      false,
      fmt::format("rank {} died of signal {} ({}){}", rank, signal, strsignal(signal),
                  signal == SIGKILL ? ", which the system also sends when memory runs out" : "")};
}

}  // namespace

void Children::start(const Launch& launch, const std::vector<std::string>& command) {
  if (command.empty()) throw std::invalid_argument("there is no command to start the other ranks");
  const std::lock_guard lock(mutex_);
  for (int rank = 1; rank < launch.place.count; ++rank) {
    const std::vector<std::string> settings =
        child_variables(rank, launch.place.count, launch.token);
    processes_.emplace(rank, spawn(command, environment_with(settings)));
  }
}

std::vector<Children::Exit> Children::reap() {
  const std::lock_guard lock(mutex_);
  std::vector<Exit> exits;
  std::erase_if(processes_, [&](const auto& process) {
    int status = 0;  // It stays so if SIGCHLD is ignored, and the system has reaped the process.
    if (waitpid(process.second, &status, WNOHANG) == 0) return false;
    exits.push_back(describe_exit(process.first, status));
    return true;
  });
  return exits;
}

Group Children::running() const {
  const std::lock_guard lock(mutex_);
  Group ranks;
  for (const auto& [rank, process] : processes_) ranks.push_back(rank);
  return ranks;
}

void Children::kill_all() {
  const std::lock_guard lock(mutex_);
  for (const auto& [rank, process] : processes_) kill(process, SIGKILL);
  for (const auto& [rank, process] : processes_) {
    while (waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  processes_.clear();
}

bool parent_has_died() {
  return getppid() != kFirstParent;
}

bool was_interrupted() {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGINT) == 1;
}

OutliveParent::OutliveParent() {
  prctl(PR_GET_PDEATHSIG, &previous_signal_);
  prctl(PR_SET_PDEATHSIG, SIGCONT);
}

OutliveParent::~OutliveParent() {
  prctl(PR_SET_PDEATHSIG, previous_signal_);
}

}  // namespace baton::parallel
