#include "parallel/comm/gloo/mesh.h"

#include <fmt/core.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

namespace baton::parallel {
namespace {

/// The supervisor decides what is a stall. Gloo cannot tell one from a long evaluation.
constexpr std::chrono::hours kNever{24 * 365};

class GlooStore final : public gloo::rendezvous::Store {
 public:
  explicit GlooStore(parallel::Store& store) : store_(store) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    store_.publish("gloo " + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string value = store_.fetch("gloo " + key);
    return {value.begin(), value.end()};
  }
  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  parallel::Store& store_;
};

[[noreturn]] void throw_broken(int peer, const std::exception& error) {
  throw LinkError(fmt::format("the connection with rank {} broke: {}", peer, error.what()));
}

}  // namespace

Message::Message(std::unique_ptr<gloo::transport::UnboundBuffer> buffer, int peer, bool sending)
    : buffer_(std::move(buffer)), peer_(peer), sending_(sending) {}
Message::Message(Message&&) noexcept = default;
Message& Message::operator=(Message&&) noexcept = default;
Message::~Message() = default;

void Message::wait(const std::stop_token& stop) {
  if (!buffer_) return;
  bool done = false;
  try {
    const std::stop_callback interrupt(
        stop, [&] { sending_ ? buffer_->abortWaitSend() : buffer_->abortWaitRecv(); });
    done = sending_ ? buffer_->waitSend() : buffer_->waitRecv();
  } catch (const std::exception& error) {
    throw_broken(peer_, error);
  }
  buffer_ = nullptr;
  if (!done) throw LinkError("a transfer was broken off");
}

Mesh::Mesh(Store& store, Liveness& liveness, const std::string& ip) {
  const Liveness::Waiting waiting(liveness);
  try {
    gloo::transport::tcp::attr attributes;
    attributes.hostname = ip;
    std::shared_ptr<gloo::transport::Device> device =
        gloo::transport::tcp::CreateDevice(attributes);
    auto context = std::make_shared<gloo::rendezvous::Context>(liveness.rank(), liveness.count());
    context->setTimeout(kNever);
    GlooStore gloo_store(store);
    context->connectFullMesh(gloo_store, device);
    context_ = std::move(context);
  } catch (const std::exception& error) {
    throw LinkError(fmt::format("cannot connect to the other ranks from {}: {}", ip, error.what()));
  }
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
