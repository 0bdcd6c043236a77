#include "parallel/comm/solo.h"

#include <stdexcept>

namespace baton::parallel {
namespace {

class NoLinks final : public Communicator {
 public:
  explicit NoLinks(std::string name) : name_(std::move(name)) {}

  std::string name() const override { return name_; }
  void connect(const std::vector<Group>& groups,
               const std::vector<std::pair<int, int>>& pairs) override {
    if (!groups.empty() || !pairs.empty()) refuse();
  }
  Ticket send(std::span<const Tensor> /*tensors*/, int /*peer*/, Stream& /*after*/) override {
    refuse();
  }
  Ticket receive(std::span<const Tensor> /*tensors*/, int /*peer*/, Stream& /*after*/) override {
    refuse();
  }
  Ticket all_reduce(const Tensor& /*tensor*/, const Group& /*group*/, Stream& /*after*/) override {
    refuse();
  }
  Ticket reduce_scatter(const Tensor& /*tensor*/, const Group& /*group*/,
                        Stream& /*after*/) override {
    refuse();
  }
  Ticket all_gather(const Tensor& /*tensor*/, const Group& /*group*/, Stream& /*after*/) override {
    refuse();
  }
  void wait(Ticket /*ticket*/, Stream& /*stream*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw std::logic_error("a rank on its own has no links"); }

  std::string name_;
};

class OwnControl final : public Control {
 public:
  explicit OwnControl(Control* job) : job_(job) {}

  std::string broadcast(std::string bytes) override {
    progress();
    return bytes;
  }
  std::vector<std::string> gather(std::string bytes) override {
    std::vector<std::string> all;
    all.push_back(broadcast(std::move(bytes)));
    return all;
  }
  std::vector<std::string> all_gather(std::string bytes) override {
    return gather(std::move(bytes));
  }
  void progress() override {
    if (job_ != nullptr) job_->progress();
  }

 private:
  Control* job_;
};

}  // namespace

Solo::Solo(Rank& member, std::unique_ptr<Device> device)
    : device_(std::move(device)),
      communicator_(std::make_unique<NoLinks>(member.communicator.name())),
      control_(std::make_unique<OwnControl>(&member.control)),
      rank_{0, 1, device_ ? *device_ : member.device, *communicator_, *control_} {}

Solo::Solo(Device& device)
    : communicator_(std::make_unique<NoLinks>("local")),
      control_(std::make_unique<OwnControl>(nullptr)),
      rank_{0, 1, device, *communicator_, *control_} {}

}  // namespace baton::parallel
