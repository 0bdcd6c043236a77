#pragma once

#include <map>
#include <memory>
#include <set>

#include "parallel/comm/liveness.h"
#include "parallel/comm/transport.h"

namespace baton::parallel {

/// The communicator of every transport. It checks arguments, keeps tickets and probes links, so
/// that all transports refuse the same mistakes, and leaves the moving to a transport.
class CheckedCommunicator final : public Communicator {
 public:
  CheckedCommunicator(std::unique_ptr<Transport> transport, Device& device, Control& control,
                      Liveness& liveness, double stall_seconds);
  ~CheckedCommunicator() override;

  std::string name() const override { return transport_->name(); }
  void connect(const std::vector<Group>& groups,
               const std::vector<std::pair<int, int>>& pairs) override;
  void disconnect() override;
  Ticket send(std::span<const Tensor> tensors, int peer, Stream& after) override;
  Ticket receive(std::span<const Tensor> tensors, int peer, Stream& after) override;
  Ticket all_reduce(const Tensor& tensor, const Group& group, Stream& after) override;
  Ticket reduce_scatter(const Tensor& tensor, const Group& group, Stream& after) override;
  Ticket all_gather(const Tensor& tensor, const Group& group, Stream& after) override;
  void wait(Ticket ticket, Stream& stream) override;
  void abandon() noexcept override;

  /// Ends a rank's work: throws if a ticket is left, and waits for the device.
  void finish();

 private:
  struct Started {
    Group ranks;
    Transport::Completion completion;  ///< Empty for a group of one.
  };

  Ticket start(Transfer::Kind kind, std::span<const Tensor> tensors, const std::vector<int>& ranks,
               Stream& after);
  void break_off() noexcept;
  void check(const Transfer& transfer) const;
  void check_group(const Group& group) const;

  /// Runs one step of `connect` on all ranks together, under a time limit for `ranks`.
  void in_time(const Group& ranks, const std::function<void()>& step);
  void probe_group(const Group& group);
  void probe_pair(int sender, int receiver);
  /// Runs a transfer on a device copy of `values`, and compares what it leaves with `expected`.
  void probe(const Group& ranks, std::vector<float> values, const std::vector<float>& expected,
             const std::function<void(const Tensor&, Stream&)>& transfer);

  Device& device_;
  Control& control_;
  Liveness& liveness_;
  double probe_seconds_;
  std::unique_ptr<Stream> probe_stream_;
  Buffer probe_memory_;
  std::unique_ptr<Transport> transport_;
  std::set<Group> groups_;
  std::set<Group> pairs_;
  std::map<Ticket, Started> started_;
  Ticket last_ticket_ = 0;
};

}  // namespace baton::parallel
