#include "layers/blocks/attention_heads.h"

#include <initializer_list>

namespace baton::blocks {
namespace {

/// Narrows the memory and these tensors to one head's columns.
void narrow(int head, int heads, op::Memory& memory, std::initializer_list<Tensor*> others) {
  for (const auto& list : {{&memory.keys, &memory.values, &memory.score_weights}, others}) {
    for (Tensor* tensor : list) {
      const std::int64_t cols = tensor->cols / heads;
      *tensor = tensor->slice_cols(head * cols, cols);
    }
  }
}

}  // namespace

void run_heads(Stream& stream, const op::Attend& all, int heads) {
  for (int head = 0; head < heads; ++head) {
    op::Attend one = all;
    narrow(head, heads, one.memory,
           {&one.query, &one.alignment, &one.addend, &one.context, &one.dropped});
    one.dropout = all.dropout.from(0, head * one.context.cols);
    stream.run(one);
  }
}

void run_heads(Stream& stream, const op::AttendBackward& all, int heads) {
  for (int head = 0; head < heads; ++head) {
    op::AttendBackward one = all;
    narrow(head, heads, one.memory,
           {&one.query, &one.alignment, &one.d_context, &one.d_dropped, &one.d_scores, &one.addend,
            &one.d_query});
    one.dropout = all.dropout.from(0, head * one.d_context.cols);
    stream.run(one);
  }
}

void run_heads(Stream& stream, const op::MemoryBackward& all, int heads) {
  for (int head = 0; head < heads; ++head) {
    op::MemoryBackward one = all;
    narrow(head, heads, one.memory,
           {&one.queries, &one.alignments, &one.d_scores, &one.d_contexts, &one.d_keys,
            &one.d_values, &one.d_score_weights});
    stream.run(one);
  }
}

}  // namespace baton::blocks
