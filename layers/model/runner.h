#pragma once

#include <memory>
#include <vector>

#include "layers/model/model.h"

namespace baton {

/// Puts the passes of a range of blocks on a stream.
///
/// On a GPU, passes that do not depend on each other go to side streams: the two directions of an
/// encoder, say, or weight gradients beside the backward pass. Every call joins them before it
/// returns, so callers see one stream, and can capture it.
class Runner {
 public:
  /// Without `overlap` everything goes to `stream`, as a DryStream needs.
  Runner(const Model& model, Device& device, Stream& stream, DType work, bool overlap);

  void forward(BlockRange range, ParameterViews& parameters, Frame& frame);
  /// Both backward passes, from the last block to the first.
  void backward(BlockRange range, ParameterViews& parameters, Frame& frame);
  void backward_input(BlockRange range, ParameterViews& parameters, Frame& frame);
  void backward_weights(BlockRange range, ParameterViews& parameters, Frame& frame);

  /// One slice of time through one block whose `slicing` allows it.
  void forward(int block, TimeSlice slice, ParameterViews& parameters, Frame& frame);
  void backward_input(int block, TimeSlice slice, ParameterViews& parameters, Frame& frame);
  /// Adds the share of a value's gradient that another device has sent. It has the slice's rows.
  void add_gradient(ValueId id, const Tensor& share, TimeSlice slice, ParameterViews& parameters,
                    Frame& frame);

 private:
  enum class Kind : std::uint8_t { kForward, kInput, kWeights };
  struct Task {
    int block = 0;
    Kind kind = Kind::kForward;
    TimeSlice slice;
  };

  static std::vector<Task> backward_tasks(BlockRange range, std::initializer_list<Kind> kinds);
  bool depends(const Task& later, const Task& earlier) const;
  void run(const std::vector<Task>& tasks, ParameterViews& parameters, Frame& frame);
  void run(const Task& task, Stream& stream, ParameterViews& parameters, Frame& frame) const;
  Stream& lane(std::size_t index) const { return index == 0 ? stream_ : *side_streams_[index - 1]; }

  const Model& model_;
  Device& device_;
  Stream& stream_;
  DType work_;
  std::vector<std::unique_ptr<Stream>> side_streams_;
  std::vector<std::unique_ptr<Event>> events_;  // One for each task of a call, and one to fork.
};

}  // namespace baton
