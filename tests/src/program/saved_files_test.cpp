// Every kind of file that the program reads, in the forms in which people save it.

#include <functional>

#include "data/text/text.h"
#include "data/text/utf8.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  data::replace_all(text, from, to);
  return text;
}

std::string in_utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (const char32_t unit : U"\uFEFF" + data::to_code_points(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string decomposed(const std::string& text) {
  return replaced(replaced(replaced(text, "ộ", "o\u0323\u0302"), "á", "a\u0301"), "ả", "a\u0309");
}

struct Form {
  const char* name;
  std::string (*of)(const std::string& clean);
};

using Text = const std::string&;

constexpr Form kForms[] = {
    {"ByteOrderMark", [](Text text) { return "\uFEFF" + text; }},
    {"Crlf", [](Text text) { return replaced(text, "\n", "\r\n"); }},
    {"Utf16FromNotepad", [](Text text) { return in_utf16(replaced(text, "\n", "\r\n"), false); }},
    {"Utf16BigEndian", [](Text text) { return in_utf16(text, true); }},
    {"NoFinalNewline", [](Text text) { return text.substr(0, text.size() - 1); }},
    {"MoreSpaces", [](Text text) { return replaced(replaced(text, " ", "  "), "\n", " \n"); }},
    {"Decomposed", decomposed},
};

/// Trains from Vietnamese to Vietnamese, so that references have accents too.
class SavedFiles : public ::testing::Test {
 protected:
  SavedFiles() {
    for (const std::string set : {"vocab", "train", "dev", "test"}) {
      task_.files().write(set + ".en", task_.read(set + ".vi"));
    }
    task_.files().write("hparams.json", "{\n \"attention\": \"luong\",\n \"dropout\": 0.1\n}\n");
  }

  /// Saves these files in another form, in the folder `name`, beside clean copies of the others.
  fs::path save(const std::string& name, const std::function<std::string(Text)>& form,
                const std::vector<std::string>& files) const {
    for (const std::string& file : all_) {
      const bool changes = std::ranges::count(files, file) > 0;
      task_.files().write((fs::path(name) / file).string(),
                          changes ? form(task_.read(file)) : task_.read(file));
    }
    return task_.path(name);
  }

  Arguments train(const fs::path& folder) const {
    Arguments flags = task_.train("") + Arguments{"--out_dir", folder / "mô hình", "--metrics=chrf",
                                                  "--hparams_path", folder / "hparams.json"};
    for (const std::string set : {"vocab", "train", "dev", "test"}) {
      flags = flags + Arguments{"--" + set + "_prefix", folder / set};
    }
    return flags;
  }

  /// What training and translating give. Log-probabilities show any change in the tokens.
  std::string results(const fs::path& folder, const Arguments& flags = {}) const {
    const std::string trained = succeed(train(folder) + flags).out;
    return trained + read_file(folder / "mô hình/evaluations.jsonl") + translation(folder);
  }

  static std::string translation(const fs::path& folder) {
    return succeed({"translate", "--model", folder / "mô hình", "--device=cpu", "--threads=1",
                    "--output_format=json"},
                   read_file(folder / "test.vi"))
        .out;
  }

  static store::Record scores(const fs::path& references, const std::string& input) {
    return store::Record::parse(succeed({"score", "--json", "--ref", references}, input).out, "");
  }

  ToyTask task_;
  const std::vector<std::string> all_ = {"vocab.vi", "vocab.en", "train.vi",
                                         "train.en", "dev.vi",   "dev.en",
                                         "test.vi",  "test.en",  "hparams.json"};
};

class EveryForm : public SavedFiles, public ::testing::WithParamInterface<Form> {};

TEST_P(EveryForm, GivesTheResultOfCleanFiles) {
  const fs::path clean = save("clean", {}, {});
  const fs::path saved = save("Tài liệu [mới] (2)", GetParam().of, all_);
  ASSERT_NE(read_file(saved / "test.vi"), read_file(clean / "test.vi"));
  EXPECT_EQ(results(saved), results(clean));

  for (const fs::path& folder : {clean, saved}) fs::remove_all(folder / "mô hình");
  EXPECT_EQ(results(saved, {"--vocab_prefix="}), results(clean, {"--vocab_prefix="}));

  for (const store::Record& score : {scores(saved / "test.en", read_file(clean / "test.en")),
                                     scores(clean / "test.en", read_file(saved / "test.en"))}) {
    EXPECT_NEAR(number_in(score, "bleu"), 100, 1e-9);
    EXPECT_EQ(number_in(score, "normalized_lines") > 0, GetParam().of == decomposed);
  }
}

INSTANTIATE_TEST_SUITE_P(SavedFiles, EveryForm, ::testing::ValuesIn(kForms),
                         [](const auto& test) { return test.param.name; });

TEST_F(SavedFiles, UnicodeSpacesPartWordsAndNeverLines) {
  const std::string expected = results(save("clean", {}, {}));
  for (const std::string space : {"\u00A0", "\u2028", "\r"}) {
    const auto form = [&](Text text) { return replaced(text, " ", space); };
    EXPECT_EQ(results(save("a" + space, form, {"train.vi", "train.en", "dev.vi", "test.vi"})),
              expected);
  }
}

TEST_F(SavedFiles, EmptyLinesNeverShiftThePairs) {
  const fs::path gaps = save("gaps", {}, {});
  task_.files().write("gaps/train.vi", "\nmột\n \n" + task_.read("train.vi") + "\n");
  task_.files().write("gaps/train.en", "hai\n\n\n" + task_.read("train.en") + "\n");
  EXPECT_EQ(results(gaps), results(save("clean", {}, {})));
}

TEST_F(SavedFiles, WhatIsNotTextIsNamedWithItsLine) {
  const fs::path clean = save("clean", {}, {});
  succeed(train(clean));
  const Arguments translate = {"translate", "--model", clean / "mô hình", "--device=cpu"};
  for (const std::string& bad : {std::string("kh\xF4ng"), std::string("\x7F"
                                                                      "ELF\0\1",
                                                                      6)}) {
    const auto form = [&](Text text) { return std::string(text).insert(text.find('\n') + 1, bad); };
    for (const std::string& file : all_) {
      expect_failure(run_baton(train(save("bad", form, {file}))), 1, {file + ", line 2: "});
    }
    const std::string text = task_.read("test.en");
    expect_failure(run_baton(translate, form(text)), 1, {"standard input, line 2: "});
    expect_failure(run_baton({"score", "--ref", clean / "test.en"}, form(text)), 1,
                   {"standard input, line 2: "});
    expect_failure(run_baton({"score", "--ref", save("bad", form, all_) / "test.en"}, text), 1,
                   {"test.en, line 2: "});
  }
}

TEST_F(SavedFiles, LinesThatEndInCrAloneAreRefused) {
  const auto form = [](Text text) { return replaced(text, "\n", "\r"); };
  expect_failure(run_baton(train(save("both", form, {"train.vi", "train.en"}))), 1,
                 {"train.vi", "carriage returns", "tr '\\r' '\\n'"});
  // JSON has no lines to count.
  const fs::path folder = save("json", form, {"hparams.json"});
  succeed(train(folder));
  expect_failure(run_baton({"translate", "--model", folder / "mô hình", "--device=cpu"},
                           form(task_.read("test.vi"))),
                 1, {"standard input", "carriage returns"});
}

}  // namespace
}  // namespace baton::testing
