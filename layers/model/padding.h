#pragma once

#include <vector>

#include "layers/model/model.h"

/// A GPU's fastest kernels take widths that are multiples of 64, so a model of another width trains
/// inside a wider one. The extra units' weights are zero. Their activations and gradients are then
/// zero too, so they stay zero and change nothing.
namespace baton {

/// The model to train in this working type, which may be `model` itself. It lives as long.
const Model& padded_for(const Model& model, DType work);
const Model& padded_for(Model&& model, DType work) = delete;

/// Tensors of one of those two models, by name, in the shapes of the other.
std::vector<HostTensor> resized(const std::vector<HostTensor>& tensors, const Model& from,
                                const Model& to);

/// All parameters as a run starts with them.
std::vector<HostTensor> initial_weights(const Model& model, std::uint64_t seed);

}  // namespace baton
