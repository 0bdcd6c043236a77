#pragma once

#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in tables/serving.cpp.
struct ServingSettings {
  std::vector<std::string> served_models;  ///< --model of `baton serve`, which repeats.
  std::string host, api_key, allow_origin;
  int port{}, max_requests{}, max_request_bytes{}, max_request_lines{};
};

}  // namespace baton::settings
