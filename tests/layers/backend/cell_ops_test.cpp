#include <fmt/format.h>

#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

/// The tensors of one case.
struct Arguments {
  Shape work(int width = 1) const { return c.work(batch, width * units); }
  Shape fp32(int width = 1) const { return c.fp32(batch, width * units); }
  Tensor vector(const char* name, int width) const {
    return c.given(name, c.work(1, width * units));
  }

  /// Gates lie between 0 and 1, which suits sums and activations alike. The fourth sentence has
  /// read only zeros.
  op::Cell cell(bool forward) const {
    const auto gate = [](std::int64_t row, auto, double noise) {
      return row == 3 ? 0 : (1 + noise) / 2;
    };
    op::Cell made{.gates = c.given("gates", work(4), gate),
                  .before = c.given("before", fp32(), 2),
                  .position = 2};
    made.after = forward && !c.option("in_place") ? c.output("after", fp32()) : made.before;
    if (c.option("lengths")) made.lengths = c.given("lengths", ragged_lengths(batch, 4));
    return made;
  }

  op::LayerNorms norms() const {
    Shape scratch = fp32(2 * op::kNorms);
    scratch.scratch_cols = scratch.cols;
    return {vector("gain", op::kNorms), vector("shift", op::kNorms),
            c.option("forget_bias") ? 0.75F : 0, c.output("scratch", scratch)};
  }

  OpCase& c;
  std::int64_t batch;
  std::int64_t units;
};

class CellOps : public OpTest {
 protected:
  void at_each_size(const std::function<op::CellMath(const Arguments&)>& make) {
    for (const auto& size : {std::pair(1, 1), {5, 37}, {37, 64}, {4, 515}}) {
      check(fmt::format("B={} H={}", size.first, size.second), 3, [&](OpCase& c) {
        c.run(make({c, size.first, size.second}));
      });
    }
  }
};
BATON_TEST_ON(CellOps, backends());

TEST_P(CellOps, GruForward) {
  at_each_size([](const Arguments& a) {
    return op::CellMath{a.cell(false),
                        op::GruGates{a.vector("bias", 2), a.c.given("previous", a.work())}};
  });
  at_each_size([](const Arguments& a) {
    return op::CellMath{a.cell(true),
                        op::GruState{a.vector("bias", 1), a.c.output("hidden", a.work())}};
  });
}

TEST_P(CellOps, GruBackward) {
  at_each_size([](const Arguments& a) {
    return op::CellMath{a.cell(false), op::GruStateBackward{a.c.given("d_hidden", a.work()),
                                                            a.c.given("d_cell", a.fp32())}};
  });
  at_each_size([](const Arguments& a) {
    return op::CellMath{a.cell(false), op::GruGatesBackward{a.c.given("previous", a.work()),
                                                            a.c.given("d_previous", a.work())}};
  });
}

TEST_P(CellOps, LayerNormLstmForward) {
  at_each_size([](const Arguments& a) {
    return op::CellMath{a.cell(true), op::LayerNormLstm{a.norms(), a.c.output("hidden", a.work())}};
  });
}

TEST_P(CellOps, LayerNormLstmBackward) {
  at_each_size([](const Arguments& a) {
    return op::CellMath{a.cell(false),
                        op::LayerNormLstmBackward{a.norms(), a.c.given("d_hidden", a.work()),
                                                  a.c.given("d_cell", a.fp32()),
                                                  a.c.given("d_vectors", a.fp32(2 * op::kNorms))}};
  });
}

}  // namespace
}  // namespace baton::testing
