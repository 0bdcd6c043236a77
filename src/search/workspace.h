#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layers/backend/host_stream.h"
#include "layers/model/batch_packer.h"
#include "layers/model/runner.h"
#include "src/search/buffers.h"

namespace baton::decode {

/// One model of an ensemble, ready to run on the workspace's stream.
struct Member {
  const Model* model = nullptr;
  ParameterViews* parameters = nullptr;
  Runner* runner = nullptr;
};

/// What searching and scoring share on one device: the models' weights, a stream, and memory for
/// one batch at a time.
class Workspace {
 public:
  Workspace(const Model& model, Device& device, DType work);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  /// Makes room for the weights of a model, and returns where they lie. The padding is zero.
  const ParameterViews& add(const Model& model);
  /// As `InferenceEngine::use_int8`, once the weights of the last model are in place.
  bool pack_as_int8();

  Device& device() const { return device_; }
  DType work() const { return work_; }
  GrowingBuffer& memory() { return memory_; }
  /// With `dry`, these only check operations and measure their memory.
  Stream& stream(bool dry = false) { return dry ? dry_stream_ : *stream_; }
  std::vector<Member> members(bool dry = false) const;

  /// Packs a batch on the host, once the stream has passed the last `send`.
  BatchShape pack(std::span<const SentencePair> batch);
  /// Takes the batch's place, which must be the front of the arena.
  BatchView place(const BatchShape& shape, Arena& arena) const;
  /// Queues the upload of the packed batch to the front of `memory`.
  void send(const BatchShape& shape);

 private:
  struct Resident;

  Device& device_;
  DType work_;
  std::unique_ptr<Stream> stream_;
  DryStream dry_stream_;
  BatchPacker packer_;
  std::vector<std::unique_ptr<Resident>> residents_;
  GrowingBuffer memory_;
  GrowingBuffer packed_;
  std::unique_ptr<Event> sent_;
};

}  // namespace baton::decode
