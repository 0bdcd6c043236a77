#include "src/search/workspace.h"

#include <algorithm>

#include "layers/backend/int8.h"

namespace baton::decode {

struct Workspace::Resident {
  const Model& model;
  Runner runner;
  Runner dry_runner;
  ParameterViews parameters;
  Buffer weights;
  std::vector<std::shared_ptr<const void>> packed;

  void lay_out(Arena& arena, DType work) {
    for (std::size_t id = 0; id < model.parameters().size(); ++id) {
      const ParameterSpec& spec = model.parameters()[id];
      parameters.weights[id] = arena.take(work, spec.padded_rows, spec.cols);
    }
  }
};

Workspace::Workspace(const Model& model, Device& device, DType work)
    : device_(device),
      work_(work),
      stream_(device.make_stream(Priority::kHigh)),
      packer_(BatchPacker::for_inference(model, device.info().asynchronous)),
      memory_(device, *stream_, GrowingBuffer::Place::kDevice),
      packed_(device, *stream_, GrowingBuffer::Place::kHost),
      sent_(device.make_event(false)) {}

Workspace::~Workspace() = default;

const ParameterViews& Workspace::add(const Model& model) {
  std::unique_ptr<Resident> resident(
      new Resident{model, Runner(model, device_, *stream_, work_, true),
                   Runner(model, device_, dry_stream_, work_, false), model.make_views()});
  Arena sizes = Arena::measuring();
  resident->lay_out(sizes, work_);
  resident->weights = device_.allocate(sizes.used());
  Arena arena(resident->weights.get(), sizes.used());
  resident->lay_out(arena, work_);
  for (std::size_t id = 0; id < model.parameters().size(); ++id) {
    const ParameterSpec& spec = model.parameters()[id];
    const Tensor& tensor = resident->parameters.weights[id];
    stream_->run(op::Zero{tensor.slice_rows(spec.rows, spec.padded_rows - spec.rows)});
  }
  stream_->synchronize();
  return residents_.emplace_back(std::move(resident))->parameters;
}

bool Workspace::pack_as_int8() {
  Resident& last = *residents_.back();
  for (std::size_t id = 0; id < last.model.parameters().size(); ++id) {
    const ParameterSpec& spec = last.model.parameters()[id];
    if (spec.table || spec.rows == 1) continue;  // No product reads these.
    auto copy = multiply_in_int8(device_, last.parameters.weights[id], last.model.config().units);
    if (copy) last.packed.push_back(std::move(copy));
  }
  return !last.packed.empty();
}

std::vector<Member> Workspace::members(bool dry) const {
  std::vector<Member> members;
  members.reserve(residents_.size());
  for (const auto& one : residents_) {
    members.push_back({&one->model, &one->parameters, dry ? &one->dry_runner : &one->runner});
  }
  return members;
}

BatchShape Workspace::pack(std::span<const SentencePair> batch) {
  BatchLimits limits{static_cast<int>(batch.size())};
  for (const SentencePair& pair : batch) {
    limits.source_words = std::max(limits.source_words, static_cast<int>(pair.source.size()));
    limits.target_words = std::max(limits.target_words, static_cast<int>(pair.target.size()));
  }
  sent_->synchronize();
  return packer_.pack(batch, {}, packed_.fit(packer_.bytes(packer_.largest_shape(limits))));
}

BatchView Workspace::place(const BatchShape& shape, Arena& arena) const {
  return packer_.view(shape, arena.take_bytes(packer_.bytes(shape)), 0);
}

void Workspace::send(const BatchShape& shape) {
  stream_->copy_bytes(packed_.get(), memory_.get(), packer_.bytes(shape));
  stream_->record(*sent_);
}

}  // namespace baton::decode
