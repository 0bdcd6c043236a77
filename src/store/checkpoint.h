#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "data/base/input_error.h"
#include "data/batches/batcher.h"
#include "parallel/runtime/executor.h"

namespace baton::store {

/// Of checkpoints and of a model folder's settings. docs/formats.md describes both.
inline constexpr std::int64_t kFormatVersion = 1;
/// A file gets this version only if it has something that a reader of the first would misread.
inline constexpr std::int64_t kNewestFormatVersion = 2;

/// Throws data::InputError if `file`, which has this version, needs a newer Baton.
void require_known_version(std::int64_t version, const std::filesystem::path& file);

/// Sums over the steps of a stats period.
struct Period {
  std::int64_t steps = 0;
  std::int64_t sentences = 0;
  std::int64_t target_words = 0;  ///< With </s>.
  std::int64_t skipped = 0;
  double loss = 0;
  double gradient_norm = 0;

  bool operator==(const Period&) const = default;
};

/// How the dev score has fared, for the plateau schedule and early stopping.
struct Plateau {
  std::uint64_t basis = 0;  ///< A fingerprint of the dev set and the metric. Zero before a check.
  double best = 0;
  std::int64_t stale = 0;  ///< Checks since the best.
  std::int64_t cuts = 0;   ///< Of the learning rate.

  bool operator==(const Plateau&) const = default;
};

/// What a checkpoint records beside the tensors.
struct Progress {
  std::int64_t step = 0;
  data::BatchPosition position;
  Period period;  ///< So far, if the step lies inside a stats period.

  std::uint64_t vocabularies = 0;  ///< Fingerprints of what the model was trained and scored on.
  std::uint64_t corpus = 0;
  std::uint64_t dev_set = 0;
  double score = 0;  ///< In a folder of best models: the dev score that earned the place.
  Plateau plateau;

  bool operator==(const Progress&) const = default;
};

/// How a file holds the matrices of weights. Vectors are always fp32, and so is all in memory.
enum class Precision : std::uint8_t { kFp32, kBf16, kInt8 };

struct Checkpoint {
  parallel::Snapshot state;
  Progress progress;
  Precision precision = Precision::kFp32;
};

/// A checkpoint that is not as it was written.
class DamagedCheckpoint : public data::InputError {
 public:
  DamagedCheckpoint(const std::filesystem::path& path, std::string_view problem);
};

/// Which tensors to write, or to keep in memory. With `kWeights`, a moving average of the weights
/// takes their place if there is one.
enum class Tensors : std::uint8_t { kNone, kWeights, kAll };

/// Writes a safetensors file, atomically. Another precision than fp32 is for `kWeights` alone.
void write_checkpoint(const std::filesystem::path& path, const parallel::Snapshot& state,
                      const Progress& progress, Tensors tensors,
                      Precision precision = Precision::kFp32);

/// Verifies the whole file, whichever tensors are kept.
Checkpoint read_checkpoint(const std::filesystem::path& path, Tensors tensors);

}  // namespace baton::store
