// Updates beside a kernel that holds multiprocessors, as NCCL's would on NVLink.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <string>

#include "parallel/comm/solo.h"
#include "parallel/planner/profiling/trial.h"
#include "src/plan/task.h"
#include "src/settings/machine.h"
#include "tests/src/plan/cuda/waiting_kernel.h"
#include "tests/src/plan/plan_settings.h"

namespace baton::testing {
namespace {

/// The milliseconds of an update while `held` multiprocessors are taken, under a budget of as many.
double step_ms_without(int held, const std::string& preset) {
  const std::vector<std::string> flags = {"--preset=" + preset,
                                          fmt::format("--nccl_multiprocessors={}", held)};
  const plan::Task task(settings_of(flags));
  const std::unique_ptr<Device> device = settings::open_device(task.settings());
  const parallel::Workload workload{
      task.model(), settings::training_options(task.settings(), device->info(), task.limits()),
      task.batches()};
  parallel::Solo solo(*device);
  const parallel::Plan plan{.stages = {{task.model().all_blocks()}}};
  parallel::Executor executor(solo.rank(), task.model(), plan, workload.options);
  const auto time = [&] {
    return 1e3 * parallel::time_updates(solo.rank(), executor, workload,
                                        {.warm_up = 4, .rounds = 3, .steps = 4})
                     .median();
  };
  // This also loads the kernels and records the graphs.
  const double unhindered = time();
  if (held == 0) return unhindered;
  WaitingKernel nccl(held);
  const double hindered = time();
  EXPECT_TRUE(nccl.release()) << preset << " waited for " << held << " held multiprocessors";
  return hindered;
}

// The times are printed and not checked, since other work on the card would change them.
TEST(NcclBudget, cuda_UpdatesFinishWhileItsMultiprocessorsAreHeld) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  if (make_gpu_device({})->info().cores < 64) GTEST_SKIP() << "the card is too small to share";
  for (const char* preset : {"iwslt15", "gnmt"}) {
    const double usual = step_ms_without(0, preset);
    for (const int held : {16, 32}) {
      fmt::print("{} with {} multiprocessors held: {:.2f} times its usual {:.2f} ms\n", preset,
                 held, step_ms_without(held, preset) / usual, usual);
    }
  }
}

}  // namespace
}  // namespace baton::testing
