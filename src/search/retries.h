#pragma once

#include <functional>
#include <span>
#include <vector>

#include "src/search/inference_engine.h"

namespace baton::decode {

/// Whether these words spell no text.
using IsBlank = std::function<bool(std::span<const std::int32_t>)>;

/// `InferenceEngine::translate`, and then a second search for the few sources whose translations
/// are cut or empty, as `options.retry_cut` and `options.allow_empty` say. The first search thus
/// keeps its tight limit, which is what stops a model that repeats itself.
std::vector<std::vector<Hypothesis>> translate_with_retries(InferenceEngine& engine,
                                                            std::span<const Source> sources,
                                                            const SearchOptions& options,
                                                            const IsBlank& is_blank);

}  // namespace baton::decode
