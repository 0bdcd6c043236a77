#include "parallel/comm/adder.h"

#include "parallel/comm/transfer.h"

namespace baton::parallel {
namespace {

/// On the CPU a piece of the sum stays in the cache while its terms go by. On a GPU it is large
/// enough to be worth a launch.
constexpr std::size_t kHostPieceBytes = 256 << 10;
constexpr std::size_t kGpuPieceBytes = Adder::kMostGpuBytes / 2;

}  // namespace

Buffer allocate_work_memory(Device& device, std::size_t bytes) {
  return device.info().kind == DeviceKind::kCpu ? device.allocate_host(bytes)
                                                : device.allocate(bytes);
}

Adder::Adder(Device& device, bool other_cards)
    : on_host_(device.info().kind == DeviceKind::kCpu),
      piece_bytes_(on_host_ ? kHostPieceBytes : kGpuPieceBytes),
      wide_(allocate_work_memory(device, piece_bytes_)),
      staging_(other_cards ? allocate_work_memory(device, piece_bytes_) : nullptr) {}

void Adder::add(Stream& stream, const Tensor& total, std::span<const Tensor> terms) {
  const bool widen = size_of(total.type) == 2 && terms.size() > 1;
  const bool in_pieces = on_host_ || widen || staging_;
  const std::int64_t step =
      in_pieces ? piece_bytes_ / size_of(accumulator_of(total.type)) : total.size();
  for (std::int64_t first = 0; first < total.size(); first += step) {
    const Tensor piece = piece_of(total, first, step);
    const Tensor sum = widen ? Tensor::dense(wide_.get(), DType::kF32, 1, piece.size()) : piece;
    if (widen) stream.run(op::Copy{.from = piece, .to = sum});
    for (const Tensor& term : terms) {
      const Tensor from = readable(stream, piece_of(term, first, step));
      stream.run(op::Copy{.from = from, .to = sum, .addend = sum});
    }
    if (widen) stream.run(op::Copy{.from = sum, .to = piece});
  }
}

Tensor Adder::readable(Stream& stream, const Tensor& term) {
  if (!staging_) return term;
  stream.copy_bytes(term.data, staging_.get(), term.bytes());
  return Tensor::dense(staging_.get(), term.type, 1, term.size());
}

}  // namespace baton::parallel
