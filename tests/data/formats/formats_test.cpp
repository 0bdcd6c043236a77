// TSV, CSV, JSON Lines and TMX, as the usual tools save them.

#include <fmt/format.h>
#include <sys/stat.h>

#include <string>
#include <thread>
#include <vector>

#include "data/formats/pair_source.h"
#include "data/io/line_reader.h"
#include "tests/data/expect_error.h"
#include "tests/data/packing.h"
#include "tests/support/files.h"

namespace baton::data {
namespace {

using Lines = std::vector<std::string>;
using ::testing::Contains;
using ::testing::ElementsAre;
using testing::expect_error;
using ::testing::HasSubstr;

class Formats : public ::testing::Test {
 protected:
  /// Each pair as "source>target". It also sets `lines_` and `notes_`.
  Lines read(const std::filesystem::path& path) {
    Notes notes;
    const auto reader = open_pairs(path, options_, notes);
    Lines pairs;
    lines_.clear();
    for (std::string source, target; reader->next(source, target);) {
      pairs.push_back(fmt::format("{}>{}", source, target));
      lines_.push_back(reader->line());
    }
    notes_.clear();
    for (const Notes::Note& note : notes.all()) notes_.push_back(note.text());
    return pairs;
  }
  Lines read(const std::string& name, const std::string& text) {
    return read(dir_.write(name, text));
  }
  Lines tsv(const std::string& text) { return read("set.tsv", text); }
  Lines csv(const std::string& text) { return read("set.csv", text); }
  Lines jsonl(const std::string& text) { return read("set.jsonl", text); }
  Lines tmx(const std::string& units, const std::string& prolog = "") {
    return read("set.tmx",
                prolog + "<tmx version='1.4'><header/><body>\n" + units + "</body></tmx>");
  }

  void expect_refused(const std::string& name, const std::string& text,
                      std::initializer_list<std::string> parts) {
    expect_error([&] { read(name, text); }, parts);
  }
  void expect_note(const std::string& part) const {
    EXPECT_THAT(notes_, Contains(HasSubstr(part)));
  }

  testing::TempDir dir_;
  FormatOptions options_ = {.languages = {"vi", "en"}};
  std::vector<std::int64_t> lines_;
  Lines notes_;
};

std::string variant(const std::string& language, const std::string& text) {
  return fmt::format("<tuv xml:lang='{}'><seg>{}</seg></tuv>", language, text);
}

std::string unit(const std::string& vi, const std::string& en) {
  return "<tu>" + variant("vi", vi) + variant("en", en) + "</tu>\n";
}

const Lines kPairs = {"Vâng, tôi khỏe.>Yes, I am well.", "Nói \"không\"; đi>Say \"no\"; go",
                      "Chào>Hello"};

/// `kPairs` from each tool, with the name that it gives the file.
const testing::NamedFiles kSaved = {
    {"paste.tsv",
     "Vâng, tôi khỏe.\tYes, I am well.\nNói \"không\"; đi\tSay \"no\"; go\nChào\tHello\n"},
    {"excel.txt",
     "\"Vâng, tôi khỏe.\"\t\"Yes, I am well.\"\r\n\"Nói \"\"không\"\"; đi\"\t\"Say \"\"no\"\"; "
     "go\"\r\nChào\tHello\r\n"},
    {"excel.csv",
     "\uFEFFMy corpus,,\r\n,,\r\nSTT,English,Tiếng Việt\r\n1,\"Yes, I am well.\",\"Vâng, tôi "
     "khỏe.\"\r\n,,\r\n"
     "2,\"Say \"\"no\"\"; go\",\"Nói \"\"không\"\"; đi\"\r\n3,Hello,Chào\r\n,,\r\n"},
    {"europe.CSV",
     "sep=;\nVâng, tôi khỏe.;Yes, I am well.\n\"Nói \"\"không\"\"; đi\";\"Say \"\"no\"\"; "
     "go\"\nChào;Hello"},
    {"mac.csv",
     "vi,en\r\"Vâng, tôi khỏe.\",\"Yes, I am well.\"\r\"Nói \"\"không\"\"; đi\",\"Say \"\"no\"\"; "
     "go\"\rChào,Hello"},
    {"pandas.csv",
     ",0,1\n0,\"Vâng, tôi khỏe.\",\"Yes, I am well.\"\n1,\"Nói \"\"không\"\"; đi\",\"Say "
     "\"\"no\"\"; go\"\n2,Chào,Hello\n"},
    {"numbered.tsv",
     "1\tVâng, tôi khỏe.\tYes, I am well.\n2\tNói \"không\"; đi\tSay \"no\"; go\n3\tChào\tHello\n"},
    {"write_csv.csv", R"("","V1","V2"
"1","Vâng, tôi khỏe.","Yes, I am well."
"2","Nói ""không""; đi","Say ""no""; go"
"3","Chào","Hello"
)"},
    {"write_table.tsv",
     "\"en\"\t\"vi\"\n\"1\"\t\"Yes, I am well.\"\t\"Vâng, tôi khỏe.\"\n"
     "\"2\"\t\"Say \\\"no\\\"; go\"\t\"Nói \\\"không\\\"; đi\"\n\"3\"\t\"Hello\"\t\"Chào\"\n"},
    {"write_table.txt", R"("en" "vi"
"1" "Yes, I am well." "Vâng, tôi khỏe."
"2" "Say \"no\"; go" "Nói \"không\"; đi"
"3" "Hello" "Chào"
)"},
    {"readr.tsv",
     "en\tvi\nYes, I am well.\tVâng, tôi khỏe.\nSay \"\"no\"\"; go\tNói \"\"không\"\"; "
     "đi\nHello\tChào\n"},
    {"hugging_face.jsonl",
     R"({"id":"0","translation":{"en":"Yes, I am well.","vi":"V\u00e2ng, tôi khỏe."}}
{"id":"1","translation":{"vi":"Nói \"không\"; đi","en":"Say \"no\"; go"}}

{"translation":{"en":"Hello","vi":"Chào"},"id":"2"})"},
    {"records.json", R"({"source": "Vâng, tôi khỏe.", "target": "Yes, I am well.", "score": 0.5}
{"source": "Nói \"không\"; đi", "target": "Say \"no\"; go", "score": null}
{"source": "Chào", "target": "Hello", "tags": ["a", {"b": []}]}
)"},
    {"opus.tmx", R"(<?xml version="1.0" encoding="UTF-16"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en"/><body>
<tu><prop type="x">note</prop><tuv xml:lang="EN-US"><seg>Yes, I am <hi>well</hi>.</seg></tuv>
  <tuv xml:lang="de"><seg>Ja</seg></tuv><tuv xml:lang="vi-VN"><seg>V&#226;ng, tôi khỏe.</seg></tuv></tu>
<tu><tuv lang="vi"><seg>Nói &quot;không&quot;; đi</seg></tuv>
  <tuv lang="en"><seg><![CDATA[Say "no"; go]]></seg></tuv></tu>
<tu><tuv xml:lang="vi"><seg><bpt i="1">&lt;b></bpt>Chào<ept i="1">&lt;/b></ept></seg></tuv>
  <tuv xml:lang="en"><seg>Hello<ph/></seg></tuv></tu>
</body></tmx>)"}};

TEST_F(Formats, EveryToolsFileGivesTheSamePairs) {
  for (const auto& [name, text] : kSaved) {
    EXPECT_EQ(read(name, text), kPairs) << name;
    for (const std::string suffix : testing::kPackings) {
      EXPECT_EQ(read(name + suffix, testing::pack(suffix, text)), kPairs) << name << suffix;
    }
  }
}

TEST_F(Formats, APipeIsKnownByItsContent) {
  const auto path = dir_ / "pipe";
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  for (const auto& saved : kSaved) {
    const std::jthread writer([&] { dir_.write("pipe", saved.second); });
    EXPECT_EQ(read(path), kPairs) << saved.first;
  }
}

TEST_F(Formats, AHeaderIsUnderstoodInItsUsualSpellings) {
  for (const char* header : {"en-US\tvi-VN",
                             "EN_us\tVI",
                             "eng\tvie",
                             "eng_Latn\tvie_Latn",
                             " English \tVietnamese:",
                             "English (United States)\tVietnamese (Vietnam)",
                             "Tiếng Anh\tTIẾNG VIỆT",
                             "en\tvn",
                             "text_en\ttext_vi",
                             "EnglishSentence\tVietnameseSentence",
                             "translation.en\ttranslation.vi",
                             "Source (en)\tTarget (vi)",
                             "Target text\tSource text",
                             "tgt\tsrc",
                             "Translation\tOriginal",
                             "English\tTranslation",
                             "Bản dịch\tCâu gốc",
                             "# en\tvi",
                             "raw_en\traw_vi",
                             "Text in English\tText in Vietnamese",
                             "English words/sentences\tVietnamese meaning",
                             "Anh\tViệt",
                             "english\tvietnam",
                             "Englisch\tVietnamesisch",
                             "英语\t越南语",
                             "targets\tinputs",
                             "Source\tTarget\nen\tvi"}) {
    EXPECT_THAT(tsv(std::string(header) + "\nyes\tvâng\n"), ElementsAre("vâng>yes")) << header;
  }
  expect_note("line 2: tab-separated, with this header; vi is column 2 'vi' and en is column 1");
  for (const char* header : {"source,en_id,en,vi", "url,en_score,target,source",
                             "id,de,title_en,title_vi", ",Unnamed: 0,en,vi"}) {
    EXPECT_THAT(csv(std::string(header) + "\nweb,7,yes,vâng\n"), ElementsAre("vâng>yes")) << header;
  }
  EXPECT_THAT(csv(",Unnamed: 0,0,1\n0,0,vâng,yes\n"), ElementsAre("vâng>yes"));
  EXPECT_THAT(jsonl(R"({"caption_en": "yes", "caption_vi": "vâng"})"), ElementsAre("vâng>yes"));
  EXPECT_THAT(csv("src_lang,tgt_lang,src,tgt\nvi,en,vâng,yes\nvi,en,a,b\n"),
              ElementsAre("vâng>yes", "a>b"));
  options_.languages = {"pt-BR", "pt-PT"};
  EXPECT_THAT(csv("pt_PT,pt_BR\na,b\n"), ElementsAre("b>a"));
  options_.languages = {"de", "fr"};
  EXPECT_THAT(csv("Français,Deutsch\na,b\n"), ElementsAre("b>a"));
}

TEST_F(Formats, APairIsNotTakenForAHeader) {
  for (const std::string first : {"Tiếng Anh\tEnglish", "de\tto", "nguồn\tsource", "1\tone",
                                  "Anh\tHe", "Anh nói tiếng Việt\tYou speak Vietnamese",
                                  "Tiếng Anh và tiếng Việt\tEnglish and Vietnamese"}) {
    EXPECT_EQ(tsv(first + "\na\tb\n").size(), 2) << first;
  }
  options_.languages = {"es", "de"};
  EXPECT_THAT(tsv("de nada\tes ist nichts\n"), ElementsAre("de nada>es ist nichts"));
  options_.languages = {"vi", "en"};
  options_.numbers = {4, 3};
  EXPECT_THAT(tsv("eng\tvie\ta\tb\neng\tvie\tc\td\n"), ElementsAre("b>a", "d>c"));
}

TEST_F(Formats, AmbiguousColumnsAreShownWithTheFlag) {
  expect_refused("a.csv", "x,y,z\np,q,r\n",
                 {"line 1", "1 = 'x', 2 = 'y', 3 = 'z'", "--tsv_columns"});
  expect_refused("a.csv", "id,left,right\n1,a,b\n", {"line 1", "3 = 'right'", "--tsv_columns"});
  expect_refused("a.tsv", "en\tde\na\tb\n", {"line 1", "which column is vi", "2 = 'de'"});
  expect_refused("a.csv", "English,Meaning\na,b\n", {"line 1", "2 = 'Meaning'", "--tsv_columns"});
  expect_refused("a.csv", "source,de,en\nted,a,b\n", {"which column is vi", "2 = 'de'"});
  expect_refused("a.csv", "src,tgt,vi_len,en_len\na,b,1,1\n", {"4 = 'en_len'", "--tsv_columns"});
  expect_refused("a.csv", "q_en,q_vi,a_en,a_vi\na,b,c,d\n", {"4 = 'a_vi'", "--tsv_columns"});
  expect_refused("a.csv", "vi,en-US,en-GB\na,b,c\n", {"3 = 'en-GB'", "--tsv_columns"});
  expect_refused("a.jsonl", R"({"q": "a", "r": "b"})", {"line 1", "2 = 'r'", "--tsv_columns"});
  options_.numbers = {3, 2};
  EXPECT_THAT(csv("id,left,right\n1,a,b\n"), ElementsAre("b>a"));
  EXPECT_THAT(jsonl(R"({"id": 1, "q": "a", "r": "b"})"), ElementsAre("b>a"));
  options_.numbers = {};
  options_.names = {"Right", "left"};
  EXPECT_THAT(csv("left,right\na,b\n"), ElementsAre("b>a"));
  EXPECT_THAT(jsonl(R"({"data": {"left": "a", "right": "b"}})"), ElementsAre("b>a"));
  expect_refused("a.csv", "vi,en\na,b\n", {"no header has both 'Right' and 'left'", "1 = 'vi'"});
}

TEST_F(Formats, AHeaderThatTheRowsContradictIsAmbiguous) {
  expect_refused("a.csv", "src_lang,tgt_lang,src,tgt\nen,vi,yes,vâng\n",
                 {"4 = 'tgt'", "--tsv_columns"});
  expect_refused("a.jsonl", R"({"from": "en", "to": "vi", "source": "yes", "target": "vâng"})",
                 {"4 = 'target'", "--tsv_columns"});
  expect_refused("a.csv", "src_lang,tgt_lang,src,tgt\nvi,en,a,b\nen,vi,c,d\n", {"--tsv_columns"});
  for (const std::string header : {"id,translation", ",0"}) {
    expect_refused("a.csv", header + "\n0,a\n1,b\n2,c\n", {"line 1", "one column of text"});
  }
  csv("0,a\n1,b\n2,c\n3,d\n");
  expect_note("line 1: row numbers are read as sentences");
  options_.languages = {"id", "en"};
  expect_refused("a.csv", "id,source,target\n1,a,b\n2,c,d\n3,e,f\n",
                 {"2 = 'source'", "--tsv_columns"});
  std::string records;
  for (int i = 0; i < 3; ++i)
    records += fmt::format(R"({{"id": {}, "src": "a", "tgt": "b"}})"
                           "\n",
                           i);
  expect_refused("a.jsonl", records, {"2 = 'src'", "--tsv_columns"});
  EXPECT_THAT(csv("id,en\nya,yes\n"), ElementsAre("ya>yes"));
}

TEST_F(Formats, WhatMayBeNoSentenceGetsAWarning) {
  std::string rows;
  for (int i = 0; i < 20; ++i) rows += "xin chào\thello\n";
  tsv(rows);
  EXPECT_THAT(notes_, ElementsAre());
  EXPECT_EQ(tsv("question\tanswer\n" + rows + "không\t#NAME?\nNA\tno\nNA\tNA\n").size(), 24);
  EXPECT_THAT(notes_,
              ElementsAre(HasSubstr("line 1: the first row is read as a pair"),
                          ::testing::ContainsRegex("line 22: a cell such as NA.*2 in all")));
}

TEST_F(Formats, ABinaryTableIsRefusedByName) {
  expect_refused("train.parquet", "PAR1\x15\x90", {".parquet files are not read", "JSON Lines"});
}

TEST_F(Formats, AQuotedCellWithALineBreakOrATabIsOnePair) {
  EXPECT_THAT(tsv("\"a\r\nb\"\t\"c\n\nd\"\r\n\"e\tf\"\tg\nh\t\"i\nj\"\nk\tl\n"),
              ElementsAre("a b>c  d", "e\tf>g", "h>i j", "k>l"));
  EXPECT_THAT(lines_, ElementsAre(1, 5, 6, 8));
  expect_note("line 1: a text with line breaks is read as one line (3 in all)");
  EXPECT_THAT(csv("\"a\tb\",c\n\"d,e\nf\", \"g\"\n"), ElementsAre("a\tb>c", "d,e f>g"));
  EXPECT_THAT(csv("vi,en\r\"a\nb\",c\rd,e\r"), ElementsAre("a b>c", "d>e"));
}

TEST_F(Formats, QuotationMarksOfAFileThatQuotesNothingAreText) {
  EXPECT_THAT(tsv("\"a.\tb.\nc.\"\td.\ne\tf\n"), ElementsAre("\"a.>b.", "c.\">d.", "e>f"));
  EXPECT_THAT(tsv("\"a\tb\"\n\"c\" d\te\n\"f, g\"\t\"h\"\n\"i\tj\n"),
              ElementsAre("\"a>b\"", "\"c\" d>e", "\"f, g\">\"h\"", "\"i>j"));
  EXPECT_THAT(tsv("a\t\"b\n\nc\td\"\n"), ElementsAre("a>\"b", "c>d\""));
  EXPECT_THAT(tsv("a \"b\"\tc\nx = \"\"\ty\n"), ElementsAre("a \"b\">c", "x = \"\">y"));
  EXPECT_THAT(tsv("\"a\tb\rc\td\r"), ElementsAre("\"a>b", "c>d"));
  options_.quotes = Quotes::kKeep;
  EXPECT_THAT(tsv("\"a, b\"\tc\n"), ElementsAre("\"a, b\">c"));
  options_.quotes = Quotes::kRemove;
  EXPECT_THAT(tsv("\"a\"\tb\nc\td\n"), ElementsAre("a>b", "c>d"));
}

TEST_F(Formats, WhatATableSkipsIsCountedWithItsLine) {
  EXPECT_THAT(
      csv("Corpus\nSaved by,me\n\nvi,en\na,b\n\n5\" disk,c\n\uFEFFen,vi\nd,e\nTotal: 3\n\n"),
      ElementsAre("a>b", "5\" disk>c", "e>d"));
  expect_note("line 1: a row above the table is skipped (2 in all)");
  expect_note("line 3: an empty row is skipped (2 in all)");
  expect_note("line 7: a row's quotation marks are not as CSV has them");
  expect_note("line 8: a repeat of the header");
  expect_note("line 10: a last row of one cell");
  EXPECT_THAT(tsv("A title\n\na\tb\n"), ElementsAre("a>b"));
  EXPECT_THAT(csv("\"vi\",\"en\"\n\"a\",NA\n\"NA\",\"b\"\n"), ElementsAre("a>", "NA>b"));
}

TEST_F(Formats, ARowOfTheWrongWidthIsRefused) {
  expect_refused("a.csv", "vi,en\na,b\nc, d,e\n", {"line 3", "3 comma-separated fields, not 2"});
  expect_refused("a.csv", "vi;en\na\nb;c\n", {"line 2", "no semicolon"});
  expect_refused("a.txt", "One, two.\nThree, four.\n", {"line 1", "no tab"});
  expect_refused("a.csv", "vi,en\n\"a\n" + std::string(1000, '\n') + "b\",c\n", {"line 2"});
}

TEST_F(Formats, RowsPastTheSampleAreReadAlike) {
  std::string table = "vi,en\n";
  std::string records;
  std::string units;
  Lines pairs;
  for (int i = 0; i < 1500; ++i) {
    table += fmt::format("\"câu,\n{0}\",line {0}\n", i);
    records += fmt::format("{{\"en\": \"line {0}\", \"vi\": \"câu, {0}\"}}\n", i);
    units += unit(fmt::format("câu, {}", i), fmt::format("line {}", i));
    pairs.push_back(fmt::format("câu, {0}>line {0}", i));
  }
  EXPECT_EQ(csv(table), pairs);
  EXPECT_EQ(lines_.back(), 3000);
  EXPECT_EQ(jsonl(records), pairs);
  EXPECT_EQ(lines_.back(), 1500);
  EXPECT_EQ(tmx(units), pairs);
  EXPECT_EQ(lines_.back(), 1501);
}

TEST_F(Formats, JsonLinesNamesWhatIsMissingOrWrong) {
  EXPECT_THAT(
      jsonl("{\"en\": \"a\"}\n{\"vi\": 7, \"en\": null}\n{\"vi\": \"b\\nc\", \"en\": \"d\"}"),
      ElementsAre(">a", "7>", "b c>d"));
  expect_note("line 1: a record has no text under 'vi'");
  EXPECT_THAT(jsonl(R"(["a", "b"])"), ElementsAre("a>b"));
  const std::string good = "{\"vi\": \"a\", \"en\": \"b\"}\n";
  expect_refused("a.jsonl", good + "{\"vi\": \"a", {"line 2", "not valid JSON"});
  expect_refused("a.jsonl", good + R"({"vi": "a", "vi": "b"})", {"line 2", "'vi' twice"});
  expect_refused("a.jsonl", good + R"({"vi": "\u0000"})", {"line 2", "not text"});
  expect_refused("a.json", "[\n " + good + "]", {"line 1", "is a JSON array", "jq -c"});
  expect_refused("a.jsonl", good + "{\"a\":" + std::string(40, '['), {"line 2", "32 levels"});
}

TEST_F(Formats, TmxNamesWhatIsMissingOrWrong) {
  EXPECT_THAT(
      tmx(unit("a", "b") + "<tu>" + variant("vi", "c") + "</tu>\n" + unit("d<ph>x</ph>", "")),
      ElementsAre("a>b", "d>"));
  expect_note("line 3: a unit that lacks one of the two languages is skipped");
  expect_note("line 4: an inline formatting code is left out");
  const std::string three =
      "<tu>" + variant("vi", "a") + variant("en-US", "b") + variant("en-GB", "c") + "</tu>";
  expect_error([&] { tmx(three); }, {"line 2", "'en-GB'", "--tsv_columns=vi,en-US"});
  expect_error([&] { tmx(unit("a & b", "c")); }, {"line 2", "not well-formed"});
  expect_refused("a.tmx", "<tmx><body>" + unit("a", "b"), {"line 2", "incomplete"});
  expect_refused("a.xml", "<?xml version='1.0'?><xliff/>", {"not TMX", "'xliff'"});
  options_.names = {"vi", "en-GB"};
  EXPECT_THAT(tmx(three), ElementsAre("a>c"));
  options_ = {.languages = {"de", "en"}};
  expect_error([&] { tmx(unit("a", "b")); }, {"no unit has both de and en", "'en', 'vi'"});
}

TEST_F(Formats, TmxNeverLoadsAnOutsideEntity) {
  const std::string text = dir_.write("outside.txt", "outside").string();
  const std::string dtd = dir_.write("outside.dtd", "<!ENTITY e 'outside'>").string();
  const std::string units = unit("&e;", "b");
  expect_error([&] { tmx(units, "<!DOCTYPE tmx [<!ENTITY e SYSTEM '" + text + "'>]>"); },
               {"line 2", "outside the file"});
  expect_error([&] { tmx(units, "<!DOCTYPE tmx SYSTEM '" + dtd + "'>"); },
               {"line 2", "'e' is not defined"});
  EXPECT_THAT(tmx(units, "<!DOCTYPE tmx [<!ENTITY e 'inside'>]>"), ElementsAre("inside>b"));
}

TEST_F(Formats, TmxHasLimits) {
  const std::string endless(kMaxLineBytes + (std::size_t{1} << 18), 'x');
  expect_error([&] { tmx(unit(endless, "b")); }, {"limit of 4 MiB"});
  expect_error([&] { tmx("<!--" + endless); }, {"limit of 4 MiB"});
  std::string nested;
  for (int i = 0; i < 40; ++i) nested += "<hi>";
  expect_error([&] { tmx(nested); }, {"32 levels"});
}

TEST_F(Formats, OneOfTwoFilesMayEndInMoreBlankLines) {
  const auto count = [&](const std::string& source, const std::string& target) {
    Notes notes;
    const auto reader =
        open_paired_files(dir_.write("a.vi", source), dir_.write("a.en", target), notes);
    int pairs = 0;
    for (std::string one, other; reader->next(one, other);) ++pairs;
    notes_ = {notes.all().at(0).text()};
    return pairs;
  };
  EXPECT_EQ(count("a\nb\n\n", "c\nd"), 2);
  expect_note("a.vi, line 3: a blank line");
  EXPECT_EQ(count("a\nb\n", "c\nd\r\n \r\n\r\n"), 2);
  expect_note("a.en, line 3: a blank line past the end of the other file is skipped (2 in all)");
  expect_error([&] { count("a\n\nb\n", "c\nd\n"); }, {"a.vi has 3 lines", "a.en has 2"});
  expect_error([&] { count("a\n", "c\n\nd\n"); }, {"a.vi has 1 line", "a.en has 3"});
}

}  // namespace
}  // namespace baton::data
