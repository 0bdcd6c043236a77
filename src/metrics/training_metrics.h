#pragma once

#include <span>
#include <string>
#include <string_view>

namespace baton::metrics {

/// Throws `std::invalid_argument`, with the choices, unless `name` is a value of `train --metrics`:
/// bleu, rouge, accuracy, word_accuracy, chrf or sacrebleu.
void check_training_metric(std::string_view name);

/// Scores tokenised text as tensorflow/nmt does, from 0 to 100; higher is better. There is one
/// reference for each hypothesis. Join subwords first. Both sides are compared in NFC.
///
/// "bleu" is unsmoothed and uses the tokens as they are. "sacrebleu" is sacreBLEU's default BLEU,
/// for ordinary text: with a `moses_language`, both sides are detokenised for it.
///
/// A `tokenizer`, which is a value of --tokenize, splits the text for both of those instead.
double evaluate(std::string_view name, std::span<const std::string> hypotheses,
                std::span<const std::string> references, std::string_view moses_language = "",
                std::string_view tokenizer = "");

/// Says which tokenisers to use if `tokenizer` cannot find the words of these references.
void notice_unspaced_references(std::span<const std::string> references,
                                std::string_view tokenizer);

}  // namespace baton::metrics
