// The limits that docs/limits.md states: input up to them works, and input past them is refused.

#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

/// Gives the program what a shell command writes. Only a reader that stops by itself ends on
/// endless input.
Outcome fed_by(const std::string& producer, const Arguments& arguments) {
  return Process(Arguments{"sh", "-c", producer + " 2>/dev/null | \"$@\"", "sh"} +
                 baton_command(arguments))
      .wait();
}

class Limits : public ::testing::Test {
 protected:
  Arguments train(const Arguments& more = {}) const { return task_.train("model") + more; }
  Arguments translate(const Arguments& more = {}) const {
    return Arguments{"translate", "--model", task_.path("model"), "--device=cpu", "--threads=1"} +
           more;
  }

  ToyTask task_;
};

TEST_F(Limits, EndAnEndlessLine) {
  succeed(train());
  for (const Arguments& command : {translate(), {"score", "--ref", task_.path("test.en")}}) {
    expect_failure(fed_by("tr '\\0' a </dev/zero", command), 1, {"line 1", "4 MiB"});
  }
}

TEST_F(Limits, EndAnEndlessVocabulary) {
  fs::remove(task_.path("vocab.vi"));
  fs::create_symlink("/dev/stdin", task_.path("vocab.vi"));
  expect_failure(fed_by("yes", train()), 1, {"vocab.vi", "4194304 tokens"});
  expect_failure(fed_by("yes " + std::string(10000, 'a'), train()), 1, {"vocab.vi", "256 MiB"});
}

TEST_F(Limits, HoldForEveryJsonFile) {
  const std::string deep = task_.files().write("deep.json", repeated("[", 100000));
  const std::string wide =
      task_.files().write("wide.json", "{" + repeated(R"("a":1,)", 16384) + R"("a":1})");
  succeed(train());
  for (const Arguments& command : {train({"--hparams_path"}),
                                   train({"--plan"}),
                                   {"plan", "--preset=tutorial", "--cluster"},
                                   {"report", "--model", task_.path("model"), "--plan_json"}}) {
    SCOPED_TRACE(command.back());
    expect_failure(run_baton(command + Arguments{deep}), 1, {deep, "32 levels"});
    expect_failure(run_baton(command + Arguments{wide}), 1, {wide, "16384 keys"});
    expect_failure(fed_by("yes '        '", command + Arguments{"/dev/stdin"}), 1,
                   {"4194304 bytes"});
  }
}

TEST_F(Limits, AllowTheWidestBeamAndTheLongestSentence) {
  succeed(train());
  const Arguments widest = {"--beam_width=256", "--num_translations_per_input=256"};
  EXPECT_EQ(split_lines(succeed(translate(widest), "một hai ba\n").out).size(), 256);
  expect_failure(run_baton(translate({"--beam_width=257"})), 2, {"--beam_width", "256"});

  const Outcome longest = succeed(translate({"--output_format=json", "--tgt_max_len_infer=2"}),
                                  repeated("hai ", 4095) + "ba\n");
  const auto answer = store::Record::parse(longest.out, "the output");
  EXPECT_EQ(answer.find<std::vector<std::string>>("source_tokens")->size(), 4096);
  expect_failure(run_baton(translate(), repeated("hai ", 4097)), 1, {"line 1", "4096"});
}

TEST_F(Limits, RefuseAHugeLineBeforeCuttingItIntoPieces) {
  succeed(train({"--vocab_prefix="}));
  const std::string line = repeated("hai", 100000) + "\n";
  const Outcome outcome = run_baton(translate(), "ba\n" + line);
  expect_failure(outcome, 1, {"line 2", "300000 bytes", "--src_max_len_infer"});
  EXPECT_EQ(split_lines(outcome.out).size(), 1);
  EXPECT_THAT(succeed(translate({"--src_max_len_infer=5"}), line).err, HasSubstr("are cut"));
}

TEST_F(Limits, ReportAModelThatCannotFitBeforeTheFirstStep) {
  expect_failure(run_baton(train({"--num_units=16384", "--num_layers=32", "--optimizer=adam",
                                  "--memory_limit_mb=1000"})),
                 1, {"do not fit", "for weights", "--num_units"});
  EXPECT_FALSE(fs::exists(task_.path("model")));
}

}  // namespace
}  // namespace baton::testing
