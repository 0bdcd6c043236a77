#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <memory>
#include <stdexcept>
#include <thread>

#include "include/baton/translator.h"
#include "src/cli/flags.h"
#include "src/library/worker.h"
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

Translator load_subwords() {
  return Translator(kStored.parent_path() / "version1_subwords/model",
                    {"--device=cpu", "--threads=1", "--quiet"});
}

TEST(Library, GivesListsScoresAndAlignments) {
  Translator translator = load_subwords();
  EXPECT_EQ(translator.info().source_language, "vi");
  EXPECT_EQ(translator.info().target_language, "en");
  EXPECT_TRUE(translator.info().ordinary_text);
  TranslateOptions options = translator.options();
  options.results = 3;
  options.alignments = true;
  const std::vector<Result> results = translator.translate({"ba", "năm"}, options);
  ASSERT_EQ(results.size(), 2);
  ASSERT_EQ(results[1].translations.size(), 3);
  const Translation& best = results[1].translations[0];
  EXPECT_EQ(best.text, "five");
  EXPECT_GT(best.score, results[1].translations[1].score);
  ASSERT_EQ(best.alignment.size(), best.tokens.size());
  EXPECT_EQ(best.attention.at(0).size(), results[1].source_tokens.size());

  const std::vector<Result> scored = translator.score({"năm", "năm"}, {"five", "three"}, options);
  EXPECT_NEAR(scored[0].translations[0].log_prob, best.log_prob, 1e-4);
  EXPECT_EQ(scored[0].translations[0].alignment, best.alignment);
  EXPECT_LT(scored[1].translations[0].log_prob, best.log_prob - 1);
}

TEST(Library, NamesTheOptionThatIsWrong) {
  Translator translator = load();
  const auto expect_refusal = [&](const char* name, const auto& change) {
    TranslateOptions options = translator.options();
    change(options);
    EXPECT_THAT([&] { translator.translate({"ba"}, options); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(name)));
  };
  expect_refusal("beam_width", [](auto& options) { options.beam_width = 0; });
  expect_refusal("results", [](auto& options) { options.results = 1000; });
  expect_refusal("temperature", [](auto& options) { options.temperature = std::nan(""); });
  expect_refusal("top_k", [](auto& options) { options.top_k = 5; });
  expect_refusal("prefix", [](auto& options) { options.prefixes = {"a", "b"}; });
  expect_refusal("glossary", [](auto& options) { options.glossary = {{"ba", ""}}; });
  EXPECT_THROW(translator.score({"ba"}, {}, {}), std::invalid_argument);
}

TEST(Library, HandsItsMessagesToTheCaller) {
  std::vector<Message> messages;
  const auto caller = std::this_thread::get_id();
  const MessageHandler keep = [&](const Message& message) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    messages.push_back(message);
  };
  ::testing::internal::CaptureStderr();
  Translator translator(kStored / "model", {"--device=cpu", "--threads=1"}, keep);
  TranslateOptions options = translator.options();
  options.min_length = options.max_length = 2;
  EXPECT_TRUE(translator.translate({"", "ba"}, options, {keep, {}})[1].translations[0].cut);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  ASSERT_GE(messages.size(), 2);
  EXPECT_EQ(messages.front().level, Message::Level::kInfo);
  EXPECT_EQ(messages.back().level, Message::Level::kWarning);
  EXPECT_THAT(messages.back().text, HasSubstr("line 2: a translation is cut"));
}

TEST(Library, APollThatThrowsAbandonsTheCall) {
  Translator translator = load({"--quiet"});
  TranslateOptions endless = translator.options();
  endless.min_length = 200;
  int polls = 0;
  const auto poll = [&] {
    if (++polls == 2) throw std::out_of_range("stop");
  };
  // Finishing this would take many minutes.
  EXPECT_THROW(translator.translate(Arguments(200000, "ba"), endless, {{}, poll}),
               std::out_of_range);
  EXPECT_THAT(translator.translate({"ba"}), ElementsAre("three"));
}

TEST(Library, CallsThatWaitTogetherShareABatchButNotTheirFaults) {
  const Arguments flags = {"--device=cpu", "--threads=1"};
  const settings::Request request(settings::kTranslate,
                                  cli::parse_flags(settings::kTranslate, flags));
  std::vector<Message> messages;
  library::Worker worker(request, kStored / "model", messages);
  std::string long_line;
  for (int i = 0; i < 5000; ++i) long_line += "ba ";
  std::vector<std::shared_ptr<library::Call>> calls;
  for (const Arguments& lines : {Arguments{"ba"}, Arguments{"một", long_line}, Arguments{"hai"},
                                 Arguments{"năm", "bốn"}, Arguments{}}) {
    calls.push_back(std::make_shared<library::Call>());
    calls.back()->lines = lines;
  }
  calls[2]->options.results = 2;
  std::vector<std::future<void>> done(calls.size());
  std::ranges::transform(calls, done.begin(), [](auto& call) { return call->done.get_future(); });
  worker.submit(calls);
  for (const std::future<void>& one : done) one.wait();

  EXPECT_EQ(worker.batches(), 2);
  EXPECT_THAT([&] { done[1].get(); },
              ::testing::Throws<BadLine>(::testing::Property(&BadLine::index, ::testing::Eq(1))));
  EXPECT_EQ(calls[0]->results.at(0).translations[0].text, "three");
  EXPECT_EQ(calls[2]->results.at(0).translations.size(), 2);
  EXPECT_EQ(calls[3]->results.at(1).translations[0].text, "four");
}

TEST(Library, ALongCallKeepsItsOrderAcrossBatches) {
  Arguments lines(1200, "ba");
  Arguments expected(1200, "three");
  for (std::size_t i = 0; i < lines.size(); i += 7) {
    lines[i] = "hai";
    expected[i] = "two";
  }
  EXPECT_EQ(load().translate(lines), expected);
}

}  // namespace
}  // namespace baton::testing
