#pragma once

#include <string>
#include <vector>

namespace baton::cli {

/// Runs the program with these arguments, from argv[0], and reports any error. Returns the exit
/// status: 0 when done, 2 for wrong usage and 1 for any other failure.
int run(const std::vector<std::string>& arguments);

}  // namespace baton::cli
