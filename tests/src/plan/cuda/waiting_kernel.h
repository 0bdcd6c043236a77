#pragma once

#include <memory>

namespace baton::testing {

/// Holds multiprocessors of the first card, as NCCL's kernels do while they wait for a peer. It
/// gives up after some seconds, so that work which waits for it fails a test and does not hang it.
class WaitingKernel {
 public:
  /// Returns once they are held. Until `release`, nothing may wait for the whole card, as freeing
  /// memory and the first launch of a kernel do.
  explicit WaitingKernel(int multiprocessors);
  ~WaitingKernel();
  WaitingKernel(const WaitingKernel&) = delete;
  WaitingKernel& operator=(const WaitingKernel&) = delete;

  /// Ends it. False if it had given up before.
  bool release();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::testing
