#include "tests/layers/harness/op_case.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tests/layers/reference/matrix.h"

namespace baton::testing {
namespace {

/// Inputs are of size 1 or so, and so are the terms behind any result.
constexpr double kSmallestNorm = 0.25;

template <typename... Kinds>
bool any_is(const std::vector<op::Any>& operations) {
  return std::any_of(operations.begin(), operations.end(), [](const op::Any& operation) {
    return (std::holds_alternative<Kinds>(operation) || ...);
  });
}

const char* name_of(Layout layout) {
  return std::array{"dense", "padded", "mixed", "scattered"}.at(static_cast<int>(layout));
}

}  // namespace

double noise_at(std::uint64_t key, std::int64_t row, std::int64_t col) {
  return 2.0 * random::uniform(random::derive(key, row), col) - 1;
}

std::int32_t below(std::int64_t count, double noise) {
  return static_cast<std::int32_t>((noise + 1) / 2 * static_cast<double>(count));
}

std::vector<std::int32_t> ragged_lengths(std::int64_t batch, std::int64_t longest) {
  std::vector<std::int32_t> lengths{static_cast<std::int32_t>(longest), 1, 0};
  for (std::int64_t b = 3; b < batch; ++b) lengths.push_back(1 + below(longest, noise_at(7, 0, b)));
  lengths.resize(batch);
  if (batch > 3) lengths.back() = lengths.front();
  return lengths;
}

OpCase::OpCase(Scenario& scenario, Station& station, Layout layout)
    : scenario_(scenario),
      station_(station),
      layout_(layout),
      arena_(station.memory.get(), Station::kMemoryBytes) {}

std::uint64_t OpCase::key_of(const std::string& name) const {
  std::uint64_t key = scenario_.variant;
  for (const char letter : scenario_.name + name + part_) key = random::derive(key, letter);
  return key;
}

bool OpCase::option(const std::string& name) {
  const bool on = scenario_.variant < 2 ? scenario_.variant == 0 : key_of("?" + name) % 2 == 0;
  return scenario_.options[name + part_] = on;
}

const OpCase::Slot& OpCase::add_slot(const std::string& name, const Shape& shape, Layout layout) {
  const bool float64 = &station_ == &reference_station() && shape.type != DType::kI32;
  const bool odd = layout == Layout::kMixed && key_of("@" + name) % 4 == 0;
  Slot slot{name + part_, shape, float64 ? DType::kF64 : shape.type, shape.cols, before_.size()};
  if ((layout == Layout::kPadded || layout == Layout::kMixed) && !shape.contiguous) {
    slot.stride = odd ? shape.cols + 3 : round_up<std::int64_t>(shape.cols, 8) + 8;
  }
  const std::size_t element = size_of(slot.stored);
  const bool scattered = layout_ == Layout::kScattered;
  const std::size_t guard = scattered ? 0 : kAlignment;
  const std::size_t bytes = 2 * guard + shape.rows * slot.stride * element;
  slot.first = slot.begin + guard + (odd ? element : 0);
  slot.end = slot.begin + (scattered ? bytes : round_up(bytes, kAlignment));
  slot.place = scattered ? scattered_.emplace_back(station_.device->allocate(bytes)).get()
                         : static_cast<std::byte*>(arena_.take_bytes(bytes));
  before_.resize(round_up(slot.end, kAlignment), kPoison);
  return slots_.emplace_back(slot);
}

Tensor OpCase::view(const Slot& slot, const std::byte* begin) {
  return {const_cast<std::byte*>(begin) + (slot.first - slot.begin), slot.stored, slot.shape.rows,
          slot.shape.cols, slot.stride};
}

Tensor OpCase::view(const Slot& slot, const std::vector<std::byte>& copy) {
  return view(slot, copy.data() + slot.begin);
}

Tensor OpCase::fill_slot(const Slot& slot, const Fill& fill) {
  const Shape& shape = slot.shape;
  const std::size_t row_bytes = shape.cols * size_of(shape.type);
  const bool fresh = !scenario_.inputs.contains(slot.name);
  std::vector<std::byte>& bytes = scenario_.inputs[slot.name];
  bytes.resize(shape.rows * row_bytes);
  const Tensor values = Tensor::dense(bytes.data(), shape.type, shape.rows, shape.cols);
  const Tensor to = view(slot, before_);
  const std::uint64_t key = key_of(slot.name);
  for (std::int64_t r = 0; r < shape.rows; ++r) {
    for (std::int64_t c = 0; fresh && c < shape.cols; ++c) {
      reference::set(values, r, c, fill(r, c, noise_at(key, r, c)));
    }
    if (to.type == values.type) {
      std::copy_n(bytes.data() + r * row_bytes, row_bytes, to.slice_rows(r, 1).as<std::byte>());
      continue;
    }
    for (std::int64_t c = 0; c < shape.cols; ++c) {
      reference::set(to, r, c, reference::get(values, r, c));
    }
  }
  return view(slot, slot.place);
}

Tensor OpCase::given(const std::string& name, const Shape& shape, const Fill& fill) {
  return fill_slot(add_slot(name, shape, layout_), fill);
}

Tensor OpCase::given(const std::string& name, const Shape& shape, double scale) {
  return given(name, shape, [=](auto, auto, double noise) { return scale * noise; });
}

Tensor OpCase::given(const std::string& name, const std::vector<std::int32_t>& values) {
  return given(name, ints(1, std::ssize(values)),
               [&](auto, std::int64_t col, auto) { return values[col]; });
}

Tensor OpCase::output(const std::string& name, const Shape& shape) {
  const Slot& slot = add_slot(name, shape, layout_);
  return view(slot, slot.place);
}

Tensor OpCase::maybe_given(const std::string& name, const Shape& shape) {
  return option(name) ? given(name, shape) : Tensor{};
}

Tensor OpCase::maybe_output(const std::string& name, const Shape& shape) {
  return option(name) ? output(name, shape) : Tensor{};
}

void* OpCase::place_object(const std::string& name, const std::vector<std::int32_t>& words) {
  return fill_slot(add_slot(name, ints(1, std::ssize(words)), Layout::kDense),
                   [&](auto, std::int64_t col, auto) { return words[col]; })
      .data;
}

Dropout OpCase::dropout(std::int64_t batch) {
  if (!option("dropout")) return {};
  const auto place = [](auto, auto, double noise) { return below(1000, noise); };
  return {.rate = 0.3F,
          .step = object("step", StepInputs{.dropout_key = key_of("dropout")}),
          .sentences = given("sentences", ints(1, batch), place).as<std::int32_t>(),
          .batch = static_cast<std::int32_t>(batch),
          .site = 4,
          .first_position = 3,
          .first_unit = 37};
}

void* OpCase::lstm_reserve(LstmShape shape) {
  constexpr std::int64_t kCols = kAlignment / sizeof(std::int32_t);
  const auto rows =
      static_cast<std::int64_t>(station_.device->lstm_reserve_bytes(shape) / kAlignment + 1);
  reserve_ = station_.device->allocate(rows * kAlignment);
  run(op::Copy{output("poison", ints(1, kCols)).repeat_row(rows),
               Tensor::dense(reserve_.get(), DType::kI32, rows, kCols)});
  return reserve_.get();
}

void OpCase::finish(bool as_graph) {
  Stream& stream = *station_.stream;
  const auto run_all = [&] {
    if (!part_.empty()) return stream.run_together(operations_);
    for (const op::Any& operation : operations_) stream.run(operation);
  };
  after_.resize(before_.size());
  std::unique_ptr<Graph> graph;
  if (as_graph) {
    stream.run(
        op::Zero{Tensor::dense(station_.memory.get(), DType::kI32, 1, std::ssize(before_) / 4)});
    stream.synchronize();
    graph = stream.capture(run_all);
  }
  // Each copy waits its turn on a card that several tests share, so neighbours go together.
  std::vector<Slot> runs;
  for (const Slot& slot : slots_) {
    const Slot* const last = runs.empty() || layout_ == Layout::kScattered ? nullptr : &runs.back();
    if (last != nullptr && slot.place == last->place + (slot.begin - last->begin)) {
      runs.back().end = slot.end;
    } else {
      runs.push_back(slot);
    }
  }
  for (const Slot& slot : runs) {
    stream.copy_bytes(before_.data() + slot.begin, slot.place, slot.end - slot.begin);
  }
  if (graph) {
    stream.launch(*graph);
  } else {
    run_all();
  }
  for (const Slot& slot : runs) {
    stream.copy_bytes(slot.place, after_.data() + slot.begin, slot.end - slot.begin);
  }
  stream.synchronize();
}

bool OpCase::multiplies() const {
  return any_is<op::Gemm, op::LstmStep, op::LstmStepBackward, op::LstmForward>(operations_);
}

double OpCase::tolerance_for(const Slot& slot) const {
  // These may round what they pass between their stages to the working type.
  const bool staged = any_is<op::LstmStep, op::LstmStepBackward, op::LstmForward, op::Attend,
                             op::AttendBackward, op::MemoryBackward, op::CellMath>(operations_);
  return tolerance_of(staged && slot.stored != DType::kI32 ? scenario_.work : slot.stored);
}

bool OpCase::guards_intact(const Slot& slot) const {
  const auto intact = [&](std::size_t from, std::size_t to) {
    return std::all_of(after_.data() + from, after_.data() + to,
                       [](std::byte value) { return value == kPoison; });
  };
  std::size_t guard = slot.begin;
  for (std::int64_t r = 0; r < slot.shape.rows; ++r) {
    const std::size_t row = slot.first + r * slot.stride * size_of(slot.stored);
    if (!intact(guard, row)) return false;
    guard = row + slot.shape.cols * size_of(slot.stored);
  }
  return intact(guard, slot.end);
}

bool OpCase::same_bits(const Slot& slot, const std::vector<std::byte>& other) const {
  return std::memcmp(after_.data() + slot.begin, other.data() + slot.begin,
                     slot.end - slot.begin) == 0;
}

std::string OpCase::faults(const OpCase& reference) const {
  std::string text;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    const Slot& twin = reference.slots_.at(i);
    if (same_bits(slot, before_) && reference.same_bits(twin, reference.before_)) continue;
    const auto checked = [&](const Tensor& tensor) {
      return tensor.slice_cols(slot.shape.scratch_cols, tensor.cols - slot.shape.scratch_cols);
    };
    const Tensor actual = view(slot, after_);
    std::string fault = difference(checked(view(twin, reference.after_)), checked(actual),
                                   tolerance_for(slot), kSmallestNorm);
    if (!guards_intact(slot)) fault += " (memory beside it was written)";
    if (fault.empty()) continue;
    text += fmt::format("\n  {} layout: {} {}, stride {}: {}", name_of(layout_), slot.name,
                        actual.describe(), slot.stride, fault);
  }
  return text;
}

std::string OpCase::changes(const OpCase& earlier) const {
  std::string text;
  for (const Slot& slot : slots_) {
    if (same_bits(slot, earlier.after_)) continue;
    text +=
        fmt::format("\n  repeated run: {} changed. {}", slot.name,
                    difference(view(slot, earlier.after_), view(slot, after_), 0, kSmallestNorm));
  }
  return text;
}

std::string OpTest::faults_of(Scenario& scenario, const std::function<void(OpCase&)>& body) {
  std::string text;
  std::string stage;
  const auto play = [&](Station& where, Layout layout, bool as_graph = false) {
    stage = fmt::format("{} layout on {}{}", name_of(layout), where.device->info().name,
                        as_graph ? ", as a graph" : "");
    OpCase run(scenario, where, layout);
    body(run);
    run.finish(as_graph);
    return run;
  };
  try {
    const OpCase expected = play(reference_station(), Layout::kDense);
    const OpCase first = play(station(), Layout::kDense);
    text += first.faults(expected);
    const bool gpu = device().info().asynchronous;
    Station& again = gpu || first.multiplies() ? station() : cpu_station(3);
    text += play(again, Layout::kDense, gpu).changes(first);
    // A fault of the dense run would only be printed again.
    for (const Layout layout : {Layout::kPadded, Layout::kMixed, Layout::kScattered}) {
      if (text.empty()) text += play(station(), layout).faults(expected);
    }
  } catch (const std::exception& error) {
    text += fmt::format("\n  {}: threw \"{}\"", stage, error.what());
  }
  return text;
}

void OpTest::check(const std::string& name, int variants,
                   const std::function<void(OpCase&)>& body) {
  for (int variant = 0; variant < variants; ++variant) {
    Scenario scenario{name, work(), variant};
    const std::string text = faults_of(scenario, body);
    if (text.empty()) continue;
    std::string options;
    for (const auto& [option, on] : scenario.options) options += on ? " " + option : "";
    ADD_FAILURE() << GetParam().name << " " << name << ", options on:" << options << text;
  }
}

}  // namespace baton::testing
