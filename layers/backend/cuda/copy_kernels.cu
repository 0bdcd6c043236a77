// Copies, with their gathering, dropout and conversion.

#include "layers/backend/cuda/device_math.cuh"
#include "layers/backend/cuda/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWidth = 8;

struct Place {
  std::int64_t row;
  std::int64_t col;
  std::int64_t source_row;  // Negative if zeros are read.
};

BATON_DEVICE Place place_of(const op::Copy& op, std::int64_t element) {
  const std::int64_t row = element / op.to.cols;
  std::int64_t source = op.from.data != nullptr ? row : -1;
  if (op.rows.data != nullptr) source = *at<int>(op.rows, 0, row);
  return {row, element - row * op.to.cols, source};
}

BATON_DEVICE RowMask mask_of(const op::Copy& op, const Place& place) {
  return op.dropout.row(op.mask_follows_source ? place.source_row : place.row);
}

template <typename From, typename To>
__global__ void copy_vectors(const op::Copy op) {
  const std::int64_t element = (std::int64_t{blockIdx.x} * kThreads + threadIdx.x) * kWidth;
  await_inputs();
  if (element >= op.to.rows * op.to.cols) return;
  const Place place = place_of(op, element);
  Floats<kWidth> sum = read<To, kWidth>(op.addend, place.row, place.col);
  if (place.source_row >= 0) {
    sum += drop(read<From, kWidth>(op.from, place.source_row, place.col), mask_of(op, place),
                place.col);
  }
  write<To>(op.to, place.row, place.col, sum);
}

/// Neither converted nor gathered: `count` times 16 bytes that lie in one piece.
__global__ void copy_plain(const uint4* from, uint4* to, std::int64_t count) {
  const std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  await_inputs();
  if (index < count) to[index] = from[index];
}

/// Calls `use` with a pointer of the right type to one element.
template <typename Use>
BATON_DEVICE void with_element(const Tensor& tensor, std::int64_t row, std::int64_t col, Use use) {
  if (tensor.type == DType::kF32) use(at<float>(tensor, row, col));
  if (tensor.type == DType::kBF16) use(at<__nv_bfloat16>(tensor, row, col));
  if (tensor.type == DType::kF16) use(at<__half>(tensor, row, col));
  if (tensor.type == DType::kF64) use(at<double>(tensor, row, col));
  if (tensor.type == DType::kI32) use(at<int>(tensor, row, col));
}

/// Any types and any alignment. A double holds every one of them exactly.
__global__ void copy_elements(const op::Copy op) {
  const std::int64_t element = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  await_inputs();
  if (element >= op.to.rows * op.to.cols) return;
  const Place place = place_of(op, element);
  double sum = 0;
  const auto add = [&]<typename T>(T* from) {
    sum += static_cast<std::conditional_t<sizeof(T) == 2, float, double>>(*from);
  };
  if (place.source_row >= 0) {
    with_element(op.from, place.source_row, place.col, add);
    sum *= mask_of(op, place)(place.col);
  }
  if (op.addend.data != nullptr) with_element(op.addend, place.row, place.col, add);
  with_element(op.to, place.row, place.col, [&]<typename T>(T* to) {
    *to = static_cast<T>(static_cast<std::conditional_t<sizeof(T) == 2, float, double>>(sum));
  });
}

bool is_working_type(DType type) {
  return type != DType::kF64 && type != DType::kI32;
}

}  // namespace

int compiled_architecture() {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, copy_elements) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    throw std::runtime_error(
        "this build holds no code for this GPU: build again on this machine, or set "
        "CMAKE_CUDA_ARCHITECTURES");
  }
  return attributes.ptxVersion;
}

void launch(const Queue& queue, const op::Zero& op) {
  launch(queue, op::Copy{.to = op.to});
}

void launch(const Queue& queue, const op::Copy& op) {
  if (op.from && op.from.type == op.to.type && !op.rows && !op.addend && op.dropout.rate == 0 &&
      op.from.contiguous() && op.to.contiguous() &&
      aligned(sizeof(uint4) / size_of(op.to.type), {op.from.flat(), op.to.flat()})) {
    const std::int64_t count = op.to.bytes() / sizeof(uint4);
    return start(queue, copy_plain, {blocks_for(count, kThreads), kThreads}, op.from.as<uint4>(),
                 op.to.as<uint4>(), count);
  }
  if (!is_working_type(op.from.type) || !is_working_type(op.to.type) ||
      !aligned(kWidth, {op.from, op.to, op.addend})) {
    return start(queue, copy_elements, {blocks_for(op.to.size(), kThreads), kThreads}, op);
  }
  with_type(op.from.type, [&]<typename From>() {
    with_type(op.to.type, [&]<typename To>() {
      start(queue, copy_vectors<From, To>, {blocks_for(op.to.size(), kThreads * kWidth), kThreads},
            op);
    });
  });
}

}  // namespace baton::cuda
