#include "layers/backend/tensor.h"

#include <fmt/format.h>

#include <stdexcept>

namespace baton {
namespace {

void* advance(const Tensor& tensor, std::int64_t elements) {
  return tensor.as<std::byte>() + elements * static_cast<std::int64_t>(size_of(tensor.type));
}

void check_range(const Tensor& tensor, const char* axis, std::int64_t first, std::int64_t count,
                 std::int64_t extent) {
  if (first >= 0 && count >= 0 && first + count <= extent) return;
  throw std::out_of_range(
      fmt::format("{} {} to {} lie outside {}", axis, first, first + count, tensor.describe()));
}

}  // namespace

const char* name_of(DType type) {
  switch (type) {
    case DType::kF32:
      return "fp32";
    case DType::kBF16:
      return "bf16";
    case DType::kF16:
      return "fp16";
    case DType::kF64:
      return "fp64";
    case DType::kI32:
      return "int32";
  }
  return "unknown";
}

Tensor Tensor::slice_rows(std::int64_t first, std::int64_t count) const {
  if (!*this) return {};
  check_range(*this, "rows", first, count, rows);
  return {advance(*this, first * stride), type, count, cols, stride};
}

Tensor Tensor::slice_cols(std::int64_t first, std::int64_t count) const {
  if (!*this) return {};
  check_range(*this, "columns", first, count, cols);
  return {advance(*this, first), type, rows, count, stride};
}

Tensor Tensor::reshape(std::int64_t new_rows, std::int64_t new_cols) const {
  if (!*this) return {};
  if (!contiguous() || new_rows * new_cols != size()) {
    throw std::invalid_argument(
        fmt::format("cannot view {} as [{}, {}]", describe(), new_rows, new_cols));
  }
  return dense(data, type, new_rows, new_cols);
}

Tensor Tensor::repeat_row(std::int64_t count) const {
  if (rows != 1) throw std::invalid_argument(fmt::format("{} is not one row", describe()));
  return {data, type, count, cols, 0};
}

std::string Tensor::describe() const {
  return *this ? fmt::format("{}[{}, {}]", name_of(type), rows, cols) : "an absent tensor";
}

}  // namespace baton
