// The model of a card. An operation takes a fixed time to start and end, and then as long as its
// arithmetic or its memory traffic takes, whichever is longer. docs/planner.md gives the reasons
// for the constants. They describe cards in general, and none is taken from Baton's own timings.

#include <algorithm>
#include <cmath>

#include "layers/backend/arena.h"
#include "layers/backend/stepwise_lstm.h"
#include "parallel/planner/hardware/card.h"

namespace baton::parallel {
namespace {

constexpr double kKernelSeconds = 2e-6;
constexpr double kGemmSeconds = 3e-6;
constexpr double kCpuCallSeconds = 0.5e-6;
constexpr double kArithmeticShare = 0.75;
constexpr double kBandwidthShare = 0.8;
constexpr double kCacheSpeedUp = 2;
constexpr double kHostBytesPerSecond = 12e9;
/// An exponential, a sigmoid or a tanh, in multiplications and additions.
constexpr double kFunctionFlops = 20;

struct Cost {
  double seconds = 0;
  double occupied = 0;  ///< The same time, weighted by the share of the card that is in use.
};

double bytes_in(std::initializer_list<Tensor> tensors) {
  double bytes = 0;
  for (const Tensor& tensor : tensors) bytes += static_cast<double>(tensor.bytes());
  return bytes;
}

class CardModel {
 public:
  explicit CardModel(Card card) : card_(std::move(card)) {}

  /// Work on each element, with plain fp32 arithmetic.
  Cost sweep(double bytes, double flops = 0) const {
    const double busy = std::max(memory_seconds(bytes), flops / rate(DType::kF32));
    return {fixed(kKernelSeconds) + busy, busy};
  }

  /// The result is cut into square tiles, and perhaps the sum into parts. Each multiprocessor takes
  /// one such piece at a time, and reads its inputs through the cache. The best cut counts.
  Cost product(double rows, double cols, double depth, DType type, double bytes) const {
    const double processors = card_.multiprocessors;
    Cost best{HUGE_VAL};
    for (const double tile : {16, 32, 64, 128, 256}) {
      for (const double parts : {1, 2, 4, 8}) {
        const double pieces = std::ceil(rows / tile) * std::ceil(cols / tile) * parts;
        const double traffic = 2 * tile * depth / parts * static_cast<double>(size_of(type)) +
                               (parts > 1 ? 2 * tile * tile * sizeof(float) : 0);
        const double each = processors * std::max(2 * tile * tile * depth / parts / rate(type),
                                                  traffic / (kCacheSpeedUp * peak_bandwidth()));
        const double seconds = std::ceil(pieces / processors) * each;
        if (seconds < best.seconds) best = {seconds, pieces / processors * each};
      }
    }
    const double memory = memory_seconds(bytes);
    return {fixed(kGemmSeconds) + std::max(best.seconds, memory),
            std::max(best.occupied, memory)};
  }

 private:
  double fixed(double on_gpu) const {
    return card_.compute_capability > 0 ? on_gpu : kCpuCallSeconds;
  }
  double rate(DType type) const {
    return kArithmeticShare * 1e12 * (size_of(type) == 2 ? card_.half_tflops : card_.fp32_tflops);
  }
  double peak_bandwidth() const { return card_.memory_gb_per_s * 1e9; }

  /// What fills less than half the cache is still there from the operation or the position before.
  double memory_seconds(double bytes) const {
    const bool cached = bytes < card_.cache_mib * 0x1p20 / 2;
    return bytes / (peak_bandwidth() * (cached ? kCacheSpeedUp : kBandwidthShare));
  }

  Card card_;
};

/// A stream's clock, and how much of the card all streams had used up when it was read. Streams run
/// side by side for free, until together they would need more than the whole card.
struct ModelledEvent final : Event {
  bool reached() const override { return true; }
  void synchronize() const override {}
  double seconds_since(const Event& earlier) const override {
    const Cost& then = dynamic_cast<const ModelledEvent&>(earlier).time;
    return std::max(time.seconds - then.seconds, time.occupied - then.occupied);
  }

  Cost time;
};

class ModelledStream final : public Stream {
 public:
  ModelledStream(const CardModel& card, double& occupied) : card_(card), occupied_(occupied) {}

  void copy_bytes(const void* /*from*/, void* /*to*/, std::size_t bytes) override {
    add({card_.sweep(0).seconds + static_cast<double>(bytes) / kHostBytesPerSecond});
  }
  void record(Event& event) override {
    dynamic_cast<ModelledEvent&>(event).time = {clock_, occupied_};
  }
  void wait(const Event& event) override {
    clock_ = std::max(clock_, dynamic_cast<const ModelledEvent&>(event).time.seconds);
  }
  void synchronize() override {}

 private:
  void execute(const op::Any& operation) override {
    std::visit([this](const auto& known) { charge(known); }, operation);
  }

  void add(const Cost& cost) {
    clock_ += cost.seconds;
    occupied_ += cost.occupied;
  }
  void sweep(std::initializer_list<Tensor> tensors, double flops = 0) {
    add(card_.sweep(bytes_in(tensors), flops));
  }

  /// The rest work on a few numbers, or are no part of an update.
  template <typename Other>
  void charge(const Other& /*operation*/) {
    sweep({});
  }
  void charge(const op::Zero& o) { sweep({o.to}); }
  void charge(const op::Copy& o) { sweep({o.rows ? o.to : o.from, o.addend, o.to}); }
  void charge(const op::SumRows& o) { sweep({o.from}); }
  void charge(const op::SumGroups& o) { sweep({o.from, o.to}); }
  void charge(const op::Total& o) { sweep({o.from}); }
  void charge(const op::CrossEntropy& o) {
    sweep({o.logits, o.logits}, kFunctionFlops * o.logits.size());
  }
  void charge(const op::Gemm& o) {
    add(card_.product(o.c.rows, o.c.cols, o.transpose_a ? o.a.rows : o.a.cols, o.a.type,
                      bytes_in({o.a, o.b, o.c, o.accumulate ? o.c : Tensor{}})));
  }

  void charge(const op::LstmForward& o) { stepwise::run(*this, o); }
  void charge(const op::LstmBackward& o) { stepwise::run(*this, o); }
  void charge(const op::LstmWeightGradient& o) { stepwise::run(*this, o); }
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

  void charge(const op::Attend& o) { charge_memory(o.memory, o.query.rows, 1); }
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

  const CardModel& card_;
  double& occupied_;
  double clock_ = 0;
};

DeviceInfo info_of(const Card& card) {
  const bool gpu = card.compute_capability > 0;
  DeviceInfo info{.kind = gpu ? DeviceKind::kCuda : DeviceKind::kCpu,
                  .name = card.name,
                  .cores = card.multiprocessors,
                  .memory_bytes = static_cast<std::size_t>(card.memory_gib * 0x1p30),
                  .compute_capability = card.compute_capability,
                  .asynchronous = gpu,
                  .working_types = {DType::kF32}};
  // As for a real card: tensor cores came with Volta, and bf16 with Ampere.
  std::vector<DType>& types = info.working_types;
  if (gpu) types.insert(card.compute_capability >= 70 ? types.begin() : types.end(), DType::kF16);
  if (card.compute_capability >= 80) types.insert(types.begin(), DType::kBF16);
  return info;
}

class ModelledDevice final : public Device {
 public:
  explicit ModelledDevice(const Card& card) : card_(card), info_(info_of(card)) {}

  const DeviceInfo& info() const override { return info_; }
  void bind() override {}
  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<ModelledStream>(card_, occupied_);
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override {
    return std::make_unique<ModelledEvent>();
  }
  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return stepwise::reserve_bytes(shape);
  }

 private:
  std::byte* acquire(std::size_t bytes) override {
    return static_cast<std::byte*>(Arena::measuring().take_bytes(bytes));
  }
  void release(std::byte* /*memory*/) override {}

  CardModel card_;
  DeviceInfo info_;
  double occupied_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_modelled_device(const Card& card) {
  return std::make_unique<ModelledDevice>(card);
}

}  // namespace baton::parallel
