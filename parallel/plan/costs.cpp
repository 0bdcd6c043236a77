#include "parallel/plan/costs.h"

#include <concepts>
#include <utility>

#include "layers/backend/host_stream.h"
#include "layers/model/batch_packer.h"
#include "layers/model/runner.h"

namespace baton::parallel {
namespace {

/// A GEMM does two operations for each row and weight.
double gemm_flops(std::int64_t rows, std::int64_t weights) {
  return 2 * static_cast<double>(rows) * static_cast<double>(weights);
}

double layer_flops(const op::LstmSequence& layer) {
  return gemm_flops(layer.input.rows, layer.weights.size());
}

double attention_flops(const op::Memory& memory, std::int64_t queries) {
  return gemm_flops(queries, memory.length() * (memory.keys.cols + memory.values.cols));
}

template <typename Op, typename... Listed>
concept OneOf = (std::same_as<Op, Listed> || ...);

/// An operation that is not named here does not compile, so that none is counted as free unseen.
struct Operations {
  double operator()(const op::Gemm& o) const {
    return gemm_flops(o.c.size(), o.transpose_a ? o.a.rows : o.a.cols);
  }
  double operator()(const op::LstmStep& o) const {
    return gemm_flops(o.input.rows, o.weights.size());
  }
  double operator()(const op::LstmStepBackward& o) const {
    return gemm_flops(o.above.rows, o.weights.size());
  }
  double operator()(const op::LstmForward& o) const { return layer_flops(o.layer); }
  double operator()(const op::LstmBackward& o) const { return layer_flops(o.layer); }
  double operator()(const op::LstmWeightGradient& o) const { return layer_flops(o.layer); }
  double operator()(const op::Attend& o) const { return attention_flops(o.memory, o.query.rows); }
  double operator()(const op::AttendBackward& o) const {
    return attention_flops(o.memory, o.query.rows);
  }
  double operator()(const op::MemoryBackward& o) const {
    return attention_flops(o.memory, o.queries.rows);
  }

  /// GEMMs make up nearly all of the arithmetic, so these count as nothing.
  template <OneOf<op::Zero, op::Copy, op::SumRows, op::SumGroups, op::Total, op::ScoreWeights,
                  op::ScoreWeightsBackward, op::CrossEntropy, op::PrepareUpdate, op::Update,
                  op::Draw, op::TopWords, op::AdvanceBeams, op::Delay, op::MixWords, op::SteerWords,
                  op::ShareBeams, op::ShardSums, op::JoinShards, op::ShardGradient, op::CellMath,
                  op::MeanOfHeads, op::PairGradient>
                Op>
  double operator()(const Op& /*operation*/) const {
    return 0;
  }
};

class CountingStream final : public HostStream {
 public:
  /// The operations since the last call.
  double take() { return std::exchange(count_, 0); }
  void copy_bytes(const void* /*from*/, void* /*to*/, std::size_t /*bytes*/) override {}

 private:
  void execute(const op::Any& operation) override { count_ += std::visit(Operations{}, operation); }

  double count_ = 0;
};

/// Stands in for a device where blocks are only counted.
class NoDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  void bind() override {}
  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<DryStream>();
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override { return make_host_event(); }
  std::size_t lstm_reserve_bytes(const LstmShape& /*shape*/) override { return 0; }

 private:
  DeviceInfo info_;
};

ParameterViews imaginary_parameters(const Model& model, const BatchPacker& packer,
                                    const BatchShape& shape, void* block, Arena& arena) {
  ParameterViews views = model.make_views();
  for (const ParameterId id : model.parameters_of(model.all_blocks())) {
    const ParameterSpec& spec = model.parameters()[id];
    const std::int64_t rows =
        spec.table ? packer.table_rows(shape, block, id).size() : spec.padded_rows;
    views.weights[id] = arena.take(DType::kF32, spec.padded_rows, spec.cols);
    views.gradients[id] = arena.take(DType::kF32, rows, spec.cols);
  }
  return views;
}

}  // namespace

BlockCost sum(const Costs& costs, BlockRange range) {
  BlockCost total;
  for (int b = range.begin; b < range.end; ++b) {
    total.forward += costs.at(b).forward;
    total.backward_input += costs.at(b).backward_input;
    total.backward_weights += costs.at(b).backward_weights;
  }
  return total;
}

Costs count_operations(const Model& model, const BatchLimits& limits) {
  const BatchPacker packer(model, 1, {0}, false);
  const BatchShape shape = packer.largest_shape(limits);
  Arena arena = Arena::measuring();
  void* block = arena.take_bytes(packer.bytes(shape));
  auto* state = static_cast<TrainState*>(arena.take_bytes(sizeof(TrainState)));
  ParameterViews views = imaginary_parameters(model, packer, shape, block, arena);
  Frame frame = model.make_frame(packer.view(shape, block, 0), arena, true, state);

  NoDevice device;
  CountingStream stream;
  Runner runner(model, device, stream, DType::kF32, false);
  Costs costs(model.block_count());
  for (int b = 0; b < model.block_count(); ++b) {
    runner.forward({b, b + 1}, views, frame);
    costs[b].forward = stream.take();
  }
  for (int b = model.block_count() - 1; b >= 0; --b) {
    runner.backward_input({b, b + 1}, views, frame);
    costs[b].backward_input = stream.take();
    runner.backward_weights({b, b + 1}, views, frame);
    costs[b].backward_weights = stream.take();
  }
  return costs;
}

}  // namespace baton::parallel
