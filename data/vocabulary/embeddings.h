#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "data/vocabulary/vocabulary.h"

namespace baton::data {

/// The leading rows of a pretrained table that are freshly initialised and trained, as in
/// tensorflow/nmt. The other rows are frozen.
inline constexpr std::int32_t kTrainableEmbeddingRows = 3;

inline constexpr std::int64_t kMaxEmbeddingWidth = 1 << 14;

struct PretrainedEmbeddings {
  std::int64_t rows = 0;      ///< The size of the vocabulary.
  std::int64_t width = 0;     ///< As the file has it.
  std::vector<float> values;  ///< [rows, width]. The trainable rows are zero.
};

/// Reads GloVe or word2vec vectors in text form, and keeps those of the vocabulary's tokens. Every
/// token after the trainable rows needs a vector. Throws `InputError`.
PretrainedEmbeddings load_embeddings(const std::filesystem::path& path,
                                     const Vocabulary& vocabulary);

}  // namespace baton::data
