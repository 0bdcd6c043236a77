#pragma once

#include <array>
#include <span>
#include <vector>

#include "layers/batch.h"
#include "layers/model/model.h"

namespace baton {

/// Cuts a global batch into micro-batches, and writes all that the device needs of them into one
/// block of memory, which then moves in one copy.
///
/// Sentences are dealt out by length, so micro-batches get about the same number of words. If the
/// loss runs each sentence twice, the two passes stay side by side.
class BatchPacker {
 public:
  /// Packs the micro-batches listed in `own`, out of `micro_batches`. With `few_shapes`, sizes are
  /// rounded up so that graphs are reused, and with `pad_lengths` as well, so are the lengths.
  /// `own` is ascending.
  BatchPacker(const Model& model, int micro_batches, std::vector<int> own, bool few_shapes,
              bool pad_lengths = false, int time_slices = 1);

  /// For translating and scoring, which run each sentence once whatever the loss.
  static BatchPacker for_inference(const Model& model, bool few_shapes);

  /// No batch within the limits has a larger shape, in any dimension.
  BatchShape largest_shape(const BatchLimits& limits) const;
  /// The size of the block. It never shrinks as a shape grows.
  std::size_t bytes(const BatchShape& shape) const;

  /// Writes the block, for which `host` has room, and returns its shape. Every rank gets the same
  /// shape for the same batch. Throws if a word lies outside its vocabulary.
  BatchShape pack(std::span<const SentencePair> batch, const StepInputs& step, void* host);
  /// How many rows of a table the batch last packed touches.
  std::int64_t touched_rows(ParameterId table) const;

  /// Views of a block at the address `block`, which they do not read.
  BatchView view(const BatchShape& shape, void* block, int micro_batch) const;
  static const StepInputs* step_inputs(void* block) { return static_cast<StepInputs*>(block); }
  /// Int [1, n]: the touched rows of a table, ascending and then filled up with -1. None if tied.
  Tensor table_rows(const BatchShape& shape, void* block, ParameterId table) const;

 private:
  struct Table {
    ParameterId id = 0;
    std::vector<Side> sides;
    std::int64_t trainable_rows = 0;
    std::int64_t dense_rows = 0;  // Unless zero, the gradient has all these, in place.
    int shards = 1;
    std::vector<std::int32_t> touched;  // Ascending.
    std::vector<std::uint64_t> seen;    // A bit for each word, while they are being found.
    std::vector<std::int32_t> place;    // By word: its index in `touched`, or -1.
    std::vector<bool> frozen;           // By word, if any are.
  };
  struct Layout;

  const Table& table_of(Side side) const;
  std::int64_t capacity(const Table& table, const BatchShape& shape) const;
  std::size_t index_of(ParameterId table) const;
  BatchShape rounded(BatchShape shape) const;
  BatchShape deal(std::span<const SentencePair> batch);
  void find_touched_rows(std::span<const SentencePair> batch, Table& table) const;
  void drop_words(Side side, const BatchView& view) const;
  void group_by_word(const SideView& side, const Table& table);
  Layout lay_out(const BatchShape& shape, void* block) const;
  BatchView take_view(const BatchShape& shape, const StepInputs* step, Arena& arena) const;

  ModelConfig config_;
  std::vector<int> own_;
  bool few_shapes_;
  bool pad_lengths_;
  int time_slices_;
  int passes_;
  std::vector<Table> tables_;
  std::vector<std::vector<std::int32_t>> dealt_;  // The sentences of each micro-batch.
  std::vector<std::int32_t> cursors_;
};

}  // namespace baton
