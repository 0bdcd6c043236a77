#pragma once

#include <memory>

#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/device.h"

namespace baton::cuda {

/// Whole LSTM layers on cuDNN's RNN API. An object serves one stream.
class CudnnLstm {
 public:
  explicit CudnnLstm(const Queue& queue);
  ~CudnnLstm();
  CudnnLstm(const CudnnLstm&) = delete;
  CudnnLstm& operator=(const CudnnLstm&) = delete;

  std::size_t reserve_bytes(const LstmShape& shape);

  void run(const op::LstmForward& forward);
  void run(const op::LstmBackward& backward);
  void run(const op::LstmWeightGradient& gradient);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::cuda
