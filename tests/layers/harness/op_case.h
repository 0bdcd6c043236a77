#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/layers/harness/scattered_arena.h"

namespace baton::testing {

/// A tensor that a case asks for.
struct Shape {
  DType type = DType::kF32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  bool contiguous = false;
  std::int64_t scratch_cols = 0;  ///< This many leading columns may end up with anything.

  Shape dense() const { return {type, rows, cols, true}; }
};

/// Gives an element from its place and a random number between -1 and 1.
using Fill = std::function<double(std::int64_t row, std::int64_t col, double noise)>;

/// A random number between -1 and 1 that depends on the arguments alone.
double noise_at(std::uint64_t key, std::int64_t row, std::int64_t col);
/// A random integer below `count`, from noise between -1 and 1.
std::int32_t below(std::int64_t count, double noise);
/// Unequal lengths that begin with `longest`, 1 and 0, as far as the batch has room. They end with
/// `longest` if it has more, so that the last row of a tensor is in use.
std::vector<std::int32_t> ragged_lengths(std::int64_t batch, std::int64_t longest);

enum class Layout : std::uint8_t {
  kDense,
  kPadded,     ///< Slices whose rows start on multiples of 16 bytes.
  kMixed,      ///< Likewise, but some tensors start and stride at odd places.
  kScattered,  ///< Dense, with no guards, for memory checkers (see ScatteredArena).
};

/// What all runs of one case share.
struct Scenario {
  std::string name;
  DType work = DType::kF32;
  int variant = 0;  ///< Variant 0 has every option on, 1 has none, and later ones draw lots.
  std::map<std::string, bool> options;
  std::map<std::string, std::vector<std::byte>> inputs;  ///< Dense, in the types under test.
};

/// One run of a case on one device. A test's body declares tensors and operations on it. It is
/// called for the reference, where every floating-point tensor is float64 with the same values,
/// and again for each run on the back end. All other memory is filled with NaN.
class OpCase {
 public:
  OpCase(Scenario& scenario, Station& station, Layout layout);

  Shape work(std::int64_t rows, std::int64_t cols) const { return {scenario_.work, rows, cols}; }
  static Shape fp32(std::int64_t rows, std::int64_t cols) { return {DType::kF32, rows, cols}; }
  static Shape ints(std::int64_t rows, std::int64_t cols) { return {DType::kI32, rows, cols}; }

  bool option(const std::string& name);

  Tensor given(const std::string& name, const Shape& shape, const Fill& fill);
  /// Uniform between -scale and scale.
  Tensor given(const std::string& name, const Shape& shape, double scale = 1);
  Tensor given(const std::string& name, const std::vector<std::int32_t>& values);
  Tensor output(const std::string& name, const Shape& shape);
  /// These two are absent unless the option of that name is on.
  Tensor maybe_given(const std::string& name, const Shape& shape);
  Tensor maybe_output(const std::string& name, const Shape& shape);

  /// A structure on the device, which operations must leave as it is.
  template <typename T>
  const T* object(const std::string& name, const T& value) {
    std::vector<std::int32_t> words(sizeof(T) / sizeof(std::int32_t));
    std::memcpy(words.data(), &value, sizeof(T));
    return static_cast<const T*>(place_object(name, words));
  }

  /// Off unless the option "dropout" is on.
  Dropout dropout(std::int64_t batch);
  void* lstm_reserve(LstmShape shape);

  /// Queues an operation.
  void run(const op::Any& operation) { operations_.push_back(operation); }
  /// Makes the queue one `Stream::run_together`. Tensors and options declared after each call are
  /// new ones, even under an earlier name.
  void start_part() { part_ += '+'; }

  /// Runs the queue and fetches the results. A graph is captured before the inputs are in place.
  void finish(bool as_graph = false);
  /// One line for each tensor that differs from the reference's, or was written out of bounds.
  std::string faults(const OpCase& reference) const;
  /// One line for each tensor whose bits differ from those of a run with the same layout.
  std::string changes(const OpCase& earlier) const;
  /// Whether a matrix product is among the operations.
  bool multiplies() const;

 private:
  struct Slot {
    std::string name;
    Shape shape;
    DType stored = DType::kF32;
    std::int64_t stride = 0;
    std::size_t begin = 0;  // Bytes. The tensor starts at `first`, with guards on both sides.
    std::size_t first = 0;
    std::size_t end = 0;
    std::byte* place = nullptr;  // Where `begin` is on the device.
  };

  std::uint64_t key_of(const std::string& name) const;
  const Slot& add_slot(const std::string& name, const Shape& shape, Layout layout);
  Tensor fill_slot(const Slot& slot, const Fill& fill);
  void* place_object(const std::string& name, const std::vector<std::int32_t>& words);
  static Tensor view(const Slot& slot, const std::byte* begin);
  static Tensor view(const Slot& slot, const std::vector<std::byte>& copy);
  double tolerance_for(const Slot& slot) const;
  bool guards_intact(const Slot& slot) const;
  bool same_bits(const Slot& slot, const std::vector<std::byte>& other) const;

  Scenario& scenario_;
  Station& station_;
  Layout layout_;
  Arena arena_;
  std::vector<Buffer> scattered_;
  std::vector<std::byte> before_;  // The host's copies of all slots.
  std::vector<std::byte> after_;
  std::vector<Slot> slots_;
  std::vector<op::Any> operations_;
  Buffer reserve_;
  std::string part_;  // Is added to names.
};

/// Compares operations with the reference.
class OpTest : public BackendTest {
 protected:
  /// Runs variants of a case in each layout, and fails the test, without ending it, if a result is
  /// wrong. One run is repeated and must give the same bits: as a graph on a GPU, and on the CPU
  /// with more threads unless oneDNN takes part.
  void check(const std::string& name, int variants, const std::function<void(OpCase&)>& body);

 private:
  std::string faults_of(Scenario& scenario, const std::function<void(OpCase&)>& body);
};

}  // namespace baton::testing
