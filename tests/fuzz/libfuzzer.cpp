// The entry points for libFuzzer. tests/fuzz/run.sh sets the variables.

#include <fmt/format.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/readers.h"

namespace {

const baton::fuzz::Reader* chosen = nullptr;

}  // namespace

/// Puts the seeds of BATON_FUZZ_READER into BATON_FUZZ_CORPUS. Without them, lists the readers.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("BATON_FUZZ_READER");
  for (const baton::fuzz::Reader& reader : baton::fuzz::readers()) {
    if (name == nullptr) fmt::print("{}\n", reader.name);
    if (name != nullptr && reader.name == name) chosen = &reader;
  }
  if (name == nullptr) std::exit(0);
  if (chosen == nullptr) {
    fmt::print(stderr, "there is no reader called {}\n", name);
    std::exit(2);
  }
  if (const char* corpus = std::getenv("BATON_FUZZ_CORPUS")) {
    int count = 0;
    for (const std::string& seed : chosen->seeds()) {
      std::ofstream(std::filesystem::path(corpus) / fmt::format("seed{}", ++count)) << seed;
    }
  }
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->accepts(std::string(data, data + size));
  return 0;
}
