#include "parallel/comm/gloo/mesh.h"

#include <fmt/format.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <set>
#include <vector>

namespace baton::parallel {
namespace {

constexpr int kMostAttempts = 20;
constexpr std::chrono::minutes kLongestTrying{1};
constexpr Label kGreeting{Topic::kControl, 1};

class GlooStore final : public gloo::rendezvous::Store {
 public:
  GlooStore(parallel::Store& store, int attempt)
      : store_(store), prefix_(fmt::format("gloo {} ", attempt)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    store_.publish(prefix_ + key, {data.begin(), data.end()});
    published_.insert(key);
  }
  std::vector<char> get(const std::string& key) override {
    const std::string value = store_.fetch(prefix_ + key);
    return {value.begin(), value.end()};
  }
  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

  /// Gloo files a rank's addresses under its number.
  bool has_addresses_of(int rank) const { return published_.contains(std::to_string(rank)); }

 private:
  parallel::Store& store_;
  std::string prefix_;
  std::set<std::string> published_;
};

/// Gloo has taken its store by shared pointer since April 2025, and by reference before that.
template <typename Context>
void connect_full_mesh(Context& context, const std::shared_ptr<gloo::rendezvous::Store>& store,
                       std::shared_ptr<gloo::transport::Device>& device) {
  if constexpr (requires { context.connectFullMesh(store, device); }) {
    context.connectFullMesh(store, device);
  } else {
    context.connectFullMesh(*store, device);
  }
}

std::shared_ptr<gloo::Context> connect(const std::shared_ptr<GlooStore>& store,
                                       const Liveness& liveness, const std::string& ip,
                                       std::chrono::milliseconds timeout) {
  gloo::transport::tcp::attr attributes;
  attributes.hostname = ip;
  std::shared_ptr<gloo::transport::Device> device = gloo::transport::tcp::CreateDevice(attributes);
  auto context = std::make_shared<gloo::rendezvous::Context>(liveness.rank(), liveness.count());
  context->setTimeout(timeout);
  connect_full_mesh(*context, store, device);
  return context;
}

[[noreturn]] void throw_broken(int peer, const std::exception& error) {
  throw LinkError(fmt::format("the connection with rank {} broke: {}", peer, error.what()));
}

}  // namespace

Message::Message(std::unique_ptr<gloo::transport::UnboundBuffer> buffer, int peer, bool sending)
    : buffer_(std::move(buffer)), peer_(peer), sending_(sending) {}
Message::Message(Message&&) noexcept = default;
Message& Message::operator=(Message&&) noexcept = default;
Message::~Message() = default;

void Message::wait(const std::stop_token& stop, std::chrono::milliseconds timeout) {
  if (!buffer_) return;
  bool done = false;
  try {
    const std::stop_callback interrupt(
        stop, [&] { sending_ ? buffer_->abortWaitSend() : buffer_->abortWaitRecv(); });
    done = sending_ ? buffer_->waitSend(timeout) : buffer_->waitRecv(timeout);
  } catch (const std::exception& error) {
    throw_broken(peer_, error);
  }
  buffer_ = nullptr;
  if (!done) throw LinkError("a transfer was broken off");
}

// Gloo takes the first connection to each of its ports for the peer, be it a port scanner or a
// health check. So the ranks try the mesh out, and all build it again unless it works for all.
Mesh::Mesh(Store& store, Liveness& liveness, const std::string& ip) {
  const Liveness::Waiting waiting(liveness);
  const auto begin = std::chrono::steady_clock::now();
  for (int attempt = 1;; ++attempt) {
    // A time-out costs only another attempt, which has longer.
    const std::chrono::seconds timeout(attempt);
    const auto addresses = std::make_shared<GlooStore>(store, attempt);
    std::string problem;
    try {
      context_ = connect(addresses, liveness, ip, timeout);
      greet_all(liveness, timeout);
    } catch (const std::exception& error) {
      context_ = nullptr;  // This ends the waiting of the peers that it has reached.
      problem = fmt::format("cannot connect to the other ranks from {}: {}", ip, error.what());
      // A rank that could not even listen has left the others waiting for its address.
      if (!addresses->has_addresses_of(liveness.rank()) || attempt >= kMostAttempts ||
          std::chrono::steady_clock::now() - begin > kLongestTrying) {
        throw LinkError(problem);
      }
    }
    const auto key = [&](int rank) { return fmt::format("mesh {} {}", attempt, rank); };
    store.publish(key(liveness.rank()), problem);
    const Group ranks = all_ranks(liveness.count());
    if (std::ranges::all_of(ranks, [&](int rank) { return store.fetch(key(rank)).empty(); }))
      return;
    context_ = nullptr;
    liveness.progress();
  }
}

void Mesh::greet_all(Liveness& liveness, std::chrono::milliseconds timeout) {
  const int own = liveness.rank();
  Group heard(liveness.count(), -1);
  heard[own] = own;
  std::vector<Message> messages;
  for (int peer = 0; peer < liveness.count(); ++peer) {
    if (peer == own) continue;
    messages.push_back(receive(peer, kGreeting, &heard[peer], sizeof own));
    messages.push_back(send(peer, kGreeting, &own, sizeof own));
  }
  for (Message& message : messages) message.wait(liveness.failure(), timeout);
  if (heard != all_ranks(liveness.count())) throw LinkError("something else has answered");
}

Message Mesh::send(int peer, Label label, const void* data, std::size_t bytes) {
  return post(true, peer, label, const_cast<void*>(data), bytes);
}

Message Mesh::receive(int peer, Label label, void* data, std::size_t bytes) {
  return post(false, peer, label, data, bytes);
}

Message Mesh::post(bool sending, int peer, Label label, void* data, std::size_t bytes) {
  if (bytes == 0) return {nullptr, peer, sending};
  const std::uint64_t slot = label.detail << 8 | static_cast<std::uint64_t>(label.topic);
  try {
    auto buffer = context_->createUnboundBuffer(data, bytes);
    sending ? buffer->send(peer, slot) : buffer->recv(peer, slot);
    return {std::move(buffer), peer, sending};
  } catch (const std::exception& error) {
    throw_broken(peer, error);
  }
}

}  // namespace baton::parallel
