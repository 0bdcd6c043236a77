#pragma once

#include "layers/backend/device.h"

namespace baton::reference {

// matrices.cpp
void run(const op::Zero& zero);
void run(const op::Copy& copy);
void run(const op::Gemm& product);
void run(const op::SumRows& sum);
void run(const op::SumGroups& sum);
void run(const op::Total& total);

// lstm.cpp
void run(const op::LstmStep& step);
void run(const op::LstmStepBackward& step);
void run(const op::LstmForward& forward);
void run(const op::LstmBackward& backward);
void run(const op::LstmWeightGradient& gradient);
std::size_t reserve_bytes(const LstmShape& shape);

// cells.cpp
void run(const op::CellMath& math);

// attention.cpp
void run(const op::MeanOfHeads& heads);
void run(const op::Attend& attend);
void run(const op::AttendBackward& backward);
void run(const op::MemoryBackward& backward);
void run(const op::ScoreWeights& score);
void run(const op::ScoreWeightsBackward& backward);

// softmax_shards.cpp
void run(const op::ShardSums& sums);
void run(const op::JoinShards& join);
void run(const op::ShardGradient& gradient);
void run(const op::PairGradient& pair);

// words.cpp
void run(const op::CrossEntropy& loss);
void run(const op::MixWords& mix);
void run(const op::TopWords& top);
void run(const op::AdvanceBeams& advance);

// steering.cpp
void run(const op::SteerWords& steer);
void run(const op::ShareBeams& share);

// update.cpp
void run(const op::PrepareUpdate& prepare);
void run(const op::Update& update);
void run(const op::Draw& draw);

}  // namespace baton::reference
