#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include "parallel/comm/timing.h"
#include "tests/parallel/comm/jobs.h"

namespace baton::parallel {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Values = std::vector<float>;

constexpr std::array kTypes = {DType::kF32, DType::kBF16, DType::kF16, DType::kF64};

/// Small whole numbers, whose sums are exact in every type. The period fits no piece or part.
Values pattern(int rank, std::int64_t size) {
  Values values(size);
  for (std::int64_t i = 0; i < size; ++i)
    values[i] = static_cast<float>((i * (rank + 1) + rank) % 37);
  return values;
}

Values sum_of_patterns(const Group& group, std::int64_t size) {
  Values sum(size);
  for (const int rank : group) {
    std::transform(sum.begin(), sum.end(), pattern(rank, size).begin(), sum.begin(), std::plus());
  }
  return sum;
}

/// A rank, with a stream and the tensors that a test makes.
class Member {
 public:
  explicit Member(Rank& rank)
      : index(rank.index),
        comm(rank.communicator),
        control(rank.control),
        device_(rank.device),
        stream_(device_.make_stream(Priority::kLow)) {}
  ~Member() { comm.abandon(); }

  Stream& stream() { return *stream_; }
  void wait(Ticket ticket) { comm.wait(ticket, stream()); }
  bool in(const Group& group) const { return std::count(group.begin(), group.end(), index) > 0; }

  Tensor make(DType type, const Values& values) {
    memory_.push_back(device_.allocate(values.size() * size_of(type) + 1));
    const Tensor tensor = Tensor::dense(memory_.back().get(), type, 1, std::ssize(values));
    if (!values.empty()) upload(device_, stream(), values.data(), tensor);
    return tensor;
  }

  Values read(const Tensor& tensor) {
    Values values(tensor.size());
    if (!values.empty()) download(device_, stream(), tensor, values.data());
    return values;
  }

  int index;
  Communicator& comm;
  Control& control;

 private:
  Device& device_;
  std::unique_ptr<Stream> stream_;
  std::vector<Buffer> memory_;
};

void run_members(const JobOptions& options, const std::vector<Group>& groups,
                 const std::vector<std::pair<int, int>>& pairs,
                 const std::function<void(Member&)>& body) {
  run_job(options, [&](Rank& rank) {
    rank.communicator.connect(groups, pairs);
    Member member(rank);
    body(member);
    member.stream().synchronize();
  });
}

class Transfers : public testing::EachSetup {
 protected:
  static JobOptions job(int ranks) { return testing::job_options(GetParam(), ranks); }
};

void check_all_reduce(Member& me, const Group& group, DType type, std::int64_t size) {
  const Tensor tensor = me.make(type, pattern(me.index, size));
  me.wait(me.comm.all_reduce(tensor, group, me.stream()));
  EXPECT_TRUE(me.read(tensor) == sum_of_patterns(group, size)) << tensor.describe();
}

void check_scatter_and_gather(Member& me, const Group& group, DType type, std::int64_t part) {
  const std::int64_t size = part * std::ssize(group);
  const std::int64_t first =
      part * (std::find(group.begin(), group.end(), me.index) - group.begin());
  const Values sum = sum_of_patterns(group, size);
  const Tensor tensor = me.make(type, pattern(me.index, size));
  me.wait(me.comm.reduce_scatter(tensor, group, me.stream()));
  EXPECT_TRUE(me.read(tensor.slice_cols(first, part)) ==
              Values(sum.begin() + first, sum.begin() + first + part))
      << tensor.describe();
  me.wait(me.comm.all_gather(tensor, group, me.stream()));
  EXPECT_TRUE(me.read(tensor) == sum) << tensor.describe();
}

TEST_P(Transfers, CollectivesWorkInEveryTypeAndGroup) {
  const std::vector<Group> groups = {{0, 1, 2, 3}, {0, 2}, {1, 2, 3}, {1}};
  run_members(job(4), groups, {}, [&](Member& me) {
    for (const Group& group : groups) {
      if (!me.in(group)) continue;
      for (const DType type : kTypes) {
        for (const int size : {0, 1, 1001}) check_all_reduce(me, group, type, size);
        for (const int part : {1, 333}) check_scatter_and_gather(me, group, type, part);
      }
    }
  });
}

TEST_P(Transfers, LargeCollectivesGoInPieces) {
  const Group group = {0, 1, 2};
  run_members(job(3), {group}, {}, [&](Member& me) {
    check_all_reduce(me, group, DType::kF32, 3'500'003);
    check_scatter_and_gather(me, group, DType::kBF16, 1'200'001);
  });
}

TEST_P(Transfers, RoundedSumsAreTheSameOnAllMembers) {
  const Group group = {0, 1, 2};
  run_members(job(3), {group}, {}, [&](Member& me) {
    Values values(5000);
    for (int i = 0; i < 5000; ++i) values[i] = std::sin(i * 0.7F + me.index) * (1 + i % 90);
    for (const DType type : kTypes) {
      const Tensor tensor = me.make(type, values);
      me.wait(me.comm.all_reduce(tensor, group, me.stream()));
      const Values sum = me.read(tensor);
      const std::string bytes(reinterpret_cast<const char*>(sum.data()),
                              sum.size() * sizeof(float));
      EXPECT_TRUE(me.control.broadcast(bytes) == bytes) << name_of(type);
    }
    if (me.comm.name() == "nccl") return;
    // In bf16, 256 + 1 is 256.
    const Tensor tensor = me.make(DType::kBF16, Values(1000, me.index == 0 ? 256 : 1));
    me.wait(me.comm.all_reduce(tensor, group, me.stream()));
    EXPECT_EQ(me.read(tensor), Values(1000, 258));
  });
}

TEST_P(Transfers, SendsOfSeveralTensorsArriveInOrderBothWays) {
  run_members(job(3), {}, {{0, 2}}, [&](Member& me) {
    if (me.index == 1) return;
    const int peer = 2 - me.index;
    std::vector<Ticket> tickets;
    std::vector<std::pair<Tensor, Values>> expected;
    for (int round = 0; round < 4; ++round) {
      const bool sending = (round < 2) == (me.index == 0);
      std::vector<Tensor> tensors;
      for (const DType type : kTypes) {
        for (const int size : {0, 7, 7, 40'000}) {
          const Values sent = pattern(round + static_cast<int>(tensors.size()), size);
          tensors.push_back(me.make(type, sending ? sent : Values(size)));
          expected.emplace_back(tensors.back(), sent);
        }
      }
      tickets.push_back(sending ? me.comm.send(tensors, peer, me.stream())
                                : me.comm.receive(tensors, peer, me.stream()));
    }
    std::for_each(tickets.rbegin(), tickets.rend(), [&](Ticket ticket) { me.wait(ticket); });
    for (const auto& [tensor, values] : expected) EXPECT_TRUE(me.read(tensor) == values);
  });
}

TEST_P(Transfers, IntsCanBeGathered) {
  run_members(job(2), {{0, 1}}, {}, [&](Member& me) {
    Tensor tensor = me.make(DType::kF32, {0, 0, 0, 0});
    tensor.type = DType::kI32;
    std::array<std::int32_t, 4> rows = {-1, me.index, -2, me.index};
    me.stream().copy_bytes(rows.data(), tensor.data, sizeof rows);
    me.wait(me.comm.all_gather(tensor, {0, 1}, me.stream()));
    me.stream().copy_bytes(tensor.data, rows.data(), sizeof rows);
    me.stream().synchronize();
    EXPECT_THAT(rows, ::testing::ElementsAre(-1, 0, -2, 1));
  });
}

TEST_P(Transfers, StayInOrderWithTheStreamWhileTheHostRunsAhead) {
  run_members(job(2), {{0, 1}}, {{0, 1}}, [&](Member& me) {
    const Tensor one = me.make(DType::kF32, Values(600, 1));
    const Tensor sum = me.make(DType::kF32, Values(600, 0));
    const Tensor passed = me.make(DType::kF32, Values(600, 0));
    float expected = 0;
    for (int round = 0; round < 12; ++round) {
      // sum = 2 (sum + 1) on both ranks, and then the sender's is added to the receiver's.
      if (round % 2 == me.index) me.stream().run(op::Delay{0.002});
      me.stream().run(op::Copy{.from = one, .to = sum, .addend = sum});
      me.wait(me.comm.all_reduce(sum, {0, 1}, me.stream()));
      const bool sending = round % 3 == 0 ? me.index == 0 : me.index == 1;
      if (sending) me.stream().run(op::Copy{.from = sum, .to = passed});
      if (!sending) me.stream().run(op::Zero{passed});
      me.wait(sending ? me.comm.send({&passed, 1}, 1 - me.index, me.stream())
                      : me.comm.receive({&passed, 1}, 1 - me.index, me.stream()));
      me.stream().run(op::Copy{.from = passed, .to = sum});
      expected = 2 * (expected + 1);
    }
    EXPECT_EQ(me.read(sum), Values(600, expected));
  });
}

TEST_P(Transfers, GoOnWhileTheOtherRankIsElsewhere) {
  run_members(job(2), {{0, 1}}, {{0, 1}}, [&](Member& me) {
    // Too large for a socket's buffer. One rank waits for its transfers only once the other has.
    constexpr std::int64_t kSize = 3'000'000;
    for (const int absent : {0, 1}) {
      const Tensor passed = me.make(DType::kF32, pattern(me.index, kSize));
      const Tensor sum = me.make(DType::kF32, pattern(me.index, kSize));
      const Ticket first = me.index == 0 ? me.comm.send({&passed, 1}, 1, me.stream())
                                         : me.comm.receive({&passed, 1}, 0, me.stream());
      const Ticket second = me.comm.all_reduce(sum, {0, 1}, me.stream());
      if (me.index == absent) me.control.all_gather({});
      me.wait(first);
      me.wait(second);
      EXPECT_TRUE(me.read(passed) == pattern(0, kSize));
      EXPECT_TRUE(me.read(sum) == sum_of_patterns({0, 1}, kSize));
      if (me.index != absent) me.control.all_gather({});
    }
  });
}

TEST_P(Transfers, ConnectingAgainAddsLinksAndMistakesAreRefused) {
  run_members(job(3), {{0, 1}}, {}, [&](Member& me) {
    const Group all = {0, 1, 2};
    const Tensor tensor = me.make(DType::kF32, Values(4));
    const auto refused = [](const char* why) {
      return ThrowsMessage<std::invalid_argument>(HasSubstr(why));
    };
    EXPECT_THAT([&] { me.comm.all_reduce(tensor, all, me.stream()); }, refused("connecting"));
    EXPECT_THAT([&] { me.comm.send({&tensor, 1}, me.index, me.stream()); }, refused("connecting"));
    EXPECT_THAT([&] { me.comm.connect({{1, 3}}, {}); }, refused("from 0 to 2"));
    me.comm.connect({all, {0, 1}}, {{1, 2}});
    const Tensor strided = tensor.reshape(2, 2).slice_cols(0, 1);
    EXPECT_THAT([&] { me.comm.all_reduce(strided, all, me.stream()); }, refused("strided"));
    EXPECT_THAT([&] { me.comm.all_gather(tensor, all, me.stream()); }, refused("equal parts"));
    EXPECT_THAT([&] { me.wait(1000); }, refused("not under way"));
    check_all_reduce(me, all, DType::kF32, 10);
    if (me.index < 2) check_all_reduce(me, {0, 1}, DType::kF32, 10);
  });
}

TEST_P(Transfers, DisconnectingForgetsEveryLinkAndTheyCanBeOpenedAgain) {
  const Group all = {0, 1, 2};
  run_members(job(3), {all, {0, 1}}, {{1, 2}}, [&](Member& me) {
    check_all_reduce(me, all, DType::kF32, 10);
    me.comm.disconnect();
    const Tensor tensor = me.make(DType::kF32, pattern(me.index, 4));
    const auto unconnected = ThrowsMessage<std::invalid_argument>(HasSubstr("connecting"));
    EXPECT_THAT([&] { me.comm.all_reduce(tensor, all, me.stream()); }, unconnected);
    EXPECT_THAT(
        [&] {
          me.comm.send({&tensor, 1}, me.index == 1 ? 2 : 1, me.stream());
        },
        unconnected);

    me.comm.connect({all}, {{1, 2}});
    check_all_reduce(me, all, DType::kF32, 10);
    if (me.index == 1) me.wait(me.comm.send({&tensor, 1}, 2, me.stream()));
    if (me.index == 2) me.wait(me.comm.receive({&tensor, 1}, 1, me.stream()));
    EXPECT_TRUE(me.read(tensor) == pattern(std::min(me.index, 1), 4));
  });
}

TEST_P(Transfers, ControlCarriesBytesOfAnySize) {
  run_members(job(3), {}, {}, [&](Member& me) {
    std::vector<std::string> all = {std::string("a\0b", 3), "", "first"};
    all[2].append(20'000'001, 'x').append("last");
    EXPECT_TRUE(me.control.all_gather(all[me.index]) == all);
    EXPECT_TRUE(me.control.gather(all[me.index]) ==
                (me.index == 0 ? all : std::vector<std::string>()));
    for (const std::string& bytes : all) {
      EXPECT_TRUE(me.control.broadcast(me.index == 0 ? bytes : "ignored") == bytes);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Setups, Transfers,
                         ::testing::Values("local", "queued", "queued_cards", "gloo", "cuda_nccl",
                                           "cuda_local", "cuda_partitions"),
                         testing::setup_name);

/// Only lower bounds are checked, which no load on the machine can break.
class Emulation : public Transfers {
 protected:
  static constexpr double kLatency = 0.01;
  static constexpr double kSecondsOnLink = 0.06;

  /// Expects the transfers that `start` begins on three ranks to take this long on rank 0.
  static void expect_at_least(
      double seconds, const std::function<std::vector<Ticket>(Member&, std::span<Tensor>)>& start) {
    constexpr int kSize = 3000;
    JobOptions options = job(3);
    options.link = {kLatency, kSize * sizeof(float) / kSecondsOnLink};
    Clock::time_point begin;
    run_members(options, {{0, 1, 2}}, {{0, 1}, {0, 2}}, [&](Member& me) {
      std::array tensors = {me.make(DType::kF32, Values(kSize)),
                            me.make(DType::kF32, Values(kSize))};
      if (me.index == 0) begin = Clock::now();
      me.control.all_gather({});
      for (const Ticket ticket : start(me, tensors)) me.wait(ticket);
      me.stream().synchronize();
      if (me.index != 0) return;
      EXPECT_GE(std::chrono::duration<double>(Clock::now() - begin).count(), seconds);
    });
  }
};

TEST_P(Emulation, CollectivesTakeTheTimeOfARing) {
  expect_at_least(2 * kLatency + (4.0 / 3 + 2.0 / 3) * kSecondsOnLink,
                  [](Member& me, std::span<Tensor> tensors) {
                    return std::vector{me.comm.all_reduce(tensors[0], {0, 1, 2}, me.stream()),
                                       me.comm.all_gather(tensors[1], {0, 1, 2}, me.stream())};
                  });
}

TEST_P(Emulation, ALinkCarriesOneTransferAtATimeInEachDirection) {
  for (const bool outwards : {true, false}) {
    expect_at_least(2 * (kLatency + kSecondsOnLink), [&](Member& me, std::span<Tensor> tensors) {
      std::vector<Ticket> tickets;
      for (const int peer : me.index == 0 ? Group{1, 2} : Group{0}) {
        const auto tensor = tensors.subspan(peer % 2, 1);
        tickets.push_back(outwards == (me.index == 0) ? me.comm.send(tensor, peer, me.stream())
                                                      : me.comm.receive(tensor, peer, me.stream()));
      }
      return tickets;
    });
  }
}

TEST_P(Emulation, DataArrivesWholeThoughItsCopyOutlastsTheLink) {
  constexpr int kSize = 1 << 20;
  JobOptions options = job(3);
  options.link = {.latency_seconds = 1e-6};
  run_members(options, {{0, 1, 2}}, {{0, 1}, {0, 2}}, [&](Member& me) {
    const Tensor tensor = me.make(DType::kF32, pattern(me.index, kSize));
    for (const int peer : {1, 2}) {
      if (me.index == peer) me.wait(me.comm.send({&tensor, 1}, 0, me.stream()));
      if (me.index != 0) continue;
      me.wait(me.comm.receive({&tensor, 1}, peer, me.stream()));
      EXPECT_TRUE(me.read(tensor) == pattern(peer, kSize));
    }
    check_all_reduce(me, {0, 1, 2}, DType::kF32, 1000);
  });
}

INSTANTIATE_TEST_SUITE_P(Setups, Emulation,
                         ::testing::Values("local", "queued", "queued_partitions", "cuda_local",
                                           "cuda_partitions"),
                         testing::setup_name);

}  // namespace
}  // namespace baton::parallel
