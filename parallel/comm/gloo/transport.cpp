#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "parallel/comm/adder.h"
#include "parallel/comm/gloo/gloo.h"

namespace baton::parallel {
namespace {

/// A part is summed in pieces of this size, so that it is still in the cache when it is added, and
/// one piece travels while the last is summed.
constexpr std::size_t kPieceBytes = 1 << 20;
constexpr int kPiecesInFlight = 2;

Label label_of(Topic topic, Transfer::Kind kind, const Tensor& tensor) {
  return {topic, tensor.bytes() << 8 | static_cast<unsigned>(kind) << 4 |
                     static_cast<unsigned>(tensor.type)};
}

/// Runs collectives, one at a time. Each member gets the terms of its own part from the others,
/// sums them in the order of their ranks, and sends the sum back. That moves as many bytes as a
/// ring does, straight from and into the tensor, and rounds a 16-bit sum only once.
class Collectives {
 public:
  Collectives(Mesh& mesh, Device& device, Liveness& liveness, std::stop_token stop)
      : mesh_(mesh),
        device_(device),
        liveness_(liveness),
        stop_(std::move(stop)),
        stream_(device.make_stream(Priority::kHigh)),
        adder_(device, false) {}

  void run(const Transfer& transfer) {
    // A sum can overwrite its term, because it is sent only after the whole term has arrived.
    std::vector<Message> messages;
    for (const int other : others(transfer)) {
      for (const Tensor& piece : pieces(transfer, other)) {
        if (transfer.sums()) messages.push_back(send(transfer, Topic::kTerm, other, piece));
        if (transfer.spreads()) messages.push_back(receive(transfer, Topic::kResult, other, piece));
      }
    }
    serve_own_part(transfer, messages);
    for (Message& message : messages) finish(message);
  }

 private:
  /// The other members' terms of one piece.
  struct Terms {
    std::vector<Tensor> tensors;
    std::vector<Message> messages;
  };

  static std::vector<int> others(const Transfer& transfer) {
    std::vector<int> positions = all_ranks(transfer.members());
    std::erase(positions, transfer.position);
    return positions;
  }

  static std::vector<Tensor> pieces(const Transfer& transfer, int member) {
    const Tensor part = transfer.part(member);
    const std::int64_t step = kPieceBytes / size_of(part.type);
    std::vector<Tensor> all;
    for (std::int64_t first = 0; first < part.size(); first += step) {
      all.push_back(piece_of(part, first, step));
    }
    return all;
  }

  void serve_own_part(const Transfer& transfer, std::vector<Message>& messages) {
    const std::vector<Tensor> own = pieces(transfer, transfer.position);
    std::deque<Terms> expected;
    for (std::size_t index = 0; index < own.size(); ++index) {
      if (transfer.sums()) {
        for (std::size_t next = index + expected.size();
             next < own.size() && expected.size() < kPiecesInFlight; ++next) {
          expected.push_back(expect_terms(transfer, own[next], next % kPiecesInFlight));
        }
        for (Message& message : expected.front().messages) finish(message);
        adder_.add(*stream_, own[index], expected.front().tensors);
        expected.pop_front();
      }
      if (!transfer.spreads()) continue;
      for (const int other : others(transfer)) {
        messages.push_back(send(transfer, Topic::kResult, other, own[index]));
      }
    }
  }

  Terms expect_terms(const Transfer& transfer, const Tensor& piece, std::size_t turn) {
    Terms terms;
    for (const int other : others(transfer)) {
      const std::size_t room = terms.tensors.size() * kPiecesInFlight + turn;
      while (rooms_.size() <= room) rooms_.push_back(allocate_work_memory(device_, kPieceBytes));
      terms.tensors.push_back(Tensor::dense(rooms_[room].get(), piece.type, 1, piece.size()));
      terms.messages.push_back(receive(transfer, Topic::kTerm, other, terms.tensors.back()));
    }
    return terms;
  }

  Message send(const Transfer& transfer, Topic topic, int member, const Tensor& piece) {
    return mesh_.send(transfer.ranks[member], label_of(topic, transfer.kind, transfer.tensors[0]),
                      piece.data, piece.bytes());
  }

  Message receive(const Transfer& transfer, Topic topic, int member, const Tensor& piece) {
    return mesh_.receive(transfer.ranks[member],
                         label_of(topic, transfer.kind, transfer.tensors[0]), piece.data,
                         piece.bytes());
  }

  void finish(Message& message) {
    message.wait(stop_);
    liveness_.progress();
  }

  Mesh& mesh_;
  Device& device_;
  Liveness& liveness_;
  std::stop_token stop_;
  std::unique_ptr<Stream> stream_;
  Adder adder_;
  std::vector<Buffer> rooms_;
};

/// Sends and receives go straight to Gloo, whose thread moves them. Collectives have a thread too.
class GlooTransport final : public Transport {
 public:
  GlooTransport(Mesh& mesh, Device& device, Liveness& liveness)
      : mesh_(mesh),
        device_(device),
        on_failure_(liveness.failure(), [this] { stop_.request_stop(); }),
        collectives_(mesh, device, liveness, stop_.get_token()),
        worker_([this](const std::stop_token& done) { work(done); }) {}
  ~GlooTransport() override { halt(); }

  std::string name() const override { return "gloo"; }
  void open_group(const Group& /*group*/) override {}
  void open_pairs() override {}

  Completion start(const Transfer& transfer, Stream& after) override {
    if (stop_.stop_requested()) throw LinkError("a transfer was broken off");
    after.synchronize();
    return transfer.collective() ? start_collective(transfer) : start_pair(transfer);
  }

  void halt() noexcept override {
    stop_.request_stop();
    worker_ = std::jthread();
  }

 private:
  Completion start_pair(const Transfer& transfer) {
    auto messages = std::make_shared<std::vector<Message>>();
    for (const Tensor& tensor : transfer.tensors) {
      const Label label = label_of(Topic::kPair, Transfer::Kind::kSend, tensor);
      messages->push_back(transfer.kind == Transfer::Kind::kSend
                              ? mesh_.send(transfer.peer(), label, tensor.data, tensor.bytes())
                              : mesh_.receive(transfer.peer(), label, tensor.data, tensor.bytes()));
    }
    return [this, messages](Stream& /*stream*/) {
      for (Message& message : *messages) message.wait(stop_.get_token());
    };
  }

  Completion start_collective(const Transfer& transfer) {
    const std::lock_guard lock(mutex_);
    queue_.emplace_back([this, transfer] { collectives_.run(transfer); });
    queued_.notify_one();
    return [done = queue_.back().get_future().share()](Stream& /*stream*/) { done.get(); };
  }

  void work(const std::stop_token& done) {
    device_.bind();
    std::unique_lock lock(mutex_);
    while (queued_.wait(lock, done, [&] { return !queue_.empty(); }) && !done.stop_requested()) {
      std::packaged_task<void()> task = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  Mesh& mesh_;
  Device& device_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> on_failure_;
  Collectives collectives_;
  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::packaged_task<void()>> queue_;
  std::jthread worker_;
};

}  // namespace

std::unique_ptr<Transport> make_gloo_transport(Mesh& mesh, Device& device, Liveness& liveness) {
  return std::make_unique<GlooTransport>(mesh, device, liveness);
}

}  // namespace baton::parallel
