#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>

#include "tests/support/files.h"

namespace baton::testing {
namespace {

/// The programs that tests start neither read the user's timings nor add to them.
class PrivateCache final : public ::testing::Environment {
 public:
  void SetUp() override { setenv("XDG_CACHE_HOME", folder_.emplace().path().c_str(), 1); }
  void TearDown() override { folder_.reset(); }

 private:
  std::optional<TempDir> folder_;
};

[[maybe_unused]] const auto* const kRegistered =
    ::testing::AddGlobalTestEnvironment(new PrivateCache);

}  // namespace
}  // namespace baton::testing
