#pragma once

#include <cuda.h>

#include <memory>
#include <vector>

namespace baton::cuda {

/// A whole card, or a partition of its multiprocessors (a "green context").
class CudaContext {
 public:
  explicit CudaContext(int ordinal);
  /// The first `count` of `parts` equal partitions.
  static std::vector<std::unique_ptr<CudaContext>> split(int ordinal, int parts, int count);
  ~CudaContext();
  CudaContext(const CudaContext&) = delete;
  CudaContext& operator=(const CudaContext&) = delete;

  int ordinal() const { return ordinal_; }
  int multiprocessors() const { return multiprocessors_; }
  bool is_partition() const { return partition_ != nullptr; }

  /// For a partition, a context of the multiprocessors that no part of its split has got. Null if
  /// there are none, or if the driver makes no context of so few.
  std::unique_ptr<CudaContext> make_leftover() const;

  /// Makes this the calling thread's context.
  void bind() const;

  /// Makes a context current, and then puts back the one that was.
  class Scope {
   public:
    explicit Scope(const CudaContext& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
  };

 private:
  int ordinal_;
  int multiprocessors_ = 0;
  CUcontext context_ = nullptr;
  CUgreenCtx partition_ = nullptr;
  CUdevResource leftover_{};
};

}  // namespace baton::cuda
