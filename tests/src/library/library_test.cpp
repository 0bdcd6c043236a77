#include <gmock/gmock.h>

#include <future>

#include "include/baton/translator.h"
#include "tests/support/program.h"

namespace baton::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const std::filesystem::path kStored = BATON_SRC_TESTS_DIR "/store/version1";

Translator load(const Arguments& flags = {}) {
  return Translator(kStored / "model", Arguments{"--device=cpu", "--threads=1"} + flags);
}

TEST(Library, TranslatesAsTheProgramDoes) {
  const std::string input = read_file(kStored / "pairs.vi") + "\nba chim\n";
  for (const Arguments& flags : {Arguments{"--beam_width", "3"},
                                 Arguments{"--infer_mode=sample", "--sampling_temperature=5"}}) {
    const Outcome outcome = run_baton(
        Arguments{"translate", "--device=cpu", "--threads=1", "--model", kStored / "model"} + flags,
        input);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(load(flags).translate(split_lines(input)), split_lines(outcome.out));
  }
}

TEST(Library, TakesSentencesAsPeopleSaveThem) {
  Translator translator = load();
  EXPECT_THAT(translator.translate({"\uFEFFba\r", "", " na\u0306m  "}),
              ElementsAre("three", "", "five"));
  EXPECT_THAT(translator.translate({}), ElementsAre());
}

TEST(Library, NamesABadSentenceAndCarriesOn) {
  Translator translator = load();
  for (const std::string& bad : {std::string("\xFF"), std::string("ba\nba"), std::string(1, '\0'),
                                 std::string(5 << 20, 'a')}) {
    EXPECT_THAT(
        [&] {
          translator.translate({"ba", bad});
        },
        ThrowsMessage<std::runtime_error>(HasSubstr("line 2")));
  }
  EXPECT_THAT(translator.translate({"ba"}), ElementsAre("three"));
}

TEST(Library, RefusesWrongFlagsAndFolders) {
  for (const std::string flag : {"--beam_widht", "--num_translations_per_input", "--model"}) {
    EXPECT_THAT([&] { load({flag + "=2"}); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(flag)));
  }
  EXPECT_THAT([] { Translator("no such model", {"--device=cpu"}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("no such model")));
}

TEST(Library, ServesSeveralThreadsAfterAMove) {
  Translator translator = load();
  translator = load({"--beam_width=2"});
  const auto ask = [&](const char* word) {
    return std::async(std::launch::async,
                      [&translator, word] { return translator.translate(Arguments(50, word)); });
  };
  auto threes = ask("ba");
  auto fives = ask("n\u0103m");
  EXPECT_EQ(threes.get(), Arguments(50, "three"));
  EXPECT_EQ(fives.get(), Arguments(50, "five"));
}

}  // namespace
}  // namespace baton::testing
