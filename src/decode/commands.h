#pragma once

#include "src/settings/request.h"

namespace baton::decode {

/// `baton translate`: a line of output for each line of input, answering as soon as lines arrive.
void translate_stream(const settings::Request& request);

/// tensorflow/nmt's form: --inference_input_file to --inference_output_file, and then the scores.
void translate_file(const settings::Request& request);

}  // namespace baton::decode
