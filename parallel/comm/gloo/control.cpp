#include <algorithm>

#include "parallel/comm/gloo/gloo.h"
#include "parallel/comm/wire.h"

namespace baton::parallel {
namespace {

/// Long payloads go in pieces, each of which shows that the job is getting on.
constexpr std::size_t kPieceBytes = 16 << 20;

class GlooControl final : public Control {
 public:
  GlooControl(Mesh& mesh, Liveness& liveness) : mesh_(mesh), liveness_(liveness) {}

  std::string broadcast(std::string bytes) override {
    if (liveness_.rank() != 0) return receive(0);
    Group others = all_ranks(liveness_.count());
    others.erase(others.begin());
    send(bytes, others);
    return bytes;
  }

  std::vector<std::string> gather(std::string bytes) override {
    if (liveness_.rank() != 0) {
      send(bytes, {0});
      return {};
    }
    std::vector<std::string> all;
    all.push_back(std::move(bytes));
    for (int rank = 1; rank < liveness_.count(); ++rank) all.push_back(receive(rank));
    return all;
  }

  std::vector<std::string> all_gather(std::string bytes) override {
    return unpack(broadcast(pack(gather(std::move(bytes)))));
  }

  void progress() override { liveness_.progress(); }

 private:
  void send(const std::string& bytes, const Group& peers) {
    liveness_.check();
    const Liveness::Waiting waiting(liveness_, peers);
    const std::uint64_t size = bytes.size();
    std::vector<Message> messages;
    for (const int peer : peers) {
      messages.push_back(mesh_.send(peer, {}, &size, sizeof size));
      for (std::size_t first = 0; first < size; first += kPieceBytes) {
        messages.push_back(
            mesh_.send(peer, {}, &bytes[first], std::min(kPieceBytes, size - first)));
      }
    }
    for (Message& message : messages) finish(std::move(message));
  }

  std::string receive(int peer) {
    liveness_.check();
    const Liveness::Waiting waiting(liveness_, {peer});
    std::uint64_t size = 0;
    finish(mesh_.receive(peer, {}, &size, sizeof size));
    std::string bytes;
    bytes.reserve(size);
    for (std::size_t first = 0; first < size; first += kPieceBytes) {
      bytes.resize(std::min(first + kPieceBytes, size));
      finish(mesh_.receive(peer, {}, &bytes[first], bytes.size() - first));
    }
    return bytes;
  }

  void finish(Message message) {
    message.wait(liveness_.failure());
    liveness_.progress();
  }

  Mesh& mesh_;
  Liveness& liveness_;
};

}  // namespace

std::unique_ptr<Control> make_gloo_control(Mesh& mesh, Liveness& liveness) {
  return std::make_unique<GlooControl>(mesh, liveness);
}

}  // namespace baton::parallel
