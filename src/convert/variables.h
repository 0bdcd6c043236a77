#pragma once

#include <filesystem>

#include "layers/model/model.h"
#include "parallel/runtime/executor.h"
#include "src/convert/tensor_bundle.h"
#include "src/store/model_folder.h"

namespace baton::convert {

/// The frozen vectors of pretrained embeddings are not in a checkpoint, but in these files.
struct EmbeddingFiles {
  std::filesystem::path source;
  std::filesystem::path target;
};

/// The variables of a tensorflow/nmt checkpoint as the parameters of `model`, with Adam's moments
/// if they are all there. Throws data::InputError unless the two match one to one.
parallel::Snapshot read_variables(const TensorBundle& bundle, const Model& model,
                                  const store::Vocabularies& vocabularies,
                                  const EmbeddingFiles& embeddings);

}  // namespace baton::convert
