#include "parallel/comm/checked_communicator.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "parallel/comm/adder.h"
#include "parallel/comm/job.h"
#include "parallel/comm/timing.h"

namespace baton::parallel {
namespace {

using Kind = Transfer::Kind;

constexpr double kLongestProbeSeconds = 120;

Group pair_of(int one, int other) {
  return {std::min(one, other), std::max(one, other)};
}

std::string describe(const std::vector<Group>& groups) {
  std::string text;
  for (const Group& group : groups) text += fmt::format("({})", name_ranks(group));
  return text.empty() ? "none" : text;
}

}  // namespace

CheckedCommunicator::CheckedCommunicator(std::unique_ptr<Transport> transport, Device& device,
                                         Control& control, Liveness& liveness, double stall_seconds)
    : device_(device),
      control_(control),
      liveness_(liveness),
      probe_seconds_(
          std::max(std::min(stall_seconds, kLongestProbeSeconds), transport->seconds_to_open())),
      transport_(std::move(transport)) {}

CheckedCommunicator::~CheckedCommunicator() {
  abandon();
}

void CheckedCommunicator::connect(const std::vector<Group>& groups,
                                  const std::vector<std::pair<int, int>>& pairs) {
  std::vector<Group> links;
  links.reserve(pairs.size());
  for (const auto& [one, other] : pairs) links.push_back(pair_of(one, other));
  require_agreement(control_, {{"the groups to connect", describe(groups)},
                               {"the pairs to connect", describe(links)}});
  for (const Group& group : groups) check_group(group);
  for (const Group& link : links) check_group(link);

  for (const Group& group : groups) {
    if (group.size() == 1 || !groups_.insert(group).second) continue;
    in_time(group, [&] {
      transport_->open_group(group);
      if (contains(group, liveness_.rank())) probe_group(group);
    });
  }
  if (pairs_.empty() && !links.empty()) {
    in_time(all_ranks(liveness_.count()), [&] { transport_->open_pairs(); });
  }
  for (const Group& link : links) {
    if (!pairs_.insert(link).second) continue;
    in_time(link, [&] {
      if (!contains(link, liveness_.rank())) return;
      probe_pair(link[0], link[1]);
      probe_pair(link[1], link[0]);
    });
  }
}

void CheckedCommunicator::disconnect() {
  finish();
  transport_->close_links();
  groups_.clear();
  pairs_.clear();
}

void CheckedCommunicator::check_group(const Group& group) const {
  if (group.empty() || group.front() < 0 || group.back() >= liveness_.count() ||
      std::adjacent_find(group.begin(), group.end(), std::greater_equal()) != group.end()) {
    throw std::invalid_argument(
        fmt::format("cannot connect {}: expected different ranks from 0 to {}, ascending",
                    name_ranks(group), liveness_.count() - 1));
  }
}

void CheckedCommunicator::in_time(const Group& ranks, const std::function<void()>& step) {
  {
    const Liveness::Waiting waiting(liveness_, ranks);
    const std::jthread timer([&](const std::stop_token& done) {
      AwakeClock clock;
      while (clock.seconds() < probe_seconds_) {
        if (!sleep_a_tick(done)) return;
        liveness_.progress();  // This limit says more than the stall time-out would.
      }
      liveness_.report_broken_link(
          fmt::format("the start-up probe of the {} link between {} got no answer in {} s", name(),
                      name_ranks(ranks), probe_seconds_));
    });
    step();
  }
  // Nobody goes on to the next link, where a silent one would get the wrong ranks blamed.
  control_.all_gather({});
}

void CheckedCommunicator::probe_group(const Group& group) {
  const auto members = static_cast<float>(group.size());
  probe(group, std::vector(group.size(), 1.0F), std::vector(group.size(), members * members),
        [&](const Tensor& tensor, Stream& stream) {
          wait(all_reduce(tensor, group, stream), stream);
          wait(reduce_scatter(tensor, group, stream), stream);
          wait(all_gather(tensor, group, stream), stream);
        });
}

void CheckedCommunicator::probe_pair(int sender, int receiver) {
  const bool sending = liveness_.rank() == sender;
  probe(pair_of(sender, receiver), {sending ? 1.0F : 0.0F}, {1.0F},
        [&](const Tensor& tensor, Stream& stream) {
          wait(start(sending ? Kind::kSend : Kind::kReceive, {&tensor, 1}, {sender, receiver},
                     stream),
               stream);
        });
}

void CheckedCommunicator::probe(const Group& ranks, std::vector<float> values,
                                const std::vector<float>& expected,
                                const std::function<void(const Tensor&, Stream&)>& transfer) {
  if (!probe_stream_) {
    probe_memory_ = allocate_work_memory(device_, liveness_.count() * sizeof(float));
    probe_stream_ = device_.make_stream(Priority::kHigh);
  }
  const Tensor tensor = Tensor::dense(probe_memory_.get(), DType::kF32, 1, std::ssize(values));
  upload(device_, *probe_stream_, values.data(), tensor);
  transfer(tensor, *probe_stream_);
  // A copy to ordinary host memory would wait inside the driver, where it can hold up an abort.
  probe_stream_->synchronize();
  download(device_, *probe_stream_, tensor, values.data());
  liveness_.check();
  if (values != expected) {
    throw LinkError(
        fmt::format("the {} link between {} delivered wrong values in its start-up probe", name(),
                    name_ranks(ranks)));
  }
}

Ticket CheckedCommunicator::send(std::span<const Tensor> tensors, int peer, Stream& after) {
  return start(Kind::kSend, tensors, {liveness_.rank(), peer}, after);
}

Ticket CheckedCommunicator::receive(std::span<const Tensor> tensors, int peer, Stream& after) {
  return start(Kind::kReceive, tensors, {peer, liveness_.rank()}, after);
}

Ticket CheckedCommunicator::all_reduce(const Tensor& tensor, const Group& group, Stream& after) {
  return start(Kind::kAllReduce, {&tensor, 1}, group, after);
}

Ticket CheckedCommunicator::reduce_scatter(const Tensor& tensor, const Group& group,
                                           Stream& after) {
  return start(Kind::kReduceScatter, {&tensor, 1}, group, after);
}

Ticket CheckedCommunicator::all_gather(const Tensor& tensor, const Group& group, Stream& after) {
  return start(Kind::kAllGather, {&tensor, 1}, group, after);
}

Ticket CheckedCommunicator::start(Kind kind, std::span<const Tensor> tensors,
                                  const std::vector<int>& ranks, Stream& after) {
  Transfer transfer{.kind = kind, .ranks = ranks, .position = position_in(ranks, liveness_.rank())};
  for (const Tensor& tensor : tensors) {
    if (!tensor.contiguous()) {
      throw std::invalid_argument("cannot transfer " + tensor.describe() + ": it is strided");
    }
    transfer.tensors.push_back(Tensor::dense(tensor.data, tensor.type, 1, tensor.size()));
  }
  check(transfer);
  liveness_.progress();
  try {
    liveness_.check();
    Started started{ranks, ranks.size() == 1 ? nullptr : transport_->start(transfer, after)};
    started_.emplace(++last_ticket_, std::move(started));
  } catch (...) {
    break_off();
    throw;
  }
  return last_ticket_;
}

void CheckedCommunicator::check(const Transfer& transfer) const {
  const Group& ranks = transfer.ranks;
  const auto refuse = [&](const std::string& reason) {
    throw std::invalid_argument(fmt::format("a transfer of {} {}", name_ranks(ranks), reason));
  };
  if (transfer.position == transfer.members()) refuse("was started by another rank");
  const bool connected = transfer.collective() ? ranks.size() == 1 || groups_.contains(ranks)
                                               : pairs_.contains(pair_of(ranks[0], ranks[1]));
  if (!connected) refuse("was started without connecting them");
  if (!transfer.collective()) return;
  const Tensor& tensor = transfer.tensors[0];
  if (transfer.sums() && tensor.type == DType::kI32) refuse("cannot sum " + tensor.describe());
  if (transfer.kind != Kind::kAllReduce && tensor.size() % transfer.members() != 0) {
    refuse("cannot cut " + tensor.describe() + " into equal parts");
  }
}

void CheckedCommunicator::wait(Ticket ticket, Stream& stream) {
  auto node = started_.extract(ticket);
  if (!node) throw std::invalid_argument(fmt::format("transfer {} is not under way", ticket));
  const Liveness::Waiting waiting(liveness_, std::move(node.mapped().ranks));
  try {
    liveness_.check();
    if (node.mapped().completion) node.mapped().completion(stream);
  } catch (...) {
    break_off();
    throw;
  }
}

void CheckedCommunicator::abandon() noexcept {
  if (!started_.empty()) break_off();
}

void CheckedCommunicator::break_off() noexcept {
  transport_->halt();
  started_.clear();
}

void CheckedCommunicator::finish() {
  if (!started_.empty()) throw std::logic_error("a transfer was started and never waited for");
  transport_->drain();
}

}  // namespace baton::parallel
