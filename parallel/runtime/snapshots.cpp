#include "parallel/runtime/snapshots.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace baton::parallel {
namespace {

/// Null if no item has this name.
template <typename Named>
const Named* find_named(const std::vector<Named>& items, const std::string& name) {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [&](const Named& item) { return item.name == name; });
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

std::vector<HostTensor> SnapshotMover::gather(Kept which) const {
  std::vector<HostTensor> tensors(model_.parameters().size());
  for (int b = 0; b < std::ssize(program_.buckets); ++b) {
    for (const Bucket::Member& member : program_.buckets[b].members) {
      tensors[member.id] = gather(which, b, member);
      rank_.control.progress();
    }
  }
  if (rank_.index != 0) return {};
  // The shards of a matrix follow each other, in the order of their rows.
  std::vector<HostTensor> whole;
  for (HostTensor& part : tensors) {
    if (whole.empty() || whole.back().name != part.name) {
      whole.push_back(std::move(part));
      continue;
    }
    whole.back().rows += part.rows;
    whole.back().values.insert(whole.back().values.end(), part.values.begin(), part.values.end());
    part.values = {};
  }
  return whole;
}

HostTensor SnapshotMover::gather(Kept which, int bucket, const Bucket::Member& member) const {
  const Bucket& home = program_.buckets[bucket];
  const ParameterSpec& spec = model_.parameters()[member.id];
  const auto piece_of = [&](int rank) {
    return home.owned_by(rank) ? share_of(home, member, model_, rank) : Interval{};
  };
  const bool is_root = rank_.index == 0;
  const Interval own = piece_of(rank_.index);
  std::vector<float> values(is_root ? spec.size() : own.size());
  if (own.size() > 0) {
    download(rank_.device, stream_, store_->kept(which, bucket, member),
             values.data() + (is_root ? own.begin : 0));
  }
  if (piece_of(0).size() < spec.size()) {
    std::string bytes;
    if (!is_root)
      bytes.assign(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
    const std::vector<std::string> pieces = rank_.control.gather(std::move(bytes));
    for (int rank = 1; rank < std::ssize(pieces); ++rank) {
      std::memcpy(values.data() + piece_of(rank).begin, pieces[rank].data(), pieces[rank].size());
    }
  }
  if (!is_root) return {};
  return {spec.name, spec.rows, spec.cols, std::move(values)};
}

std::vector<Tensor> SnapshotMover::resident(Kept which) const {
  if (rank_.index != 0 || model_.softmax_shards() > 1) return {};
  std::vector<Tensor> tensors(model_.parameters().size());
  for (int b = 0; b < std::ssize(program_.buckets); ++b) {
    const Bucket& bucket = program_.buckets[b];
    if (bucket.sharded || !bucket.owned_by(0)) return {};
    for (const Bucket::Member& member : bucket.members) {
      const ParameterSpec& spec = model_.parameters()[member.id];
      tensors[member.id] = store_->kept(which, b, member).reshape(spec.rows, spec.cols);
    }
  }
  return tensors;
}

void validate(const std::vector<HostTensor>& tensors, const Model& model) {
  for (const HostTensor& tensor : tensors) {
    const ParameterSpec* spec = find_named(model.with_softmax_shards(1).parameters(), tensor.name);
    if (spec == nullptr) {
      throw std::invalid_argument(fmt::format("the model has no parameter {}", tensor.name));
    }
    if (tensor.rows != spec->rows || tensor.cols != spec->cols ||
        std::ssize(tensor.values) != spec->size()) {
      throw std::invalid_argument(
          fmt::format("{} is [{}, {}] with {} values, but the model needs [{}, {}]", tensor.name,
                      tensor.rows, tensor.cols, tensor.values.size(), spec->rows, spec->cols));
    }
  }
}

void SnapshotMover::load(Kept which, const std::vector<HostTensor>& tensors) const {
  for (int b = 0; b < std::ssize(program_.buckets); ++b) {
    const Bucket& bucket = program_.buckets[b];
    if (!bucket.held_by(rank_.index)) continue;
    for (const Bucket::Member& member : bucket.members) {
      const ParameterSpec& spec = model_.parameters()[member.id];
      const HostTensor* tensor = find_named(tensors, spec.name);
      if (tensor == nullptr) continue;
      const float* values = tensor->values.data() + spec.first_row * spec.cols;
      if (which == Kept::kMaster) {
        store_->set_weights(b, member, stream_,
                            [&](const Tensor& to) { upload(rank_.device, stream_, values, to); });
      } else if (const Tensor to = store_->kept(which, b, member)) {
        const Interval share = share_of(bucket, member, model_, rank_.index);
        upload(rank_.device, stream_, values + share.begin, to);
      }
      rank_.control.progress();
    }
  }
}

}  // namespace baton::parallel
