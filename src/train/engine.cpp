#include "src/train/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "data/embeddings.h"
#include "parallel/comm/job.h"
#include "src/report/console.h"
#include "src/settings/machine.h"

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
requires std::is_trivially_copyable_v<T>
void share(parallel::Rank& rank, T& value) {
  share_bytes(rank, &value, sizeof value);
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
  share(rank, state.updates);
  share(rank, state.loss_scale);
  share(rank, state.updates_at_scale);
}

}  // namespace

Engine::Engine(parallel::Rank& rank, const settings::Settings& settings, const Model& model,
               const BatchLimits& limits, settings::Facts facts)
    : rank_(rank),
      settings_(settings),
      model_(model),
      precision_(settings::choose_precision(settings, rank.device.info())),
      plan_(settings::choose_plan(settings, model, limits, rank.count)) {
  facts.emplace_back("--precision", name_of(precision_));
  facts.emplace_back("--cuda_graphs", settings.cuda_graphs ? "true" : "false");
  facts.emplace_back("the plan", parallel::to_json(plan_, model));
  parallel::require_agreement(rank, facts);

  const parallel::TrainingOptions options{
      .precision = precision_,
      .optimizer = settings::choice<Optimizer>("optimizer", settings.optimizer),
      .max_gradient_norm = static_cast<float>(settings.max_gradient_norm),
      .seed = static_cast<std::uint64_t>(settings.random_seed.value_or(0)),
      .limits = limits,
      .graphs = settings.cuda_graphs,
  };
  try {
    executor_ = std::make_unique<parallel::Executor>(rank, model, plan_, options);
  } catch (const OutOfMemory& failure) {
    throw OutOfMemory(fmt::format(
        "the model and its worst batch ({} sentences of {} and {} words) do not fit: {}. Raise "
        "--micro_batches, lower --batch_size, --src_max_len or --tgt_max_len, or split the model "
        "over more devices with --strategy=pipeline",
        limits.sentences, limits.source_words, limits.target_words, failure.what()));
  }
}

void Engine::report() const {
  report::say("Device: " + settings::describe(rank_.device.info(), precision_));
  report::say(fmt::format("Plan: {}{}", parallel::describe(plan_, model_),
                          rank_.count > 1 ? ", over " + rank_.communicator.name() : ""));
  report::say(fmt::format("Global batch: {} sentences; {} with seed {}", settings_.batch_size,
                          settings_.optimizer, settings_.random_seed.value_or(0)));
}

store::Progress Engine::start_from(store::Checkpoint start) {
  if (rank_.count > 1) {
    share(rank_, start.progress);
    share(rank_, start.state);
  }
  if (start.state.weights.empty()) return start.progress;
  if (start.progress.step == 0) keep_trainable_rows(start.state);
  executor_->load(start.state);
  return start.progress;
}

void Engine::keep_trainable_rows(parallel::Snapshot& pretrained) {
  const parallel::Snapshot initial = executor_->snapshot(false);  // Empty but on rank 0.
  for (HostTensor& table : pretrained.weights) {
    const auto drawn = std::ranges::find(initial.weights, table.name, &HostTensor::name);
    const std::size_t bytes = data::kTrainableEmbeddingRows * table.cols * sizeof(float);
    if (rank_.index == 0) std::memcpy(table.values.data(), drawn->values.data(), bytes);
    share_bytes(rank_, table.values.data(), bytes);
  }
}

}  // namespace baton::train
