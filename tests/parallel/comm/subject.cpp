#include "tests/parallel/comm/subject.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <sstream>
#include <thread>

#include "parallel/comm/timing.h"
#include "tests/parallel/comm/jobs.h"
#include "tests/support/files.h"

namespace baton::testing {
namespace {

constexpr std::string_view kPrefix = "error: ";

[[noreturn]] void act_as_main(const parallel::JobOptions& options,
                              const std::function<void(parallel::Rank&)>& body) {
  try {
    parallel::run_job(options, body);
  } catch (const std::exception& error) {
    std::fputs((std::string(kPrefix) + error.what() + "\n").c_str(), stderr);
    std::_Exit(dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1);
  }
  std::fflush(stdout);
  std::_Exit(::testing::Test::HasFailure() ? 3 : 0);
}

/// In the process group `group`, or in a new one if that is zero.
pid_t start(const Task& task, pid_t group, const std::filesystem::path& log) {
  std::vector<std::string> command = {"env", "BATON_TEST_SUBJECT=1"};
  std::vector<std::string> test = this_test_alone();
  test[0] = std::filesystem::read_symlink("/proc/self/exe");
  for (const auto& part : {task.variables, task.wrapper, test}) {
    command.insert(command.end(), part.begin(), part.end());
  }
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t interrupt;  // A shell makes its background jobs ignore it.
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  posix_spawnattr_setsigdefault(&attributes, &interrupt);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_APPEND, 0);
  pid_t process = 0;
  const int error = posix_spawnp(&process, "env", &actions, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "posix_spawnp");
  return process;
}

/// The statuses of all processes of the group. Orphans count, since this process adopts them.
std::map<pid_t, int> reap_group(pid_t group, double seconds) {
  std::map<pid_t, int> statuses;
  parallel::AwakeClock clock;
  bool killed = false;
  int status = 0;
  for (pid_t process = 0; (process = waitpid(-group, &status, WNOHANG)) >= 0;) {
    if (process > 0) {
      statuses[process] = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
      continue;
    }
    if (clock.seconds() > seconds && !std::exchange(killed, true)) {
      ADD_FAILURE() << "a process was left after " << seconds << " s";
      kill(-group, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return statuses;
}

}  // namespace

bool is_subject() {
  return std::getenv("BATON_TEST_SUBJECT") != nullptr;
}

Outcome run_subject(const parallel::JobOptions& options,
                    const std::function<void(parallel::Rank&)>& body,
                    const std::vector<Task>& tasks, double seconds) {
  if (is_subject()) act_as_main(options, body);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const TempDir folder;
  const std::filesystem::path log = folder.write("errors", "");
  std::vector<pid_t> processes;
  processes.reserve(tasks.size());
  for (const Task& task : tasks) {
    processes.push_back(start(task, processes.empty() ? 0 : processes[0], log));
  }
  const std::map<pid_t, int> statuses = reap_group(processes[0], seconds);

  Outcome outcome;
  for (const pid_t process : processes) outcome.statuses.push_back(statuses.at(process));
  std::istringstream lines(read_file(log));
  for (std::string line; std::getline(lines, line);) {
    std::puts(line.c_str());
    if (line.starts_with(kPrefix)) outcome.errors.push_back(line.substr(kPrefix.size()));
  }
  return outcome;
}

}  // namespace baton::testing
