#pragma once

#include "layers/backend/ops.h"

/// The CPU's operations. They take checked arguments in fp32, except where ops.h allows any type.
/// Apart from oneDNN's products, no result depends on the number of threads.
namespace baton::cpu {

// copy.cpp
void run(const op::Zero& zero);
void run(const op::Copy& copy);

// product/product.cpp
void run(const op::Gemm& product);

// sums.cpp
void run(const op::SumRows& sum);
void run(const op::SumGroups& sum);
void run(const op::Total& total);

// lstm.cpp
/// A step is this product, in fp32 or int8, and then `finish`.
op::Gemm product_of(const op::LstmStep& step);
void finish(const op::LstmStep& step);
void run(const op::LstmStepBackward& step);

// cells.cpp
void run(const op::CellMath& math);

// attention.cpp
void run(const op::MeanOfHeads& heads);
void run(const op::Attend& attend);
void run(const op::AttendBackward& backward);
void run(const op::MemoryBackward& backward);
void run(const op::ScoreWeights& score);
void run(const op::ScoreWeightsBackward& backward);

// softmax.cpp
void run(const op::CrossEntropy& loss);
void run(const op::MixWords& mix);
void run(const op::TopWords& top);

// softmax_shards.cpp
void run(const op::ShardSums& sums);
void run(const op::JoinShards& join);
void run(const op::ShardGradient& gradient);
void run(const op::PairGradient& pair);

// update.cpp
void run(const op::PrepareUpdate& prepare);
void run(const op::Update& update);
void run(const op::Draw& draw);

// beams.cpp
void run(const op::AdvanceBeams& advance);

// steering.cpp
void run(const op::SteerWords& steer);
void run(const op::ShareBeams& share);

}  // namespace baton::cpu
