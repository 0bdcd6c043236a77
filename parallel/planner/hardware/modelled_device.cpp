// A device that adds up what card_model.h says each kernel costs.

#include <algorithm>
#include <optional>

#include "layers/backend/arena.h"
#include "layers/backend/gpu/kernel_choice.h"
#include "layers/backend/stepwise_lstm.h"
#include "parallel/planner/hardware/card.h"
#include "parallel/planner/hardware/card_model.h"

namespace baton::parallel {
namespace {

using gpu::Kernel;

constexpr double kHostBytesPerSecond = 12e9;

/// What all streams of a device share.
struct CardState {
  CardModel model;
  LstmKernels lstm;
  gpu::KernelRecord record;
  double occupied = 0;
};

/// A stream's clock, and how much of the card all streams had used up when it was read. Streams run
/// side by side for free, until together they would need more than the whole card.
struct ModelledEvent final : Event {
  bool reached() const override { return true; }
  void synchronize() const override {}
  double seconds_since(const Event& earlier) const override {
    const KernelCost& then = dynamic_cast<const ModelledEvent&>(earlier).time;
    return std::max(time.seconds - then.seconds, time.occupied - then.occupied);
  }

  KernelCost time;
};

class ModelledStream final : public Stream {
 public:
  explicit ModelledStream(CardState& state) : state_(state), card_(state.model) {}

  bool run_fused(const fused::Any& any) override {
    const std::optional<Kernel> kernel = gpu::choose(card_.limits(), state_.lstm, any);
    if (!kernel) return false;
    state_.record.note(*kernel);
    add(std::visit([this](const auto& work) { return card_.fused(work); }, any.work));
    return true;
  }

  void copy_bytes(const void* /*from*/, void* /*to*/, std::size_t bytes) override {
    add({card_.sweep(0).seconds + static_cast<double>(bytes) / kHostBytesPerSecond});
  }
  void record(Event& event) override {
    dynamic_cast<ModelledEvent&>(event).time = {clock_, state_.occupied};
  }
  void wait(const Event& event) override {
    clock_ = std::max(clock_, dynamic_cast<const ModelledEvent&>(event).time.seconds);
  }
  void synchronize() override {}

 private:
  void execute(const op::Any& operation) override {
    std::visit([this](const auto& known) { charge(known); }, operation);
  }

  /// A GPU gives all copies one launch, and likewise all totals and all updates.
  void execute_together(std::span<const op::Any> operations) override {
    std::optional<std::size_t> before;
    for (const op::Any& operation : operations) {
      const bool copies = std::holds_alternative<op::Copy>(operation) ||
                          std::holds_alternative<op::Zero>(operation);
      const bool bundled = copies || std::holds_alternative<op::Total>(operation) ||
                           std::holds_alternative<op::Update>(operation);
      const std::size_t kind = copies ? 0 : operation.index();
      execute(operation);
      if (bundled && kind == before && card_.is_gpu()) clock_ -= card_.sweep(0).seconds;
      before = kind;
    }
  }

  void add(const KernelCost& cost) {
    clock_ += cost.seconds;
    state_.occupied += cost.occupied;
  }
  void sweep(std::initializer_list<Tensor> tensors, double flops = 0) {
    add(card_.sweep(bytes_in(tensors), flops));
  }

  // There is no overload for "any other", so an operation that has no cost does not compile.

  void charge(const op::Delay& o) { add({o.seconds}); }
  void charge(const op::PrepareUpdate& o) { sweep({o.squares}); }
  void charge(const op::ScoreWeights& o) { sweep({o.direction, o.weights}); }
  void charge(const op::ScoreWeightsBackward& o) { sweep({o.direction, o.d_weights}); }
  void charge(const op::Draw& o) { sweep({o.to}, kFunctionFlops * o.to.size()); }
  void charge(const op::TopWords& o) { sweep({o.logits}, kFunctionFlops * o.logits.size()); }
  void charge(const op::MixWords& o) {
    sweep({o.logits, o.mixture}, kFunctionFlops * o.logits.size());
  }
  void charge(const op::AdvanceBeams& o) { sweep({o.candidate_log_probs, o.coverage}); }
  void charge(const op::SteerWords& o) { charge(o.top); }
  void charge(const op::ShareBeams& o) { sweep({o.candidate_log_probs, o.banks}); }
  void charge(const op::Zero& o) { sweep({o.to}); }
  void charge(const op::Copy& o) { sweep({o.rows ? o.to : o.from, o.addend, o.to}); }
  void charge(const op::SumRows& o) { sweep({o.from}); }
  void charge(const op::SumGroups& o) { sweep({o.from, o.to}); }
  void charge(const op::Total& o) { sweep({o.from}); }
  void charge(const op::CrossEntropy& o) {
    sweep({o.logits, o.logits}, kFunctionFlops * o.logits.size());
  }
  void charge(const op::ShardSums& o) {
    sweep({o.shard.logits}, kFunctionFlops * o.shard.logits.size());
  }
  void charge(const op::JoinShards& o) { sweep({o.parts}); }
  void charge(const op::ShardGradient& o) {
    sweep({o.shard.logits, o.shard.logits}, kFunctionFlops * o.shard.logits.size());
  }
  void charge(const op::PairGradient& o) { charge(o.plain); }
  void charge(const op::MeanOfHeads& o) { sweep({o.alignments, o.mean}); }
  void charge(const op::CellMath& o) { charge_cell(o.cell); }
  void charge(const op::Gemm& o) {
    state_.record.note(gpu::choose(card_.limits(), o));
    add(card_.gemm(o.c.rows, o.c.cols, o.transpose_a ? o.a.rows : o.a.cols, o.a.type,
                   bytes_in({o.a, o.b, o.c, o.accumulate ? o.c : Tensor{}})));
  }

  void charge(const op::LstmForward& o) { charge_layer(o); }
  void charge(const op::LstmBackward& o) { charge_layer(o); }
  /// cuDNN also goes a position at a time, so it is costed as the steps are.
  template <typename Op>
  void charge_layer(const Op& o) {
    state_.record.note(gpu::choose(card_.limits(), state_.lstm, o));
    stepwise::run(*this, o);
  }
  void charge(const op::LstmWeightGradient& o) {
    const Kernel kernel = state_.record.note(gpu::choose(card_.limits(), state_.lstm, o));
    if (kernel != Kernel::kNarrowWeightGradient) return stepwise::run(*this, o);
    const op::LstmSequence& layer = o.layer;
    add(card_.gemm(o.d_weights.rows, o.d_weights.cols, layer.input.rows, layer.input.type,
                   bytes_in({stepwise::gates_of(layer), layer.input, layer.hidden, o.d_weights})));
  }
  void charge(const op::LstmStep& o) {
    charge(op::Gemm{.a = o.input, .b = o.weights, .c = o.cell.gates, .transpose_b = true});
    charge_cell(o.cell);
  }
  void charge(const op::LstmStepBackward& o) {
    if (o.above) charge(op::Gemm{o.above, o.weights, o.product});
    charge_cell(o.cell);
  }
  void charge_cell(const op::Cell& cell) {
    sweep({cell.gates, cell.gates, cell.before, cell.after, cell.after},
          kFunctionFlops * cell.gates.size());
  }

  void charge(const op::Attend& o) {
    state_.record.note(gpu::choose(card_.limits(), o));
    charge_memory(o.memory, o.query.rows, 1);
  }
  void charge(const op::AttendBackward& o) { charge_memory(o.memory, o.query.rows, 1); }
  void charge(const op::MemoryBackward& o) { charge_memory(o.memory, o.queries.rows, 2); }
  void charge_memory(const op::Memory& memory, std::int64_t queries, int visits) {
    const double each =
        (memory.additive ? kFunctionFlops : 2) * memory.keys.cols + 2.0 * memory.values.cols;
    add(card_.sweep(visits * bytes_in({memory.keys, memory.values}),
                    each * queries * memory.length()));
  }

  void charge(const op::Update& o) {
    const bool touched_only = o.rows && !o.moves_every_row();
    const double share = touched_only ? 1.0 * o.gradient.rows / o.master.rows : 1;
    const double state = 2 * bytes_in({o.master, o.first_moment, o.second_moment, o.average});
    add(card_.sweep(bytes_in({o.gradient}) + share * (state + bytes_in({o.weights}))));
  }

  CardState& state_;
  const CardModel& card_;
  double clock_ = 0;
};

DeviceInfo info_of(const Card& card, const GpuOptions& options) {
  const bool is_gpu = card.compute_capability > 0;
  return {.kind = is_gpu ? DeviceKind::kCuda : DeviceKind::kCpu,
          .name = card.name,
          .cores = card.multiprocessors,
          .memory_bytes = static_cast<std::size_t>(card.memory_gib * 0x1p30),
          .compute_capability = card.compute_capability,
          .asynchronous = is_gpu,
          .working_types = is_gpu ? gpu::working_types(card.compute_capability, options)
                                  : std::vector{DType::kF32},
          .separate_gates = true};
}

class ModelledDevice final : public Device {
 public:
  ModelledDevice(const Card& card, const GpuOptions& options)
      : state_{CardModel(card, options), options.lstm}, info_(info_of(card, options)) {}

  const DeviceInfo& info() const override { return info_; }
  void bind() override {}
  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<ModelledStream>(state_);
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override {
    return std::make_unique<ModelledEvent>();
  }
  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return stepwise::reserve_bytes(shape);
  }
  gpu::KernelRecord* kernel_record() override { return &state_.record; }

 private:
  std::byte* acquire(std::size_t bytes) override {
    return static_cast<std::byte*>(Arena::measuring().take_bytes(bytes));
  }
  void release(std::byte* /*memory*/) override {}

  CardState state_;
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> make_modelled_device(const Card& card, const GpuOptions& options) {
  return std::make_unique<ModelledDevice>(card, options);
}

}  // namespace baton::parallel
