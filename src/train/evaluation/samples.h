#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/corpus/corpus.h"
#include "src/base/json.h"

namespace baton::train {

/// Lines for samples.jsonl: up to `count` sentences, spread over the set. They are the same ones at
/// every step, so that a reader can follow them.
std::vector<store::Record> pick_samples(const data::EvaluationSet& set,
                                        std::span<const std::string> outputs, int count,
                                        std::int64_t step);

/// For the log, in the words of tensorflow/nmt: src, ref and nmt.
std::string describe_sample(const store::Record& sample);

}  // namespace baton::train
