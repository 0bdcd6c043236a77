#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "data/base/notes.h"
#include "data/vocabulary/vocabulary.h"

namespace baton::data {

/// The leading rows of a pretrained table, which are freshly initialised and trained even if the
/// file has vectors for them, as in tensorflow/nmt.
inline constexpr std::int32_t kTrainableEmbeddingRows = 3;

inline constexpr std::int64_t kMaxEmbeddingWidth = 1 << 14;

struct PretrainedEmbeddings {
  std::int64_t rows = 0;      ///< The size of the vocabulary.
  std::int64_t width = 0;     ///< As the file has it.
  std::vector<float> values;  ///< [rows, width]. A row that is not covered is zero.
  std::vector<bool> covered;  ///< For each row, whether it has a vector from the file.
  Notes notes;
};

/// Reads GloVe or word2vec vectors in text form, and keeps those of the vocabulary's tokens. A
/// malformed line is skipped and noted. Throws `InputError` if most lines are malformed, or if no
/// token has a vector.
PretrainedEmbeddings load_embeddings(const std::filesystem::path& path,
                                     const Vocabulary& vocabulary);

/// A set of rows as a model's settings hold it: four rows to a digit, the first in its lowest bit.
std::string rows_to_hex(const std::vector<bool>& rows);
/// The reverse, filled up to a multiple of four. Throws `std::invalid_argument`.
std::vector<bool> rows_from_hex(std::string_view digits);

}  // namespace baton::data
