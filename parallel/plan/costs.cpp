#include "parallel/plan/costs.h"

#include <utility>

#include "layers/backend/host_stream.h"
#include "layers/model/batch_packer.h"
#include "layers/model/runner.h"

namespace baton::parallel {
namespace {

/// A product does two operations for each row and weight.
double product(std::int64_t rows, std::int64_t weights) {
  return 2 * static_cast<double>(rows) * static_cast<double>(weights);
}

double layer_product(const op::LstmSequence& layer) {
  return product(layer.input.rows, layer.weights.size());
}

double memory_product(const op::Memory& memory, std::int64_t queries) {
  return product(queries, memory.length() * (memory.keys.cols + memory.values.cols));
}

/// Products make up nearly all of the arithmetic, so other operations count as nothing.
struct Operations {
  double operator()(const op::Gemm& o) const {
    return product(o.c.size(), o.transpose_a ? o.a.rows : o.a.cols);
  }
  double operator()(const op::LstmStep& o) const { return product(o.input.rows, o.weights.size()); }
  double operator()(const op::LstmStepBackward& o) const {
    return product(o.above.rows, o.weights.size());
  }
  double operator()(const op::LstmForward& o) const { return layer_product(o.layer); }
  double operator()(const op::LstmBackward& o) const { return layer_product(o.layer); }
  double operator()(const op::LstmWeightGradient& o) const { return layer_product(o.layer); }
  double operator()(const op::Attend& o) const { return memory_product(o.memory, o.query.rows); }
  double operator()(const op::AttendBackward& o) const {
    return memory_product(o.memory, o.query.rows);
  }
  double operator()(const op::MemoryBackward& o) const {
    return memory_product(o.memory, o.queries.rows);
  }
  template <typename Other>
  double operator()(const Other& /*operation*/) const {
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
