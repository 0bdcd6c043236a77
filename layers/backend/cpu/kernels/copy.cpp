#include <array>
#include <cstring>

#include "layers/backend/cpu/kernels/convert.h"
#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

/// Consecutive elements of any type. Null data counts as zeros.
struct Span {
  void* data = nullptr;
  DType type = DType::kF32;

  std::uint16_t* halves() const { return static_cast<std::uint16_t*>(data); }
  float* floats() const { return static_cast<float*>(data); }
  double* doubles() const { return static_cast<double*>(data); }
};

Span span_at(const Tensor& tensor, std::int64_t row, std::int64_t col) {
  if (!tensor || row < 0) return {nullptr, tensor.type};
  return {tensor.as<std::byte>() + (row * tensor.stride + col) * size_of(tensor.type), tensor.type};
}

/// The elements as fp32, converted into `room` if they are 16 bits wide.
const float* read_floats(const Span& span, std::int64_t count, float* room) {
  if (span.data == nullptr || span.type == DType::kF32) return span.floats();
  widen(span.halves(), span.type, room, count);
  return room;
}

void copy_in_fp32(const Span& from, const Span& addend, const Span& to, std::int64_t count,
                  const RowMask& mask) {
  std::array<float, kPieceCols> from_room;
  std::array<float, kPieceCols> sum_room;
  float* sum = to.type == DType::kF32 ? to.floats() : sum_room.data();
  combine(sum, count, read_floats(addend, count, sum_room.data()),
          read_floats(from, count, from_room.data()), mask);
  if (to.type != DType::kF32) narrow(sum, to.halves(), to.type, count);
}

void read_doubles(const Span& span, std::int64_t count, double* to) {
  if (span.data == nullptr) {
    std::fill_n(to, count, 0.0);
  } else if (span.type == DType::kF64) {
    std::copy_n(span.doubles(), count, to);
  } else {
    std::array<float, kPieceCols> room;
    std::copy_n(read_floats(span, count, room.data()), count, to);
  }
}

void copy_in_fp64(const Span& from, const Span& addend, const Span& to, std::int64_t count,
                  const RowMask& mask) {
  std::array<double, kPieceCols> values;
  std::array<double, kPieceCols> sum;
  read_doubles(from, count, values.data());
  read_doubles(addend, count, sum.data());
  for (std::int64_t j = 0; j < count; ++j) sum[j] += values[j] * mask(j);
  if (to.type == DType::kF64) {
    std::copy_n(sum.begin(), count, to.doubles());
    return;
  }
  std::array<float, kPieceCols> rounded;
  std::copy_n(sum.begin(), count, rounded.begin());
  copy_in_fp32({rounded.data(), DType::kF32}, {}, to, count, {});
}

void copy_piece(const op::Copy& copy, const Piece& piece) {
  const std::int64_t source = copy.rows ? ints_of(copy.rows)[piece.row] : piece.row;
  if (source < 0 && copy.sparse) return;
  const Span from = span_at(copy.from, source, piece.first);
  const Span addend = span_at(copy.addend, piece.row, piece.first);
  const Span to = span_at(copy.to, piece.row, piece.first);
  RowMask mask;
  if (source >= 0) mask = copy.dropout.row(copy.mask_follows_source ? source : piece.row);
  mask.first_unit += piece.first;

  const std::size_t bytes = piece.count * size_of(to.type);
  if (addend.data == nullptr && from.data == nullptr) {
    std::memset(to.data, 0, bytes);
  } else if (addend.data == nullptr && from.type == to.type && mask.threshold == 0) {
    std::memmove(to.data, from.data, bytes);
  } else if (from.type == DType::kF64 || to.type == DType::kF64) {
    copy_in_fp64(from, addend, to, piece.count, mask);
  } else {
    copy_in_fp32(from, addend, to, piece.count, mask);
  }
}

}  // namespace

void run(const op::Zero& zero) {
  const Tensor to = zero.to.contiguous() ? zero.to.flat() : zero.to;
  parallel_pieces(to.rows, to.cols, 1, [&](const Piece& piece) {
    std::memset(span_at(to, piece.row, piece.first).data, 0, piece.count * size_of(to.type));
  });
}

void run(const op::Copy& copy) {
  const std::int64_t cost = copy.dropout.rate > 0 ? 4 : 1;
  parallel_pieces(copy.to.rows, copy.to.cols, cost,
                  [&](const Piece& piece) { copy_piece(copy, piece); });
}

}  // namespace baton::cpu
