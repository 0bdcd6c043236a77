// Seeded damage to sound files. Each reader must refuse the result clearly, or accept it and keep
// its rules. BATON_FUZZ_ROUNDS asks for more rounds than the usual.

#include "tests/fuzz/readers.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

namespace baton::fuzz {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kNumbers[] = {
    "0",   "1",     "-1",        "2",           "3",          "0.5",
    "-0",  "4096",  "65537",     "2147483647",  "2147483648", "4294967296",
    "1e9", "1e308", "1e-320",    "1e999",       "nan",        "18446744073709551615",
    "[]",  "{}",    "[[[[1]]]]", R"("a word")", "null",       "true"};
constexpr std::string_view kScraps[] = {
    "\0"sv,   "\n",     "\r\n",   "\r",     "\t",   " ",        "\"",           "\\",
    "\uFEFF", "\u2028", "\u0301", "\u00A0", "\xFF", "\xE1\xBB", "\xED\xA0\x80", "<unk>",
    "</s>",   "&amp;",  ",",      "{",      "[",    "\\u0000",  "\\ud800"};

class Mutator {
 public:
  std::string damage(const std::vector<std::string>& seeds) {
    std::string bytes = seeds[below(seeds.size())];
    for (std::size_t changes = 1 + below(3); changes > 0; --changes) change(bytes);
    return bytes;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  void change(std::string& bytes) {
    const std::size_t at = below(bytes.size() + 1);
    switch (below(8)) {
      case 0:
        return bytes.resize(at);
      case 1:
        bytes.erase(at, 1 + below(12));
        return;
      case 2:
        bytes.insert(at, kScraps[below(std::size(kScraps))]);
        return;
      case 3: {
        const std::size_t from = below(bytes.size() + 1);
        bytes.insert(at, bytes.substr(from, 1 + below(40)));
        return;
      }
      case 4:
        if (at < bytes.size()) bytes[at] = static_cast<char>(bytes[at] ^ (1 << below(8)));
        return;
      default:
        return change_number(bytes, at);
    }
  }

  /// Most other changes break the syntax, and these reach the checks behind it.
  void change_number(std::string& bytes, std::size_t from) {
    const std::size_t begin = bytes.find_first_of("0123456789", from);
    if (begin == std::string::npos) return;
    if (below(2) == 0) {
      bytes[begin] = static_cast<char>('0' + below(10));
      return;
    }
    const std::size_t end = bytes.find_first_not_of("0123456789.e-", begin);
    bytes.replace(begin, end - begin, kNumbers[below(std::size(kNumbers))]);
  }

  std::mt19937_64 random_{1};
};

class Readers : public ::testing::TestWithParam<Reader> {};

TEST_P(Readers, RefuseDamagedFilesOrKeepTheirRules) {
  const Reader& reader = GetParam();
  const std::vector<std::string> seeds = reader.seeds();
  for (const std::string& seed : seeds) ASSERT_NO_THROW(reader.read(seed)) << seed;

  const char* asked = std::getenv("BATON_FUZZ_ROUNDS");
  const int rounds = asked != nullptr ? std::stoi(asked) : 500;
  Mutator mutator;
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::string bytes = mutator.damage(seeds);
    ASSERT_NO_THROW(accepted += reader.accepts(bytes) ? 1 : 0)
        << "round " << round << ": " << ::testing::PrintToString(bytes);
  }
  // Otherwise the damage is too heavy or too light to show anything.
  EXPECT_GT(accepted, rounds / 50);
  EXPECT_LT(accepted, rounds - rounds / 50);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Readers, ::testing::ValuesIn(readers().begin(), readers().end()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace baton::fuzz
