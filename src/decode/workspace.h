#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layers/backend/host_stream.h"
#include "layers/batch_packer.h"
#include "src/decode/search.h"

namespace baton::decode {

/// A block of memory that is replaced when a larger one is needed.
class Room {
 public:
  enum class Place : std::uint8_t { kDevice, kHost };

  Room(Device& device, Place place) : device_(device), place_(place) {}

  /// Nothing that is queued may still use the block.
  std::byte* fit(std::size_t bytes);
  std::byte* get() const { return buffer_.get(); }
  std::size_t bytes() const { return bytes_; }
  /// How often the block has been given up.
  int moves() const { return moves_; }

 private:
  Device& device_;
  Place place_;
  Buffer buffer_;
  std::size_t bytes_ = 0;
  int moves_ = 0;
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

  Device& device() const { return device_; }
  DType work() const { return work_; }
  Room& memory() { return memory_; }
  /// With `dry`, these only check operations and measure their memory.
  Stream& stream(bool dry = false) { return dry ? dry_stream_ : *stream_; }
  std::vector<Member> members(bool dry = false) const;

  /// Packs a batch on the host. The stream must have passed the last `send`.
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
  Room memory_;
  Room packed_;
};

}  // namespace baton::decode
