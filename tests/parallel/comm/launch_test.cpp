#include <fmt/format.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <barrier>
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "parallel/comm/gloo/mesh.h"
#include "parallel/comm/launch/channel.h"
#include "parallel/comm/network/interfaces.h"
#include "parallel/comm/network/nccl_settings.h"
#include "parallel/comm/timing.h"
#include "tests/parallel/comm/jobs.h"
#include "tests/parallel/comm/subject.h"

namespace baton::parallel {
namespace {

namespace fs = std::filesystem;

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Outcome;
using ::testing::StartsWith;
using testing::Task;
using ::testing::ThrowsMessage;
using Variables = std::map<std::string, std::string>;

std::optional<Launch> launch_from(const Variables& variables) {
  return find_launch([&](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

std::string summary(const Variables& variables) {
  const std::optional<Launch> launch = launch_from(variables);
  if (!launch) return "alone";
  return fmt::format("{} of {}, local {}, at {}", launch->place.rank, launch->place.count,
                     launch->place.local_rank, describe_meeting_place(*launch));
}

Variables with(Variables variables, const Variables& changes) {
  for (const auto& [name, value] : changes) variables[name] = value;
  return variables;
}

TEST(Placement, ComesFromTorchrunAndAvoidsItsStore) {
  const Variables torchrun = {{"RANK", "5"},
                              {"WORLD_SIZE", "8"},
                              {"LOCAL_RANK", "1"},
                              {"MASTER_ADDR", "head"},
                              {"MASTER_PORT", "29400"}};
  EXPECT_EQ(summary(torchrun), "5 of 8, local 1, at head:29401");
  EXPECT_EQ(summary(with(torchrun, {{"LOCAL_WORLD_SIZE", "8"}})),
            "5 of 8, local 1, at the job's local socket");
  EXPECT_EQ(summary(with(torchrun, {{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}})),
            summary(torchrun));
  EXPECT_FALSE(launch_from(torchrun)->watches_parent);
  EXPECT_TRUE(launch_from(with(torchrun, {{"TORCHELASTIC_RUN_ID", "x"}}))->watches_parent);
}

TEST(Placement, ComesFromMpirun) {
  const Variables open_mpi = {{"OMPI_COMM_WORLD_RANK", "3"},
                              {"OMPI_COMM_WORLD_SIZE", "4"},
                              {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                              {"PMIX_NAMESPACE", "77"}};
  EXPECT_EQ(summary(with(open_mpi, {{"OMPI_COMM_WORLD_LOCAL_SIZE", "4"}})),
            "3 of 4, local 1, at the job's local socket");
  EXPECT_EQ(summary(with(open_mpi, {{"MASTER_ADDR", "a"}})), "3 of 4, local 1, at a:29501");
  EXPECT_EQ(
      summary(with(open_mpi, {{"SLURM_JOB_NODELIST", "n[1-2]"}, {"SLURM_STEP_NODELIST", "n2"}})),
      "3 of 4, local 1, at n1:29501");
  EXPECT_NE(launch_from(open_mpi)->token,
            launch_from(with(open_mpi, {{"PMIX_NAMESPACE", "78"}}))->token);
  EXPECT_EQ(summary({{"PMI_RANK", "1"},
                     {"PMI_SIZE", "2"},
                     {"MPI_LOCALRANKID", "1"},
                     {"MPI_LOCALNRANKS", "2"}}),
            "1 of 2, local 1, at the job's local socket");
}

TEST(Placement, ComesFromSrunButNotFromABatchScript) {
  const Variables script = {
      {"SLURM_JOB_ID", "123456"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}};
  EXPECT_EQ(summary(script), "alone");
  EXPECT_EQ(summary(with(script, {{"SLURM_STEP_NUM_TASKS", "1"}})), "alone");
  const Variables srun = with(script, {{"SLURM_PROCID", "3"},
                                       {"SLURM_LOCALID", "1"},
                                       {"SLURM_STEP_NUM_TASKS", "4"},
                                       {"SLURM_STEP_NODELIST", "r[2,4]gpu[07-09]-ib,login"}});
  EXPECT_EQ(summary(srun), "3 of 4, local 1, at r2gpu07-ib:23456");
  EXPECT_EQ(summary(with(srun, {{"SLURM_STEP_NUM_NODES", "1"}})),
            "3 of 4, local 1, at the job's local socket");
}

TEST(Placement, NamesABadVariable) {
  EXPECT_EQ(summary({{"RANK", "gold"}}), "alone");
  for (const char* rank : {"2", "-1", "1x"}) {
    EXPECT_THAT(
        ([&] {
          summary({{"RANK", rank}, {"WORLD_SIZE", "2"}});
        }),
        ThrowsMessage<std::invalid_argument>(StartsWith(fmt::format("RANK is \"{}\"", rank))));
  }
}

TEST(Placement, TakesARendezvous) {
  Launch launch{.port = 5};
  for (const auto& [address, place] :
       Variables{{"a", "a:5"}, {"b:6", "b:6"}, {"[::1]:7", "::1:7"}}) {
    launch.port = 5;
    set_rendezvous(launch, address);
    EXPECT_EQ(describe_meeting_place(launch), place);
  }
  for (const char* address : {":6", "a:", "a:70000"}) {
    EXPECT_THROW(set_rendezvous(launch, address), std::invalid_argument) << address;
  }
}

/// This process's sockets: the address of each IP socket, and "unix" for each other.
std::vector<std::string> own_sockets() {
  std::vector<std::string> found;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    if (descriptor <= STDERR_FILENO ||
        getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
      continue;
    }
    const bool ip = address.ss_family == AF_INET || address.ss_family == AF_INET6;
    // NCCL keeps sockets that it has neither bound nor connected. Nothing can reach those.
    if (ip && reinterpret_cast<sockaddr_in*>(&address)->sin_port == 0) continue;
    const std::string own = ip_of(reinterpret_cast<sockaddr*>(&address));
    found.push_back(!ip ? "unix" : is_loopback(own) ? kLoopback : own);
  }
  return found;
}

auto count_threads() {
  return std::distance(fs::directory_iterator("/proc/self/task"), {});
}

TEST(Job, OfOneRankStartsNoThreadAndNoSocket) {
  const auto threads = count_threads();
  const std::vector<std::string> sockets = own_sockets();
  const auto body = [&](Rank& rank) {
    rank.communicator.connect({{0}}, {});
    EXPECT_THAT(rank.control.all_gather("a"), ElementsAre("a"));
    EXPECT_LE(count_threads(), threads);
    EXPECT_EQ(own_sockets(), sockets);
    throw std::domain_error("the body ran");
  };
  EXPECT_THROW(run_job({.threads = 1}, body), std::domain_error);
}

TEST(Job, RefusesOptionsThatDoNotFitTogether) {
  for (const JobOptions& options : std::vector<JobOptions>{
           {.ranks = 0},
           {.ranks = 2, .transport = CommunicatorKind::kNccl},
           {.ranks = 2, .transport = CommunicatorKind::kGloo, .link = {.latency_seconds = 1}},
           {.ranks = 2, .gpu_partitions = 2},
           {.ranks = 3, .device = DeviceKind::kCuda, .gpu_partitions = 2},
           {.stall_seconds = 0}}) {
    EXPECT_THROW(run_job(options, [](Rank&) {}), std::invalid_argument);
  }
}

class Listening : public testing::EachSetup {};

TEST_P(Listening, ALocalJobUsesLoopbackOnly) {
  run_job(testing::job_options(GetParam(), 3), [](Rank& rank) {
    rank.communicator.connect({{0, 1, 2}}, {});
    EXPECT_THAT(own_sockets(), ::testing::Contains(kLoopback));
    EXPECT_THAT(own_sockets(), Each(::testing::AnyOf(kLoopback, "unix")));
  });
}

INSTANTIATE_TEST_SUITE_P(Setups, Listening, ::testing::Values("gloo", "cuda_nccl"),
                         testing::setup_name);

void check_ranks(Rank& rank) {
  EXPECT_EQ(rank.index, placement()->rank);
  EXPECT_THAT(rank.control.all_gather(std::to_string(rank.index)), ElementsAre("0", "1", "2"));
  EXPECT_THAT(own_sockets(), Each(::testing::AnyOf(kLoopback, "unix")));
}

/// Three tasks, rank 0 last.
std::vector<Task> tasks(const char* rank_variable, const std::vector<std::string>& variables) {
  std::vector<Task> all(3, {variables});
  for (int i = 0; i < 3; ++i)
    all[i].variables.push_back(fmt::format("{}={}", rank_variable, 2 - i));
  return all;
}

std::vector<Task> mpirun_tasks() {
  return tasks("OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_SIZE=3", "OMPI_COMM_WORLD_LOCAL_SIZE=3",
                                        fmt::format("PMIX_NAMESPACE={}", getpid())});
}

int port_of(int descriptor) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  EXPECT_EQ(getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size), 0);
  return ntohs(address.sin_port);
}

int port_of(const Socket& socket) {
  return port_of(socket.descriptor());
}

int free_port() {
  return port_of(listen_for_ranks({.host = kLoopback}));
}

std::vector<Task> torchrun_tasks(int port) {
  return tasks("RANK",
               {"WORLD_SIZE=3", "MASTER_ADDR=localhost", fmt::format("MASTER_PORT={}", port - 1)});
}

JobOptions launched() {
  return testing::job_options("gloo", 1);
}

TEST(Launcher, RanksOnOneMachineNeedNoAddress) {
  EXPECT_THAT(testing::run_subject(launched(), check_ranks, mpirun_tasks()).statuses, Each(0));
}

TEST(Launcher, RanksMeetOverTcp) {
  EXPECT_THAT(testing::run_subject(launched(), check_ranks, torchrun_tasks(free_port())).statuses,
              Each(0));
}

TEST(Launcher, AMissingAddressIsAskedFor) {
  const Outcome outcome =
      testing::run_subject(launched(), check_ranks, {{{"PMI_RANK=0", "PMI_SIZE=2"}}});
  EXPECT_THAT(outcome.errors, ElementsAre(HasSubstr("--rendezvous")));
}

TEST(Launcher, ATakenPortIsNamed) {
  const Socket taken = listen_for_ranks({.host = kLoopback});
  const Outcome outcome =
      testing::run_subject(launched(), check_ranks, {torchrun_tasks(port_of(taken))[2]});
  EXPECT_THAT(
      outcome.errors,
      ElementsAre(StartsWith(fmt::format("rank 0 cannot listen at localhost:{}", port_of(taken)))));
}

/// Comes to this test's own rank 0 with another job's token, and then with bytes that are no note.
void visit_as_strangers() {
  const Launch launch = *find_launch(process_environment);
  std::optional<Channel> channel;
  while (!channel) {
    try {
      channel.emplace(connect_to_rank_0(launch));
    } catch (const std::runtime_error&) {
      std::this_thread::sleep_for(kTick);
    }
  }
  channel->send({note::kHello, "an earlier job", "1", "3"});
  std::optional<Note> answer;
  while (!(answer = channel->receive()) && !channel->closed()) await_input({&channel->socket()});
  EXPECT_THAT(answer, ::testing::Optional(ElementsAre(note::kAnswer, "it leads another job")));
  const std::string_view request = "GET / HTTP/1.1\r\n\r\n";
  EXPECT_GT(write(connect_to_rank_0(launch).descriptor(), request.data(), request.size()), 0);
}

TEST(Launcher, StrangersAreTurnedAwayAndTheJobGoesOn) {
  if (testing::is_subject() && placement()->rank == 1) visit_as_strangers();
  EXPECT_THAT(testing::run_subject(launched(), check_ranks, torchrun_tasks(free_port())).statuses,
              Each(0));
}

std::set<int> listening_ports() {
  std::set<int> ports;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    int listens = 0;
    socklen_t size = sizeof listens;
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
    if (listens != 0) ports.insert(port_of(descriptor));
  }
  return ports;
}

/// For two ranks that are threads. As soon as each has opened its port for the first time, a
/// stranger connects to each of those ports, ahead of the peers.
class VisitedStore final : public Store {
 public:
  VisitedStore(std::string says, bool stays) : says_(std::move(says)), stays_(stays) {}

  void publish(const std::string& key, const std::string& value) override {
    const std::lock_guard lock(mutex_);
    entries_[key] = value;
    if (visits == 0 && listening_ports().size() == other_ports_.size() + 2) visit();
    added_.notify_all();
  }

  std::string fetch(const std::string& key) override {
    std::unique_lock lock(mutex_);
    added_.wait(lock, [&] { return entries_.contains(key); });
    return entries_[key];
  }

  int visits = 0;

 private:
  void visit() {
    for (const int port : listening_ports()) {
      if (other_ports_.contains(port)) continue;
      const Socket stranger = connect_to_rank_0({.host = kLoopback, .port = port});
      stranger.write_some(says_);
      if (stays_) strangers_.push_back(stranger);
      ++visits;
    }
  }

  const std::set<int> other_ports_ = listening_ports();
  std::string says_;
  bool stays_;
  std::mutex mutex_;
  std::condition_variable added_;
  std::map<std::string, std::string> entries_;
  std::vector<Socket> strangers_;
};

TEST(Mesh, IsBuiltAgainIfAStrangerGetsToItsPortsFirst) {
  const auto previous = std::signal(SIGPIPE, SIG_IGN);  // As in a job of processes.
  const std::string request = "GET /health HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
  for (const auto& visitor :
       {std::pair<std::string, bool>("", false), {"", true}, {request, true}}) {
    VisitedStore store(visitor.first, visitor.second);
    std::barrier done(2);
    const auto take_part = [&](int rank) {
      Liveness liveness(rank, 2, {}, [](const Fault& /*fault*/) {});
      Mesh mesh(store, liveness, kLoopback);
      int number = rank == 0 ? 42 : 0;
      (rank == 0 ? mesh.send(1, {}, &number, sizeof number)
                 : mesh.receive(0, {}, &number, sizeof number))
          .wait({});
      EXPECT_EQ(number, 42);
      done.arrive_and_wait();
    };
    std::jthread other(take_part, 1);
    take_part(0);
    other.join();
    EXPECT_EQ(store.visits, 2);
  }
  std::signal(SIGPIPE, previous);
}

/// Keeps all ranks talking, after rank 1 has done something.
std::function<void(Rank&)> after_rank_1(const std::function<void()>& mischief) {
  return [mischief](Rank& rank) {
    if (rank.index == 1) mischief();
    while (true) rank.control.all_gather({});
  };
}

TEST(Launcher, AKilledRankIsNamedOnce) {
  const Outcome outcome = testing::run_subject(launched(), after_rank_1([] { raise(SIGKILL); }),
                                               torchrun_tasks(free_port()));
  EXPECT_THAT(outcome.statuses, ElementsAre(1, -SIGKILL, 1));
  EXPECT_THAT(outcome.errors, ElementsAre(StartsWith("rank 1 died")));
}

TEST(Launcher, ItsDeathEndsTheJob) {
  std::vector<Task> all = mpirun_tasks();
  all[1].wrapper = {"sh", "-c", "\"$@\" & wait", "sh"};
  const Outcome outcome =
      testing::run_subject(launched(), after_rank_1([] { kill(getppid(), SIGKILL); }), all);
  EXPECT_THAT(outcome.statuses, ElementsAre(1, -SIGKILL, 1));
  EXPECT_THAT(outcome.errors, ElementsAre("the launcher of rank 1 died"));
}

TEST(NcclSettings, RanksOnOneCardPassForMachinesOnLoopback) {
  EXPECT_FALSE(any_card_is_shared({"a/1", "b/1", "a/2"}));
  EXPECT_TRUE(any_card_is_shared({"a/1", "b/1", "a/1"}));
  const auto settings = [](int rank, bool shared) {
    Variables forced;
    for (const Variable& variable : nccl_variables(rank, kLoopback, shared)) {
      if (variable.overrides_user) forced[variable.name] = variable.value;
    }
    return forced;
  };
  EXPECT_EQ(settings(0, false), (Variables{{"NCCL_SOCKET_IFNAME", "lo"}}));
  EXPECT_NE(settings(0, true).at("NCCL_HOSTID"), settings(1, true).at("NCCL_HOSTID"));
  EXPECT_EQ(interface_of(kLoopback), "lo");
}

TEST(NcclSettings, ATinySharedMemoryGetsItsRemedy) {
  EXPECT_THAT(shared_memory_remedy("failed to extend /dev/shm/nccl-a1 to 9637892 bytes", 1 << 30),
              HasSubstr("--shm-size"));
  EXPECT_THAT(shared_memory_remedy("", 64 << 20), HasSubstr("64 MB free"));
  EXPECT_EQ(shared_memory_remedy("connection refused", 1 << 30), "");
}

}  // namespace
}  // namespace baton::parallel
