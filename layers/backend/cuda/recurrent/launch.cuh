#pragma once

// The recurrent kernels' entry points, and the choice of their template arguments.

#include "layers/backend/cuda/kernels/bundle.cuh"
#include "layers/backend/cuda/recurrent/backward.cuh"
#include "layers/backend/cuda/recurrent/forward.cuh"
#include "layers/backend/cuda/recurrent/resident.cuh"

namespace baton::cuda::recurrent {

// Cards before Ampere never launch these, so they are empty there.

template <typename Pass, int kUnits>
__global__ void __launch_bounds__(2 * kUnits, 1)
    resident_kernel([[maybe_unused]] const BATON_IN_PLACE Arguments arguments) {
#if __CUDA_ARCH__ >= 800
  Pass(arguments).run();
#endif
}

template <typename Pass, int kCtasEach>
__global__ void __launch_bounds__(kThreads, kCtasEach)
    persistent_kernel([[maybe_unused]] const BATON_IN_PLACE Launch launch,
                      [[maybe_unused]] const BATON_IN_PLACE Arguments arguments) {
#if __CUDA_ARCH__ >= 800
  Pass(arguments, launch).run();
#endif
}

template <typename Cell, typename T, int kUnits>
void launch_resident(const Queue& queue, const Arguments& arguments) {
  start(queue,
        arguments.problem.backward ? resident_kernel<resident::Backward<T, kUnits, Cell>, kUnits>
                                   : resident_kernel<resident::Forward<T, kUnits, Cell>, kUnits>,
        {blocks_for(arguments.problem.batch, resident::kSentences), 2 * kUnits}, arguments);
}

template <typename Cell, typename Form>
void launch_form(const Queue& queue, const Layout& layout, const Arguments& arguments) {
  const Grid grid{dim3(layout.ctas, layout.groups), kThreads,
                  static_cast<std::size_t>(layout.shared_bytes), true};
  auto* const memory = static_cast<std::byte*>(queue.mailbox);
  for (int first = 0; first < arguments.problem.batch; first += layout.launch_sentences()) {
    open_mailbox(queue, layout, arguments.problem.units);
    start(queue,
          arguments.problem.backward ? persistent_kernel<Backward<Form, Cell>, Form::kCtasEach>
                                     : persistent_kernel<Forward<Form, Cell>, Form::kCtasEach>,
          grid, Launch{layout, first, reinterpret_cast<unsigned*>(memory), memory + kMailboxBytes},
          arguments);
  }
}

inline bool is_of_kind(const Arguments& arguments, Loop kind) {
  const Problem& problem = arguments.problem;
  const bool additive = arguments.attention.query_weights.data != nullptr;
  if (kind == Loop::kNone || kind == Loop::kAny) return problem.loop == (kind == Loop::kAny);
  if (problem.projections != 1) return false;
  return kind == Loop::kGnmt ? additive && problem.layers == 1 : !additive && problem.layers == 2;
}

template <typename Cell, typename Mma>
void launch_persistent(const Queue& queue, DType type, const Arguments& arguments) {
  const Layout layout(queue, arguments.problem);
  with_half_type(type, [&]<typename T>() {
    const auto takes = [&]<int kDepth, Loop kKind>() {
      if (layout.depth != kDepth || !is_of_kind(arguments, kKind)) return false;
      using Known = Form<T, Mma, kDepth, kKind>;
      if (layout.streamed_tiles > 0 && !Known::kStreams) return false;
      launch_form<Cell, Known>(queue, layout, arguments);
      return true;
    };
    if (takes.template operator()<kBlockDepth, Loop::kStandard>()) return;
    if (takes.template operator()<kMostUnits, Loop::kGnmt>()) return;
    takes.template operator()<kBlockDepth, Loop::kAny>();
    takes.template operator()<kMostUnits, Loop::kAny>();
    takes.template operator()<kHalfDepth, Loop::kNone>();
    takes.template operator()<kBlockDepth, Loop::kNone>();
    takes.template operator()<kMostUnits, Loop::kNone>();
  });
}

/// All of a cell's kernels that use mma.sync.
template <typename Cell>
void launch_cell(const Queue& queue, DType type, const Arguments& arguments) {
  constexpr int kMost = gpu::resident::kMostUnits;
  if (!is_resident(arguments.problem))
    return launch_persistent<Cell, MmaSync>(queue, type, arguments);
  with_half_type(type, [&]<typename T>() {
    if (arguments.problem.units <= kMost / 2)
      return launch_resident<Cell, T, kMost / 2>(queue, arguments);
    launch_resident<Cell, T, kMost>(queue, arguments);
  });
}

}  // namespace baton::cuda::recurrent
