// cuDNN takes lengths from the host, which would tie a graph to one batch. So it is given a full
// rectangle, and an extra input feature that is 1 on padding. Fixed weights on that feature shut
// the input and output gates and open the forget gate: c passes through, and h is zero. Two more
// features, always 1, carry the bias and the forget bias, so there is exactly one bias to train.

#include "layers/backend/cuda/cudnn_lstm.h"

#include <cudnn.h>
#include <fmt/format.h>

#include <map>
#include <tuple>
#include <vector>

#include "layers/backend/arena.h"
#include "layers/backend/cuda/driver/status.h"
#include "layers/backend/stepwise_lstm.h"

namespace baton::cuda {
namespace {

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("cuDNN: {} failed: {}", call, cudnnGetErrorString(status)));
}

template <auto kDestroy, typename Handle>
Owned<Handle, kDestroy> create(cudnnStatus_t (*make)(Handle*), const char* call) {
  Handle handle = nullptr;
  check(make(&handle), call);
  return Owned<Handle, kDestroy>(handle);
}

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using DataDescriptor = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

TensorDescriptor make_tensor_descriptor() {
  return create<cudnnDestroyTensorDescriptor>(cudnnCreateTensorDescriptor,
                                              "cudnnCreateTensorDescriptor");
}

cudnnDataType_t type_of(DType type) {
  if (type == DType::kBF16) return CUDNN_DATA_BFLOAT16;
  return type == DType::kF16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

cudnnMathType_t math_for(DType type, bool tf32) {
  if (type != DType::kF32) return CUDNN_TENSOR_OP_MATH;
  // The default allows TF32, and nothing narrower.
  return tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

DataDescriptor describe_sequence(const LstmShape& shape, std::int64_t cols) {
  auto data = create<cudnnDestroyRNNDataDescriptor>(cudnnCreateRNNDataDescriptor,
                                                    "cudnnCreateRNNDataDescriptor");
  const std::vector<int> lengths(shape.batch, static_cast<int>(shape.time));
  check(cudnnSetRNNDataDescriptor(data.get(), type_of(shape.type),
                                  CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, shape.time, shape.batch,
                                  cols, lengths.data(), nullptr),
        "cudnnSetRNNDataDescriptor");
  return data;
}

/// All that cuDNN has to be told about a layer of one shape.
struct Description {
  LstmShape shape;
  std::int64_t width;  // The inputs and the features, rounded up for the tensor cores.
  Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> rnn;
  DataDescriptor input;
  DataDescriptor output;
  TensorDescriptor state = make_tensor_descriptor();
  std::size_t weight_bytes = 0;
  std::size_t work_bytes = 0;
  std::size_t reserve_bytes = 0;

  Description(cudnnHandle_t handle, cudnnDropoutDescriptor_t no_dropout, const LstmShape& layer,
              bool tf32)
      : shape(layer),
        width(round_up<std::int64_t>(shape.inputs + kFeatureCount, 8)),
        rnn(create<cudnnDestroyRNNDescriptor>(cudnnCreateRNNDescriptor,
                                              "cudnnCreateRNNDescriptor")),
        input(describe_sequence(shape, width)),
        output(describe_sequence(shape, shape.units)) {
    const int units = static_cast<int>(shape.units);
    const int batch = static_cast<int>(shape.batch);
    check(
        cudnnSetRNNDescriptor_v8(rnn.get(), CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_NO_BIAS,
                                 CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, type_of(shape.type),
                                 CUDNN_DATA_FLOAT, math_for(shape.type, tf32), width, units, units,
                                 1, no_dropout, CUDNN_RNN_PADDED_IO_DISABLED),
        "cudnnSetRNNDescriptor_v8");
    const int sizes[] = {1, batch, units};
    const int strides[] = {batch * units, units, 1};
    check(cudnnSetTensorNdDescriptor(state.get(), type_of(shape.type), 3, sizes, strides),
          "cudnnSetTensorNdDescriptor");
    check(cudnnGetRNNWeightSpaceSize(handle, rnn.get(), &weight_bytes),
          "cudnnGetRNNWeightSpaceSize");
    check(cudnnGetRNNTempSpaceSizes(handle, rnn.get(), mode(), input.get(), &work_bytes,
                                    &reserve_bytes),
          "cudnnGetRNNTempSpaceSizes");
    check_weight_layout(handle);
  }

  cudnnForwardMode_t mode() const {
    return shape.training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
  }

  /// `Weights` relies on the four input matrices, and then the four recurrent ones, lying in a row.
  void check_weight_layout(cudnnHandle_t handle) const {
    const TensorDescriptor matrix = make_tensor_descriptor();
    const TensorDescriptor bias = make_tensor_descriptor();
    auto* const base = static_cast<std::byte*>(Arena::measuring().take_bytes(0));
    std::byte* expected = base;
    for (int id = 0; id < 8; ++id) {
      void* found = nullptr;
      void* no_bias = nullptr;
      check(cudnnGetRNNWeightParams(handle, rnn.get(), 0, weight_bytes, base, id, matrix.get(),
                                    &found, bias.get(), &no_bias),
            "cudnnGetRNNWeightParams");
      if (found != expected) {
        throw std::runtime_error(
            "this cuDNN lays its weights out in an unknown way; use --lstm_kernels=baton");
      }
      expected += shape.units * (id < 4 ? width : shape.units) * size_of(shape.type);
    }
  }
};

/// Weights, or their gradient, in cuDNN's layout.
struct Weights {
  void* all;
  Tensor input;      // [4 units, inputs]
  Tensor features;   // [4 units, width - inputs]
  Tensor recurrent;  // [4 units, units]

  Weights(Arena& arena, const Description& layer) : all(arena.take_bytes(layer.weight_bytes)) {
    const LstmShape& shape = layer.shape;
    const Tensor padded = Tensor::dense(all, shape.type, 4 * shape.units, layer.width);
    input = padded.slice_cols(0, shape.inputs);
    features = padded.slice_cols(shape.inputs, layer.width - shape.inputs);
    recurrent = Tensor::dense(padded.as<std::byte>() + padded.bytes(), shape.type, padded.rows,
                              shape.units);
  }
};

/// cuDNN keeps cell states in the working type, so they are converted on the way in and out.
struct Reserve {
  Weights weights;
  Weights d_weights;
  Tensor input, d_input;                                                    // [time, batch, width]
  Tensor output;                                                            // [time, batch, units]
  Tensor first_cell, last_cell, d_first_cell, d_last_cell, d_first_hidden;  // [batch, units]
  void* work;
  void* saved;

  Reserve(Arena& arena, const Description& layer)
      : weights(arena, layer),
        d_weights(arena, layer),
        work(arena.take_bytes(layer.work_bytes)),
        saved(arena.take_bytes(layer.reserve_bytes)) {
    const LstmShape& shape = layer.shape;
    input = arena.take(shape.type, shape.time * shape.batch, layer.width);
    d_input = arena.take(shape.type, input.rows, layer.width);
    output = arena.take(shape.type, input.rows, shape.units);
    for (Tensor* state : {&first_cell, &last_cell, &d_first_cell, &d_last_cell, &d_first_hidden}) {
      *state = arena.take(shape.type, shape.batch, shape.units);
    }
  }
};

Reserve reserve_of(const op::LstmSequence& layer, const Description& description) {
  Arena arena(layer.reserve, SIZE_MAX);
  return {arena, description};
}

}  // namespace

struct CudnnLstm::State {
  Queue queue;
  Owned<cudnnHandle_t, cudnnDestroy> handle = create<cudnnDestroy>(cudnnCreate, "cudnnCreate");
  Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor> no_dropout =
      create<cudnnDestroyDropoutDescriptor>(cudnnCreateDropoutDescriptor,
                                            "cudnnCreateDropoutDescriptor");
  /// Kept for good, because a captured graph may point into a descriptor.
  std::map<std::tuple<std::int64_t, std::int64_t, std::int64_t, std::int64_t, DType, bool>,
           Description>
      descriptions;

  const Description& describe(const LstmShape& shape) {
    return descriptions
        .try_emplace(
            {shape.time, shape.batch, shape.inputs, shape.units, shape.type, shape.training},
            handle.get(), no_dropout.get(), shape, queue.tf32)
        .first->second;
  }

  /// Returns the copy's address, or null if there was nothing to copy or nowhere to put it.
  void* copy(const Tensor& from, const Tensor& to, bool accumulate = false) const {
    if (!from || !to) return nullptr;
    launch(queue, op::Copy{.from = from, .to = to, .addend = accumulate ? to : Tensor{}});
    return to.data;
  }
};

CudnnLstm::CudnnLstm(const Queue& queue) : state_(std::make_unique<State>()) {
  state_->queue = queue;
  check(cudnnSetStream(state_->handle.get(), queue.stream), "cudnnSetStream");
  check(cudnnSetDropoutDescriptor(state_->no_dropout.get(), state_->handle.get(), 0, nullptr, 0, 0),
        "cudnnSetDropoutDescriptor");
}

CudnnLstm::~CudnnLstm() = default;

std::size_t CudnnLstm::reserve_bytes(const LstmShape& shape) {
  Arena arena = Arena::measuring();
  const Reserve unused(arena, state_->describe(shape));
  return arena.used();
}

void CudnnLstm::run(const op::LstmForward& forward) {
  const op::LstmSequence& layer = forward.layer;
  const Description& about = state_->describe(stepwise::shape_of(layer));
  const Reserve reserve = reserve_of(layer, about);
  const std::int64_t inputs = layer.input.cols;
  state_->copy(layer.input, reserve.input.slice_cols(0, inputs));
  state_->copy(layer.weights.slice_cols(0, inputs), reserve.weights.input);
  state_->copy(layer.weights.slice_cols(inputs, layer.units()), reserve.weights.recurrent);
  launch_features(state_->queue, layer, reserve.input.slice_cols(inputs, about.width - inputs),
                  reserve.weights.features);
  const void* first_cell = state_->copy(layer.first_cell, reserve.first_cell);
  check(cudnnRNNForward(state_->handle.get(), about.rnn.get(), about.mode(), nullptr,
                        about.input.get(), reserve.input.data, about.output.get(),
                        reserve.output.data, about.state.get(), layer.hidden.data, nullptr,
                        about.state.get(), first_cell, reserve.last_cell.data, about.weight_bytes,
                        reserve.weights.all, about.work_bytes, reserve.work, about.reserve_bytes,
                        layer.training ? reserve.saved : nullptr),
        "cudnnRNNForward");
  state_->copy(reserve.output, layer.hidden.slice_rows(layer.batch, layer.input.rows));
  state_->copy(reserve.last_cell, forward.last_cell);
}

void CudnnLstm::run(const op::LstmBackward& backward) {
  const op::LstmSequence& layer = backward.layer;
  const Description& about = state_->describe(stepwise::shape_of(layer));
  const Reserve reserve = reserve_of(layer, about);
  const void* d_last_cell = state_->copy(backward.d_last_cell, reserve.d_last_cell);
  check(cudnnRNNBackwardData_v8(state_->handle.get(), about.rnn.get(), nullptr, about.output.get(),
                                reserve.output.data, backward.d_hidden.data, about.input.get(),
                                reserve.d_input.data, about.state.get(), layer.hidden.data, nullptr,
                                reserve.d_first_hidden.data, about.state.get(),
                                layer.first_cell ? reserve.first_cell.data : nullptr, d_last_cell,
                                reserve.d_first_cell.data, about.weight_bytes, reserve.weights.all,
                                about.work_bytes, reserve.work, about.reserve_bytes, reserve.saved),
        "cudnnRNNBackwardData_v8");
  state_->copy(reserve.d_input.slice_cols(0, layer.input.cols), backward.d_input);
  state_->copy(reserve.d_first_hidden, backward.d_first_hidden);
  state_->copy(reserve.d_first_cell, backward.d_first_cell);
}

void CudnnLstm::run(const op::LstmWeightGradient& gradient) {
  const op::LstmSequence& layer = gradient.layer;
  const Description& about = state_->describe(stepwise::shape_of(layer));
  const Reserve reserve = reserve_of(layer, about);
  const Weights& share = reserve.d_weights;
  // cuDNN only adds, and in the working type, so micro-batches are summed in fp32 here.
  cuda::check(cudaMemsetAsync(share.all, 0, about.weight_bytes, state_->queue.stream),
              "cudaMemsetAsync");
  check(cudnnRNNBackwardWeights_v8(
            state_->handle.get(), about.rnn.get(), CUDNN_WGRAD_MODE_ADD, nullptr, about.input.get(),
            reserve.input.data, about.state.get(), layer.hidden.data, about.output.get(),
            reserve.output.data, about.weight_bytes, share.all, about.work_bytes, reserve.work,
            about.reserve_bytes, reserve.saved),
        "cudnnRNNBackwardWeights_v8");
  const std::int64_t inputs = layer.input.cols;
  const bool add = gradient.accumulate;
  state_->copy(share.input, gradient.d_weights.slice_cols(0, inputs), add);
  state_->copy(share.recurrent, gradient.d_weights.slice_cols(inputs, layer.units()), add);
  state_->copy(share.features.slice_cols(kBiasFeature, 1),
               gradient.d_bias.reshape(gradient.d_bias.cols, 1), add);
}

}  // namespace baton::cuda
