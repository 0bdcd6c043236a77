#include "parallel/comm/launch/environment.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <limits>

namespace baton::parallel {
namespace {

constexpr int kDefaultPort = 29501;
constexpr int kLastPort = 65535;
constexpr int kAny = std::numeric_limits<int>::max();

/// The variables of one way of starting ranks.
struct Launcher {
  const char* rank;
  const char* count;
  std::vector<const char*> local_rank;  ///< The first that is set counts.
  const char* local_count;
  const char* node_list;              ///< Slurm's, led by rank 0's machine.
  std::vector<const char*> identity;  ///< What tells one job from another.
};

/// Innermost first: torchrun or mpirun may itself run under Slurm, and `run_job` under any of them.
/// Only srun sets the number of a step's tasks; a batch script has SLURM_NTASKS and is one process.
std::vector<Launcher> launchers() {
  return {
      {"BATON_RANK", "BATON_RANKS", {"BATON_RANK"}, "BATON_RANKS", "", {}},
      {"RANK",
       "WORLD_SIZE",
       {"LOCAL_RANK"},
       "LOCAL_WORLD_SIZE",
       "SLURM_STEP_NODELIST",
       {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
      {"OMPI_COMM_WORLD_RANK",
       "OMPI_COMM_WORLD_SIZE",
       {"OMPI_COMM_WORLD_LOCAL_RANK"},
       "OMPI_COMM_WORLD_LOCAL_SIZE",
       "SLURM_JOB_NODELIST",
       {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
      {"PMI_RANK",
       "PMI_SIZE",
       {"MPI_LOCALRANKID", "SLURM_LOCALID"},
       "MPI_LOCALNRANKS",
       "SLURM_STEP_NODELIST",
       {"PMI_JOBID", "SLURM_JOB_ID"}},
      {"SLURM_PROCID",
       "SLURM_STEP_NUM_TASKS",
       {"SLURM_LOCALID"},
       "",
       "SLURM_STEP_NODELIST",
       {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
  };
}

int parse_number(const std::string& what, const std::string& text, int least, int most) {
  int value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= least && value <= most) return value;
  throw std::invalid_argument(fmt::format("{} is \"{}\", but must be a number from {}{}", what,
                                          text, least,
                                          most == kAny ? " up" : fmt::format(" to {}", most)));
}

std::optional<int> number(const Environment& environment, const char* name, int least, int most) {
  const std::optional<std::string> text = environment(name);
  return text ? std::optional(parse_number(name, *text, least, most)) : std::nullopt;
}

/// The first name in a list such as "gpu[07-09,12]-ib,login".
std::string first_node(const std::string& list) {
  std::string node;
  for (std::size_t i = 0; i < list.size() && list[i] != ','; ++i) {
    if (list[i] != '[') {
      node += list[i];
      continue;
    }
    node += list.substr(i + 1, list.find_first_of("-,]", i) - i - 1);
    i = std::min(list.find(']', i), list.size());
  }
  return node;
}

/// MPICH's launcher names no job, but its ranks on one machine all hold a socket to one process.
std::string pmi_server(const Environment& environment) {
  const std::optional<int> descriptor = number(environment, "PMI_FD", 0, kAny);
  ucred server{};
  socklen_t size = sizeof server;
  if (!descriptor || getsockopt(*descriptor, SOL_SOCKET, SO_PEERCRED, &server, &size) != 0)
    return "";
  return std::to_string(server.pid);
}

void find_address(Launch& launch, const Launcher& launcher, const Environment& environment) {
  if (const auto host = environment("MASTER_ADDR")) {
    launch.host = *host;
  } else if (const auto list = environment(launcher.node_list)) {
    launch.host = first_node(*list);
  }
  if (const auto port = number(environment, "MASTER_PORT", 1, kLastPort - 1)) {
    launch.port = *port + 1;  // torchrun's own store listens at MASTER_PORT.
  } else if (const auto job = number(environment, "SLURM_JOB_ID", 0, kAny)) {
    launch.port = 20000 + *job % 10000;  // Jobs may share a machine.
  } else {
    launch.port = kDefaultPort;
  }
}

Launch read_launch(const Launcher& launcher, int count, const Environment& environment) {
  Launch launch{
      .place = {.rank = *number(environment, launcher.rank, 0, count - 1), .count = count},
      .knows_local_rank = false};
  for (const char* name : launcher.local_rank) {
    if (launch.knows_local_rank || !environment(name)) continue;
    launch.place.local_rank = *number(environment, name, 0, count - 1);
    launch.knows_local_rank = true;
  }
  launch.one_machine = number(environment, launcher.local_count, 1, kAny) == count ||
                       (number(environment, "SLURM_STEP_NUM_TASKS", 1, kAny) == count &&
                        environment("SLURM_STEP_NUM_NODES") == "1");
  launch.token = environment("BATON_JOB_TOKEN").value_or("");
  launch.place.by_launcher = !launcher.identity.empty();
  if (!launch.place.by_launcher) {
    launch.parent = number(environment, kParentVariable, 1, kAny).value_or(0);
    return launch;
  }
  for (const char* name : launcher.identity) launch.token += "/" + environment(name).value_or("");
  // torchrun's variables are also set by hand, in a shell that may well exit before the job does.
  launch.watches_parent = std::string_view(launcher.rank) != "RANK" ||
                          environment("TORCHELASTIC_RUN_ID") || environment("LOCAL_WORLD_SIZE");
  if (launch.one_machine) launch.token += pmi_server(environment);
  find_address(launch, launcher, environment);
  return launch;
}

}  // namespace

std::optional<std::string> process_environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<Launch> find_launch(const Environment& environment) {
  for (const Launcher& launcher : launchers()) {
    if (!environment(launcher.rank) || !environment(launcher.count)) continue;
    const int count = *number(environment, launcher.count, 1, kAny);
    if (count == 1) break;
    return read_launch(launcher, count, environment);
  }
  return std::nullopt;
}

std::vector<std::string> child_variables(int rank, int count, const std::string& token) {
  return {fmt::format("BATON_RANK={}", rank), fmt::format("BATON_RANKS={}", count),
          fmt::format("{}={}", kParentVariable, getpid()), "BATON_JOB_TOKEN=" + token};
}

void set_rendezvous(Launch& launch, const std::string& address) {
  std::string host = address;
  const std::size_t colon = address.rfind(':');
  if (colon != std::string::npos && !address.ends_with(']')) {
    host = address.substr(0, colon);
    launch.port = parse_number("the rendezvous port", address.substr(colon + 1), 1, kLastPort);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) {
    throw std::invalid_argument(fmt::format("the rendezvous \"{}\" names no host", address));
  }
  launch.host = host;
}

}  // namespace baton::parallel
