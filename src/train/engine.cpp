#include "src/train/engine.h"

#include <fmt/format.h>

#include <algorithm>

#include "parallel/comm/job.h"
#include "src/base/console.h"
#include "src/settings/machine.h"
#include "src/train/progress_fields.h"

namespace baton::train {
namespace {

/// Overwrites `bytes` bytes at `data` with rank 0's, a piece at a time to bound the copies.
void share_bytes(parallel::Rank& rank, void* data, std::size_t bytes) {
  constexpr std::size_t kPiece = std::size_t{32} << 20;
  for (std::size_t done = 0; done < bytes; done += kPiece) {
    char* piece = static_cast<char*>(data) + done;
    const std::size_t size = std::min(kPiece, bytes - done);
    rank.control.broadcast(rank.index == 0 ? std::string(piece, size) : "").copy(piece, size);
  }
}

template <typename T>
void share(parallel::Rank& rank, T& value) {
  value = parallel::from_rank_0(rank.control, value);
}

void share(parallel::Rank& rank, std::vector<HostTensor>& tensors) {
  std::size_t count = tensors.size();
  share(rank, count);
  tensors.resize(count);
  for (HostTensor& tensor : tensors) {
    tensor.name = rank.control.broadcast(tensor.name);
    share(rank, tensor.rows);
    share(rank, tensor.cols);
    tensor.values.resize(tensor.rows * tensor.cols);
    share_bytes(rank, tensor.values.data(), tensor.values.size() * sizeof(float));
  }
}

void share(parallel::Rank& rank, parallel::Snapshot& state) {
  share(rank, state.weights);
  share(rank, state.first_moments);
  share(rank, state.second_moments);
  share(rank, state.averages);
  share(rank, state.updates);
  share(rank, state.loss_scale);
  share(rank, state.updates_at_scale);
}

/// A CPU rank that goes on alone takes over the others' cores, as if they had never been offered.
std::unique_ptr<Device> whole_processor(const parallel::Rank& rank,
                                        const settings::Settings& settings,
                                        const parallel::Plan& plan) {
  const bool shared_out =
      rank.count > 1 && rank.device.info().kind == DeviceKind::kCpu && settings.threads == 0;
  if (!shared_out || plan.ranks() > 1 || rank.index > 0) return nullptr;
  std::unique_ptr<Device> device = make_cpu_device(0);
  device->limit_memory(settings::memory_limit(settings));
  return device;
}

}  // namespace

Engine::Engine(parallel::Rank& rank, const settings::Settings& settings, const Model& model,
               const BatchLimits& limits, settings::Facts facts,
               std::span<const parallel::SampleBatch> batches, std::int64_t steps)
    : settings_(settings),
      model_(model),
      options_(settings::training_options(settings, rank.device.info(), limits)),
      decision_(plan::decide(rank, settings, {model, options_, batches}, std::move(facts), steps)),
      solo_(rank, whole_processor(rank, settings, plan())),
      rank_(plan().ranks() == 1 ? solo_.rank() : rank) {
  if (plan().ranks() == 1 && rank.index > 0) return;
  try {
    executor_ = std::make_unique<parallel::Executor>(rank_, model, plan(), options_);
  } catch (const OutOfMemory& failure) {
    throw OutOfMemory(fmt::format(
        "the model and its worst batch ({} sentences of {} and {} words) do not fit: {}",
        limits.sentences, limits.source_words, limits.target_words, failure.what()));
  }
}

void Engine::report() const {
  report::say("Device: " + settings::describe(rank_.device.info(), settings_));
  report::say(fmt::format("Plan: {}{}", parallel::describe(plan(), model_),
                          rank_.count > 1 ? ", over " + rank_.communicator.name() : ""));
  if (!decision_.reason.empty()) report::say("Why: " + decision_.reason);
  if (decision_.lstm_trial) report::say("LSTM kernels: " + describe(*decision_.lstm_trial));
  if (!decision_.kernel_advice.empty()) report::notice(decision_.kernel_advice);
  const bool by_tokens = settings_.batch_tokens > 0;
  report::say(fmt::format("Global batch: {} {}; {} with seed {}",
                          by_tokens ? settings_.batch_tokens : settings_.batch_size,
                          by_tokens ? "tokens" : "sentences", settings_.optimizer,
                          settings_.random_seed.value_or(0)));
}

store::Progress Engine::start_from(store::Checkpoint start) {
  if (rank_.count > 1) {
    share(rank_, start.progress);
    share(rank_, start.state);
  }
  if (start.state.weights.empty()) return start.progress;
  if (start.progress.step == 0 && settings_.init_from.empty()) keep_trainable_rows(start.state);
  executor_->load(start.state);
  return start.progress;
}

void Engine::keep_trainable_rows(parallel::Snapshot& pretrained) {
  const parallel::Snapshot initial = executor_->snapshot(false);  // Empty but on rank 0.
  for (HostTensor& table : pretrained.weights) {
    const auto drawn = std::ranges::find(initial.weights, table.name, &HostTensor::name);
    const ParameterSpec& spec =
        *std::ranges::find(model_.parameters(), table.name, &ParameterSpec::name);
    for (std::int64_t row = 0; rank_.index == 0 && row < table.rows; ++row) {
      if (!spec.trains(row)) continue;
      std::copy_n(drawn->values.begin() + row * table.cols, table.cols,
                  table.values.begin() + row * table.cols);
    }
    share_bytes(rank_, table.values.data(), spec.trainable_rows * table.cols * sizeof(float));
  }
}

}  // namespace baton::train
