// Copies, with their gathering, dropout and conversion.

#include <algorithm>
#include <climits>
#include <optional>

#include "layers/backend/cuda/kernels/bundle.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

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

using Copies = Bundle<op::Copy, 4>;

template <typename From, typename To>
__global__ void copy_vectors(const BATON_IN_PLACE Copies copies) {
  unsigned block = 0;
  const op::Copy& op = copies.own(block);
  const std::int64_t element = (std::int64_t{block} * kThreads + threadIdx.x) * kWidth;
  await_inputs();
  if (element >= op.to.rows * op.to.cols) return;
  const Place place = place_of(op, element);
  if (place.source_row < 0 && op.sparse) return;
  Floats<kWidth> sum = read<To, kWidth>(op.addend, place.row, place.col);
  if (place.source_row >= 0) {
    sum += drop(read<From, kWidth>(op.from, place.source_row, place.col), mask_of(op, place),
                place.col);
  }
  write<To>(op.to, place.row, place.col, sum);
}

/// A copy that changes no bit, in pieces of 16 bytes.
struct Move {
  const uint4* from;  // Null for zeros.
  uint4* to;
  const int* rows;
  std::int64_t from_stride;
  std::int64_t to_stride;
  unsigned row_pieces;
  unsigned pieces;
  bool sparse;
};

using Moves = Bundle<Move, 8>;

__global__ void move_pieces(const BATON_IN_PLACE Moves moves) {
  unsigned block = 0;
  const Move& move = moves.own(block);
  const unsigned piece = block * kThreads + threadIdx.x;
  const unsigned row = piece / move.row_pieces;
  const unsigned col = piece % move.row_pieces;
  await_inputs();
  if (piece >= move.pieces) return;
  const int source = move.rows != nullptr ? move.rows[row] : row;
  if (source < 0 && move.sparse) return;
  move.to[row * move.to_stride + col] =
      source >= 0 && move.from != nullptr ? move.from[source * move.from_stride + col] : uint4{};
}

std::optional<Move> as_move(op::Copy op) {
  if ((op.from && op.from.type != op.to.type) || op.addend || op.dropout.rate != 0) return {};
  if (!op.rows && op.from.contiguous() && op.to.contiguous()) {
    op.from = op.from.flat();
    op.to = op.to.flat();
  }
  const std::int64_t width = sizeof(uint4) / size_of(op.to.type);
  const std::int64_t pieces = op.to.size() / width;
  if (!aligned(width, {op.from, op.to}) || pieces == 0 || pieces > INT_MAX) return {};
  return Move{.from = op.from.as<uint4>(),
              .to = op.to.as<uint4>(),
              .rows = op.rows.as<int>(),
              .from_stride = op.from.stride / width,
              .to_stride = op.to.stride / width,
              .row_pieces = static_cast<unsigned>(op.to.cols / width),
              .pieces = static_cast<unsigned>(pieces),
              .sparse = op.sparse};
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
  if (place.source_row < 0 && op.sparse) return;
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

bool has_vectors(const op::Copy& op) {
  return is_working_type(op.from.type) && is_working_type(op.to.type) &&
         aligned(kWidth, {op.from, op.to, op.addend});
}

/// Gathers copies into as few launches as it can.
class Launcher {
 public:
  explicit Launcher(const Queue& queue) : queue_(queue) {}

  void add_move(const Move& move) {
    if (moves_.full()) flush_moves();
    moves_.add(move, blocks_for(move.pieces, kThreads));
  }

  void add_vectors(op::Copy op) {
    if (!op.from) op.from.type = op.to.type;
    const op::Copy& first = copies_.jobs[0];
    if (copies_.full() || op.from.type != first.from.type || op.to.type != first.to.type) {
      flush_vectors();
    }
    copies_.add(op, blocks_for(op.to.size(), kThreads * kWidth));
  }

  void flush_moves() {
    start(queue_, move_pieces, {moves_.blocks, kThreads}, moves_);
    moves_ = {};
  }

  void flush_vectors() {
    with_type(copies_.jobs[0].from.type, [&]<typename From>() {
      with_type(copies_.jobs[0].to.type, [&]<typename To>() {
        start(queue_, copy_vectors<From, To>, {copies_.blocks, kThreads}, copies_);
      });
    });
    copies_ = {};
  }

 private:
  const Queue& queue_;
  Moves moves_;
  Copies copies_;
};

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

void launch(const Queue& queue, std::span<const op::Copy> copies) {
  // If one copy needs arithmetic anyway, plain ones go along with it.
  const bool computes = std::any_of(copies.begin(), copies.end(), [](const op::Copy& op) {
    return has_vectors(op) && !as_move(op);
  });
  Launcher launcher(queue);
  for (const op::Copy& op : copies) {
    if (computes && has_vectors(op)) {
      launcher.add_vectors(op);
    } else if (const std::optional<Move> move = as_move(op)) {
      launcher.add_move(*move);
    } else {
      start(queue, copy_elements, {blocks_for(op.to.size(), kThreads), kThreads}, op);
    }
  }
  launcher.flush_vectors();
  launcher.flush_moves();
}

}  // namespace baton::cuda
