#include "tests/parallel/mock_gpu.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <limits>
#include <mutex>

#include "layers/backend/fused.h"

namespace baton::parallel::fixtures {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<void()>;

/// Waiting for one stream can run the work of any other, on any device.
std::recursive_mutex all_queues;

/// Where this thread's work goes while it captures.
thread_local std::vector<Work>* captured = nullptr;

void refuse_in_capture() {
  if (captured != nullptr) throw std::logic_error("the host waited during a capture");
}

struct Queue {
  std::deque<Work> waiting;
  std::size_t done = 0;
};

/// A place in a queue.
struct Point {
  std::shared_ptr<Queue> queue;
  std::size_t position = 0;

  bool passed() const {
    const std::lock_guard lock(all_queues);
    return !queue || queue->done >= position;
  }

  void reach() const {
    const std::lock_guard lock(all_queues);
    while (!passed()) {
      queue->waiting.front()();
      queue->waiting.pop_front();
      ++queue->done;
    }
  }
};

struct MockEvent final : Event {
  bool reached() const override { return point.passed(); }
  void synchronize() const override {
    refuse_in_capture();
    point.reach();
  }
  double seconds_since(const Event& earlier) const override {
    const auto& other = dynamic_cast<const MockEvent&>(earlier);
    if (!time || !other.time || !reached() || !other.reached()) {
      throw std::logic_error("an event that is not timed, or not reached, has no time");
    }
    return std::chrono::duration<double>(*time - *other.time).count();
  }

  Point point;
  std::shared_ptr<Clock::time_point> time;  // Null unless it is timed.
};

struct MockGraph final : Graph {
  explicit MockGraph(MockGpu& owner) : device(owner) { ++device.live_graphs; }
  ~MockGraph() override { --device.live_graphs; }

  MockGpu& device;
  std::vector<Work> work;
};

/// The forward pass of fused.h's loop, for LSTMs under multiplicative attention.
void run_loop(Stream& stream, const fused::Loop& loop) {
  const std::int64_t batch = loop.memory.batch();
  const std::int64_t units = loop.contexts.cols;
  const auto at = [&](const Tensor& sequence, std::int64_t t) {
    return sequence.at_time(t, batch);
  };
  for (const fused::Layer& layer : loop.layers) {
    stream.run(op::Copy{layer.first_cell, at(layer.cells, 0)});
  }
  for (std::int64_t t = 0; t < loop.contexts.rows / batch; ++t) {
    for (std::size_t l = 0; l < loop.layers.size(); ++l) {
      const fused::Layer& layer = loop.layers[l];
      const Tensor weights = layer.cell.matrices[0].last_cols(2 * units);
      stream.run(op::Gemm{.a = at(layer.inputs, t),
                          .b = weights.slice_cols(0, units),
                          .c = at(layer.gates, t),
                          .transpose_b = true,
                          .accumulate = l == 0});
      op::LstmStep step{.input = at(layer.hidden, t),
                        .weights = weights.last_cols(units),
                        .bias = layer.cell.vectors[0],
                        .forget_bias = layer.cell.forget_bias,
                        .cell = {at(layer.gates, t), at(layer.cells, t), at(layer.cells, t + 1)},
                        .add_gates = true,
                        .hidden = at(layer.hidden, t + 1),
                        .output = at(layer.outputs, t)};
      if (l + 1 < loop.layers.size()) {
        step.dropped = at(loop.layers[l + 1].inputs, t);
        step.dropout = loop.layers[l + 1].dropout.from(t, 0);
      }
      stream.run(step);
    }
    const Tensor query = at(loop.layers.back().outputs, t);
    const Tensor context = at(loop.contexts, t);
    stream.run(op::Gemm{.a = query, .b = loop.state_weights, .c = context, .transpose_b = true});
    stream.run(op::Attend{.memory = loop.memory,
                          .query = query,
                          .alignment = at(loop.alignments, t),
                          .addend = context,
                          .context = context,
                          .dropped = at(loop.layers[0].inputs, t + 1),
                          .dropout = loop.layers[0].dropout.from(t + 1, 0)});
  }
}

class MockStream final : public Stream {
 public:
  explicit MockStream(MockGpu& device) : device_(device) {}

  bool run_fused(const fused::Any& any) override {
    const auto* loop = std::get_if<fused::Loop>(&any.work);
    if (loop == nullptr || !device_.fuses_loops) return false;
    ++device_.fused_loops;
    run_loop(*this, *loop);
    return true;
  }

  void copy_bytes(const void* from, void* to, std::size_t bytes) override {
    add([=] { std::memcpy(to, from, bytes); });
  }

  // A captured graph runs in the order of the calls, which satisfies the waits within it.
  void record(Event& event) override {
    auto& own = dynamic_cast<MockEvent&>(event);
    if (own.time) {
      if (captured != nullptr) throw std::logic_error("a timed event was captured");
      ++device_.timed_records;
      const bool idle = end().passed();
      add([time = own.time] { *time = Clock::now(); });
      if (idle) end().reach();
    }
    if (captured == nullptr) own.point = end();
  }
  void wait(const Event& event) override {
    if (captured != nullptr) return;
    add([point = dynamic_cast<const MockEvent&>(event).point] { point.reach(); });
  }

  void synchronize() override {
    refuse_in_capture();
    ++device_.stream_synchronizations;
    end().reach();
  }

  std::unique_ptr<Graph> capture(const std::function<void()>& work) override {
    auto graph = std::make_unique<MockGraph>(device_);
    captured = &graph->work;
    work();
    captured = nullptr;
    ++device_.captures;
    return graph;
  }

  void launch(const Graph& graph) override {
    ++device_.launches;
    for (const Work& work : dynamic_cast<const MockGraph&>(graph).work) add(work);
  }

 private:
  void execute(const op::Any& operation) override {
    const auto* copy = std::get_if<op::Copy>(&operation);
    const bool moves_batch = copy != nullptr && copy->to.type == DType::kI32;
    if (captured == nullptr && !moves_batch) ++device_.direct_operations;
    add([&device = device_, operation] { device.perform(operation); });
  }

  void add(Work work) {
    const std::lock_guard lock(all_queues);
    if (captured != nullptr) {
      captured->push_back(std::move(work));
    } else {
      queue_->waiting.push_back(std::move(work));
    }
  }

  Point end() const {
    const std::lock_guard lock(all_queues);
    return {queue_, queue_->done + queue_->waiting.size()};
  }

  MockGpu& device_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

}  // namespace

MockGpu::MockGpu(std::unique_ptr<Device> arithmetic, bool partition)
    : arithmetic_(std::move(arithmetic)),
      stream_(arithmetic_->make_stream(Priority::kHigh)),
      info_{.name = "a mock GPU",
            .asynchronous = true,
            .working_types = {DType::kF32, DType::kBF16, DType::kF16},
            .partition = partition,
            .separate_gates = arithmetic_->info().separate_gates} {}

std::unique_ptr<Stream> MockGpu::make_stream(Priority priority) {
  if (priority == Priority::kLow) ++background_streams;
  return std::make_unique<MockStream>(*this);
}

std::unique_ptr<Event> MockGpu::make_event(bool timed) {
  auto event = std::make_unique<MockEvent>();
  if (timed) event->time = std::make_shared<Clock::time_point>();
  return event;
}

void MockGpu::perform(const op::Any& operation) {
  stream_->run(operation);
  const auto* gradient = std::get_if<op::LstmWeightGradient>(&operation);
  if (gradient != nullptr && overflow.exchange(false)) {
    *gradient->d_weights.as<float>() = std::numeric_limits<float>::infinity();
  }
}

std::byte* MockGpu::acquire(std::size_t bytes) {
  ++allocations;
  void* memory = std::aligned_alloc(kAlignment, round_up(bytes + 1, kAlignment));
  if (memory != nullptr) std::memset(memory, 0xff, bytes);
  return static_cast<std::byte*>(memory);
}

}  // namespace baton::parallel::fixtures
