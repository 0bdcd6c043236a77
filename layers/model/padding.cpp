#include "layers/model/padding.h"

#include <algorithm>

#include "layers/backend/devices.h"

namespace baton {
namespace {

constexpr int kMultiple = 64;
/// Up to here, padding could double the work, and the resident kernels need none.
constexpr int kMostUnpadded = 96;
/// No kernel gains from it beyond this.
constexpr int kMostPadded = 1024;

bool can_pad(const ModelConfig& config) {
  // Dropout masks count the true units, which a context that joins two directions would not.
  const bool joined_context = config.encoder == EncoderType::kBi &&
                              config.attention != AttentionType::kNone &&
                              config.architecture != Architecture::kStandard;
  // Zeros would shift a mean, or the borders of the heads.
  return config.unit_type != UnitType::kLayerNormLstm && config.attention_heads == 1 &&
         !joined_context;
}

/// A side of a matrix: either parts that each have the model's width, or the same in both models.
struct Parts {
  Parts(std::int64_t size, std::int64_t new_size, std::int64_t units, std::int64_t new_units)
      : from(size == new_size ? size : units),
        to(size == new_size ? size : new_units),
        count(size / from),
        kept(std::min(from, to)) {}

  std::int64_t from;
  std::int64_t to;
  std::int64_t count;
  std::int64_t kept;
};

}  // namespace

const Model& padded_for(const Model& model, DType work) {
  const int units = model.config().units;
  const bool pays = size_of(work) == 2 && units > kMostUnpadded && units < kMostPadded;
  return pays && can_pad(model.config()) ? model.with_units(round_up(units, kMultiple)) : model;
}

std::vector<HostTensor> resized(const std::vector<HostTensor>& tensors, const Model& from,
                                const Model& to) {
  std::vector<HostTensor> results;
  for (const HostTensor& tensor : tensors) {
    const ParameterSpec& spec =
        *std::ranges::find(to.parameters(), tensor.name, &ParameterSpec::name);
    const Parts rows(tensor.rows, spec.rows, from.config().units, to.config().units);
    const Parts cols(tensor.cols, spec.cols, from.config().units, to.config().units);
    std::vector<float> values(spec.size());
    for (std::int64_t row = 0; row < rows.count * rows.kept; ++row) {
      const std::int64_t part = row / rows.kept;
      const float* source = &tensor.values[(part * rows.from + row % rows.kept) * tensor.cols];
      float* target = &values[(part * rows.to + row % rows.kept) * spec.cols];
      for (std::int64_t c = 0; c < cols.count; ++c) {
        std::copy_n(source + c * cols.from, cols.kept, target + c * cols.to);
      }
    }
    results.push_back({spec.name, spec.rows, spec.cols, std::move(values)});
  }
  return results;
}

std::vector<HostTensor> initial_weights(const Model& model, std::uint64_t seed) {
  const std::unique_ptr<Device> host = make_cpu_device(1);
  const std::unique_ptr<Stream> stream = host->make_stream(Priority::kHigh);
  std::vector<HostTensor> weights;
  for (const ParameterSpec& spec : model.parameters()) {
    std::vector<float> values(spec.size());
    stream->run(
        spec.initial_values(seed, Tensor::dense(values.data(), DType::kF32, 1, spec.size())));
    weights.push_back({spec.name, spec.rows, spec.cols, std::move(values)});
  }
  return weights;
}

}  // namespace baton
