#pragma once

#include <gmock/gmock.h>

#include <initializer_list>
#include <string>

#include "data/base/input_error.h"

namespace baton::testing {

/// Expects `action` to throw an `Error` whose message holds all of `parts`.
template <typename Error = data::InputError, typename Action>
void expect_error(const Action& action, std::initializer_list<std::string> parts) {
  try {
    action();
    ADD_FAILURE() << "nothing was thrown; expected: " << *parts.begin();
  } catch (const Error& error) {
    for (const std::string& part : parts) EXPECT_THAT(error.what(), ::testing::HasSubstr(part));
  }
}

}  // namespace baton::testing
