// Sentences, spans and terms in text, with no model.

#include <gmock/gmock.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "src/document/characters.h"
#include "src/document/glossary.h"
#include "src/document/placement.h"
#include "src/document/scan.h"
#include "src/document/sentences.h"
#include "src/document/spans.h"
#include "tests/support/files.h"

namespace baton::document {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Texts = std::vector<std::string>;

Texts texts_of(const std::vector<Span>& spans) {
  Texts texts;
  for (const Span& span : spans) texts.push_back(span.text);
  return texts;
}

std::vector<Span> spans_of(const std::string& line) {
  std::vector<Span> spans = find_spans(line);
  merge_neighbours(line, spans);
  return spans;
}

TEST(Spans, AreFoundWholeAndWithoutThePunctuationAroundThem) {
  for (const std::string span : {"https://example.org/ve?id=42",
                                 "http://vi.wikipedia.org/wiki/Huế_(thành_phố)",
                                 "ftp://10.0.0.1:21/a%20b#c",
                                 "www.example.museum",
                                 "example.com",
                                 "vnexpress.com.vn/",
                                 "bit.ly/3xYz",
                                 "mailto:a@example.org",
                                 "an.nguyen+bill@mail.example.vn",
                                 "o'neil@example.ie",
                                 "@minh_anh",
                                 "#khoahoc",
                                 "<code class=x>a < b. C</code>",
                                 "<script>say(\"<b>\");</script>",
                                 "{name}",
                                 "{0}",
                                 "{}",
                                 "{total:.2f}",
                                 "{{ user.name }}",
                                 "${HOME}",
                                 "%{count}",
                                 "{a}{b}",
                                 "%s",
                                 "%1$s",
                                 "%(name)s",
                                 "%.2f",
                                 "%@",
                                 "<b>",
                                 "</b>",
                                 "<br/>",
                                 "<0>",
                                 "<a href=\"https://example.org/?a>b\" class='x'>",
                                 "<!-- a note. -->",
                                 "{% endif %}",
                                 "<i> <u>",
                                 "😀",
                                 "👍🏽",
                                 "👨‍👩‍👧",
                                 "🇻🇳",
                                 "❤️",
                                 "1️⃣",
                                 "©️",
                                 "🎉 🎉"}) {
    for (const std::string& line : {span, "Xem " + span + " nhé", "Xem (" + span + ").",
                                    "“" + span + "”, và", "Xem " + span + "?"}) {
      EXPECT_THAT(texts_of(spans_of(line)), ElementsAre(span)) << line;
      EXPECT_TRUE(scan(line).spans) << line;
    }
  }
}

TEST(Spans, AreNotFoundInProse) {
  for (const char* line :
       {"Giá tăng 5% so với 3.5%.", "I am 100%sure", "x < y, and y > z", "I <3 you",
        "at 10:30, e.g. in the U.S.", "3 @ 5 each", "Baton™ © Acme #1", "and/or",
        "It ended.Computers came", "&lt; b &gt;", "<2en> ba", "U @-@ Bahn@@ hof", "C#m &#x27;"}) {
    EXPECT_THAT(texts_of(find_spans(line)), ElementsAre()) << line;
  }
}

TEST(Spans, OfAnyLengthEnd) {
  for (const std::string part : {"a", "a.", "<a ", "{", "a@", "%1", "<a \"", "<code a"}) {
    std::string line;
    for (int i = 0; i < 300; ++i) line += part;
    EXPECT_THAT(find_spans(line), ElementsAre()) << part;
  }
  const std::string address = "https://example.org/" + std::string(100000, 'a');
  EXPECT_THAT(texts_of(find_spans(address + ".")), ElementsAre(address));
}

TEST(Spans, AListMarkerKeepsItsIndentation) {
  for (const std::string marker : {"-", "\t*", "•", ">", "##", "  12.", "3)"}) {
    EXPECT_EQ(find_list_marker(marker + " Xem").value_or(Span{}).text, marker);
  }
  for (const char* line :
       {"", " ", "-", "-5 độ", "2024. Năm", "3 con", "1.5 kg", ". Xem", "#a b"}) {
    EXPECT_FALSE(find_list_marker(line)) << line;
  }
}

TEST(Scan, LetsPlainSentencesPass) {
  for (const char* line :
       {"Tôi không biết.", "“Vâng, tôi khỏe!”", "It costs 3.5 million: 20% more...", "Это так?",
        "你好。", "Tôi không biết . ", ""}) {
    EXPECT_FALSE(scan(line).sentences || scan(line).spans) << line;
  }
}

void expect_sentences(const std::string& language, const Texts& expected,
                      const std::string& gap = " ") {
  std::string line;
  for (const std::string& sentence : expected) line += (line.empty() ? "" : gap) + sentence;
  Texts found;
  std::size_t begin = 0;
  for (const std::size_t end : SentenceSplitter(language).ends(line, spans_of(line))) {
    found.emplace_back(trimmed(std::string_view(line).substr(begin, end - begin)));
    begin = end;
  }
  EXPECT_EQ(found, expected);
}

TEST(Sentences, EndAtStopsButNotAtAbbreviationsOrInSpans) {
  expect_sentences("en",
                   {"Mr. Smith met Dr. Jones at 3.30 p.m. today.", "Did he?", "“Yes!”", "OK."});
  expect_sentences("en", {"\"Why?\" she asked.", "It is OK.", "We left."});
  expect_sentences("en", {"It came from NASA.", "They had TV.", "Then it ended."});
  expect_sentences("vi", {"GS. Châu sống ở TP. Hồ Chí Minh.", "Ông ấy khỏe!", "Đúng vậy."});
  expect_sentences("vi", {"tôi ở tp. huế, v.v. và ra.", "đi đâu ?", "tôi khoẻ .", "vâng"});
  expect_sentences("vi", {"Bà đứng ở kia", "Tôi biết", "Và bà đi.", "Rồi thôi"});
  expect_sentences("vi", {"Ông đọc Nhà Tôi xưa, cuốn Những Ngày Xanh và truyện Kiều đã lâu."});
  expect_sentences("vi", {"ba\u0300 ve\u0302\u0300", "Va\u0300 to\u0302i đi"});
  expect_sentences("en", {"They sang Tôi yêu em twice."});
  expect_sentences("en", {"pens, ink etc. cost approx. two pounds... or less today.", "so buy"});
  expect_sentences("en",
                   {"Arthur C. Clarke went to TED.", "We need vitamin D.", "So do I.", "Go."});
  expect_sentences("vi", {"Nó ở IUCN.", "27 năm sau, PGS. Châu đến.", "Xem tr. 5 nhé."});
  expect_sentences("en", {"It is a little app.", "See Fig. 3 for the result.", "56 agree."});
  expect_sentences("fr", {"« Tu viens ? »", "Il dit « oui. »", "Bien."});
  expect_sentences("de", {"Prof. Weber kommt.", "Gut."});
  expect_sentences("no such language", {"One.", "Two."});
  expect_sentences("en", {"See https://example.org/a?B=1.", "{name} is here! 🎉", "Bye."});
  expect_sentences("zh", {"你好。", "我很好！", "谢谢"}, "");
  expect_sentences("en", {"<h1>", "A title</h1><p>", "Some text<br>", "more"}, "");
  for (const char* line : {"Một. Hai", "Một! 2", "你好。我", "a\u2028b", "ठीक है। हाँ"}) {
    EXPECT_TRUE(scan(line).sentences) << line;
  }
}

/// A translation of words and spaces, where target word t attends to source word `attends[t]`.
std::string placed(const std::string& sentence, const std::string& translation,
                   const std::vector<int>& attends, const Texts& stand_ins = {}) {
  std::vector<Hidden> spans;
  for (const Span& span : spans_of(sentence)) spans.push_back({.span = span});
  for (std::size_t i = 0; i < stand_ins.size(); ++i) spans[i].stand_in = stand_ins[i];
  const std::string visible = hide(sentence, spans);
  const auto words_in = [](std::string_view text) {
    int words = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] != ' ' && (i == 0 || text[i - 1] == ' ')) ++words;
    }
    return words;
  };
  for (Hidden& hidden : spans) hidden.position = words_in(visible.substr(0, hidden.offset));
  const int sources = words_in(visible);
  std::vector<float> attention(attends.size() * sources);
  for (std::size_t t = 0; t < attends.size(); ++t) attention[t * sources + attends[t]] = 1;
  std::vector<std::size_t> offsets;
  for (const int position : target_positions(spans, attention, sources, words_in(translation))) {
    std::size_t end = 0;
    for (int t = 0; t < position; ++t) end = translation.find(' ', end + 1);
    offsets.push_back(offset_after(translation, translation.substr(0, end)));
  }
  return restore(translation, sentence, spans, offsets);
}

TEST(Placement, FollowsAttentionAndKeepsTheSpacing) {
  EXPECT_EQ(placed("xe <b>đỏ</b> chạy", "the red car runs", {0, 1, 0, 2}),
            "the <b>red</b> car runs");
  EXPECT_EQ(placed("<i>a <b>b</b></i> c 🎉", "c b a", {2, 1, 0}), "<i>c <b>b</b></i> a 🎉");
  EXPECT_EQ(placed("vui 😀 quá", "so very glad now", {0, 0, 0, 1}), "so very glad 😀 now");
  EXPECT_EQ(placed("a b {x} c d", "one two three four", {}), "one two {x} three four");
  EXPECT_EQ(placed("<p>chào {name}</p>", "hello", {}), "<p>hello {name}</p>");
}

TEST(Placement, PutsSpansWhereTheirStandInsAre) {
  EXPECT_EQ(placed("{a} gửi <u>{b}</u>", "To 26, from 23.", {2, 2, 1, 0}, {"23", "", "26"}),
            "<u>To {b},</u> from {a}.");
  EXPECT_EQ(find_stand_in("at (23).", "23"), 4);
  for (const char* text : {"none", "23 and 23", "123", "23rd", "$23", "23,000", "1.23"}) {
    EXPECT_EQ(find_stand_in(text, "23"), std::string::npos) << text;
  }
}

TEST(Glossary, MatchesWholeWordsAsPeopleTypeThem) {
  const Glossary glossary(std::vector<Term>{{"sức khỏe", "health"},
                                            {"sức", "force"},
                                            {" US ", " Hoa Kỳ "},
                                            {"c++", "C++"},
                                            {"汽车", "car"},
                                            {"sức", "force"}});
  const auto found = [&](const std::string& text) {
    return texts_of(glossary.find(text, find_spans(text)));
  };
  EXPECT_THAT(found("SỨC\u00A0 KHOẺ, su\u031B\u0301c!"), ElementsAre("health", "force"));
  EXPECT_THAT(found("us USA the US's"), ElementsAre("Hoa Kỳ"));
  EXPECT_THAT(found("C++ 我的汽车很好"), ElementsAre("C++", "car"));
  EXPECT_THAT(found("https://example.org/US {sức}"), ElementsAre());
}

TEST(Glossary, RefusesWhatItCouldNotFollow) {
  const auto expect_refusal = [](const Term& second, const std::string& part) {
    EXPECT_THAT(
        [&] {
          Glossary(std::vector<Term>{{"xe", "car"}, second});
        },
        ThrowsMessage<std::invalid_argument>(
            ::testing::AllOf(HasSubstr("entry 2"), HasSubstr(part))));
  };
  expect_refusal({"xe", "van"}, "van");
  expect_refusal({"nhà", " "}, "empty");
  expect_refusal({"nhà", "a\nhouse"}, "one line");
  expect_refusal({"\xFF", "house"}, "UTF-8");
}

TEST(Glossary, IsReadAsSpreadsheetsSaveIt) {
  const testing::TempDir files;
  for (const auto& path :
       {files.write("terms.tsv", "\uFEFFen\tvi\r\n\"car, red\"\txe đỏ\r\n\tnhà\r\n\r\n"),
        files.write("terms.csv", "vi;en\nxe đỏ;car, red\nnhà;\n")}) {
    data::Notes notes;
    const std::vector<Term> terms = read_glossary(path, "vi", "en", {}, notes);
    ASSERT_EQ(terms.size(), 1);
    EXPECT_EQ(terms[0].source, "xe đỏ");
    EXPECT_EQ(terms[0].target, "car, red");
    EXPECT_THAT(notes.all().at(0).text(), HasSubstr("line 3: a term with one side empty"));
  }
}

TEST(Glossary, NamesItsOwnFlagWhenTheColumnsAreInDoubt) {
  const testing::TempDir files;
  const auto path = files.write("terms.csv", "Note,English,Meaning\nnoun,house,nhà\n");
  data::Notes notes;
  const auto read = [&](const Texts& columns) {
    return read_glossary(path, "vi", "en", columns, notes);
  };
  EXPECT_THAT([&] { read({}); },
              ThrowsMessage<std::exception>(HasSubstr("--glossary_columns=1,2")));
  EXPECT_THAT([&] { read({"3"}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("--glossary_columns must")));
  for (const Texts& columns : {Texts{"3", "2"}, Texts{"meaning", "english"}}) {
    const std::vector<Term> terms = read(columns);
    ASSERT_EQ(terms.size(), 1);
    EXPECT_EQ(terms[0].source, "nhà");
    EXPECT_EQ(terms[0].target, "house");
  }
}

}  // namespace
}  // namespace baton::document
