// Help, completion, and output that is not a terminal.

#include <gmock/gmock.h>

#include <sstream>

#include "src/cli/flags.h"
#include "tests/support/program.h"

namespace baton::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

const std::map<std::string, settings::Command> kCommands = {
    {"doctor", settings::kDoctor},       {"train", settings::kTrain},
    {"translate", settings::kTranslate}, {"score", settings::kScore},
    {"bench", settings::kBench},         {"plan", settings::kPlan},
    {"compare", settings::kCompare},     {"report", settings::kReport},
    {"average", settings::kAverage},     {"serve", settings::kServe},
    {"import", settings::kImport},       {"export", settings::kExport}};

Arguments complete(const Arguments& words) {
  const Outcome outcome = run_baton(Arguments{"--complete"} + words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return split_lines(outcome.out);
}

/// The flags of each example in a command's help that names the command.
std::vector<Arguments> examples_of(const std::string& command) {
  const std::string help = run_baton({command, "--help"}).out;
  const std::size_t begin = help.find("Examples:");
  std::istringstream words(help.substr(begin, help.find("\n\n", begin) - begin));
  std::vector<Arguments> examples;
  for (std::string word; words >> word;) {
    if (word == "baton") {
      examples.emplace_back();
    } else if (word == "<" || word == ">") {
      words >> word;
    } else if (!examples.empty() && word != "\\" && word != command) {
      examples.back().push_back(word);
    }
  }
  return examples;
}

TEST(Help, HasExamplesForEveryCommandWhoseFlagsAreValid) {
  const std::string overview = run_baton({"--help"}).out;
  EXPECT_THAT(overview, HasSubstr("\nUsing a model:\n  translate "));
  for (const std::string& name : complete({"help", ""})) {
    EXPECT_THAT(overview, HasSubstr("\n  " + name + " "));
    const settings::Command command = kCommands.at(name);
    const std::vector<Arguments> examples = examples_of(name);
    EXPECT_GE(examples.size(), 2) << name;
    for (const Arguments& flags : examples) {
      EXPECT_NO_THROW(settings::Request(command, cli::parse_flags(command, flags)).resolve());
    }
  }
}

TEST(Completion, OffersCommandsFlagsAndValues) {
  EXPECT_EQ(complete({"help", ""}).size(), kCommands.size());
  EXPECT_THAT(complete({"tra"}), ElementsAre("train", "translate"));
  EXPECT_THAT(complete({"translate", "--beam-w"}), ElementsAre("--beam_width="));
  EXPECT_THAT(complete({"--num_un"}), ElementsAre("--num_units="));
  EXPECT_THAT(complete({"score", "--js"}), ElementsAre("--json"));
  EXPECT_THAT(complete({"score", "--json", "--lowerc"}), ElementsAre("--lowercase"));
  EXPECT_THAT(complete({"score", "--num_un"}), IsEmpty());
  EXPECT_THAT(complete({"bench", "--device", "="}), ElementsAre("auto", "cpu", "cuda"));
  EXPECT_THAT(complete({"bench", "--device", "=", "c"}), ElementsAre("cpu", "cuda"));
  EXPECT_THAT(complete({"bench", "--device", "cp"}), ElementsAre("cpu"));
  EXPECT_THAT(complete({"bench", "--device=cp"}), ElementsAre("--device=cpu"));
  EXPECT_THAT(complete({"train", "--residual", "=", "f"}), ElementsAre("false"));
}

TEST(Completion, LeavesFileNamesToTheShell) {
  EXPECT_THAT(complete({"translate", "--model", ""}), IsEmpty());
  EXPECT_THAT(complete({"translate", "--model", "=", "ru"}), IsEmpty());
  EXPECT_THAT(complete({"nonsense", "--"}), IsEmpty());
  EXPECT_THAT(complete({}), IsEmpty());
}

TEST(Completion, KnowsEveryFlagThatDoesSomething) {
  for (const auto& [name, command] : kCommands) {
    const Arguments flags = complete({name, "--"});
    for (const settings::Option& option : settings::all_options()) {
      if ((option.commands & command) == 0 || option.role >= settings::Role::kIgnored) continue;
      EXPECT_THAT(flags,
                  Contains("--" + std::string(option.name) + (option.is_switch() ? "" : "=")));
    }
  }
}

Outcome in_shell(const std::string& script, const Arguments& arguments) {
  return Process(Arguments{"bash", "-c", script, "bash"} + baton_command(arguments)).wait();
}

TEST(Pipes, AReaderThatLeavesEndsTranslationQuietly) {
  const std::string model = BATON_SRC_TESTS_DIR "/store/version1/model";
  const Outcome outcome = in_shell("yes ba | \"$@\" | head -n 1",
                                   {"translate", "--device=cpu", "--threads=1", "--model", model});
  EXPECT_EQ(outcome.out, "three\n");
  EXPECT_THAT(outcome.err, Not(HasSubstr("error")));
}

TEST(Pipes, OutputThatCannotBeWrittenIsAnErrorWithoutColour) {
  const Outcome outcome = in_shell("NO_COLOR= TERM=xterm \"$@\" > /dev/full", {"--version"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.err, "error: cannot write to standard output: No space left on device\n");
}

}  // namespace
}  // namespace baton::testing
