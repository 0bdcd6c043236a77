#pragma once

#include <span>

#include "layers/backend/device.h"

namespace baton::parallel {

/// Memory that a communicator works in. On the CPU it does not count towards the device's limit.
Buffer allocate_work_memory(Device& device, std::size_t bytes);

/// Sums one-row tensors in a fixed order. Sums of 16-bit types are kept in fp32 and rounded once.
class Adder {
 public:
  /// Of a GPU's memory.
  static constexpr std::size_t kMostGpuBytes = 8 << 20;

  /// With `other_cards`, terms may lie where this device's kernels cannot read.
  Adder(Device& device, bool other_cards);

  /// total += terms[0] + terms[1] + ... All calls must use the same stream.
  void add(Stream& stream, const Tensor& total, std::span<const Tensor> terms);

 private:
  Tensor readable(Stream& stream, const Tensor& term);

  bool on_host_;
  std::size_t piece_bytes_;
  Buffer wide_;
  Buffer staging_;
};

}  // namespace baton::parallel
