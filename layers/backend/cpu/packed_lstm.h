#pragma once

#include <cstdint>
#include <vector>

#include "layers/backend/device.h"

namespace baton::cpu {

/// An LSTM layer over packed sequences, for inference: at each position it leaves out the last
/// sentences of the batch that have ended. With the longest first, it multiplies no padding.
class PackedLstm {
 public:
  /// Runs the layer as smaller operations on `stream`. False, with nothing done, if the layer is
  /// training or has no such padding.
  bool run(Stream& stream, const op::LstmForward& forward);

 private:
  /// Fills `batches_`, and returns their sum.
  std::int64_t count_rows(const op::LstmSequence& layer);

  std::vector<std::int64_t> batches_;  // For each position, the sentences that are not left out.
  std::vector<float> scratch_;
};

}  // namespace baton::cpu
