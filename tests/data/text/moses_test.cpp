#include "data/text/moses.h"

#include <gtest/gtest.h>

#include "data/text/vietnamese.h"

namespace baton::data {
namespace {

struct Forms {
  std::string ordinary;
  std::string tokenized;
  std::string language = "en";
};

TEST(Moses, ConvertsBothWays) {
  const Forms cases[] = {
      {"", ""},
      {"He said, \"I don't know.\"", "He said , &quot; I don &apos;t know . &quot;"},
      {"Mr. J. Smith's 1,000.50 (or $5) is 10%!",
       "Mr. J. Smith &apos;s 1,000.50 ( or $ 5 ) is 10 % !"},
      {"The U.S. wins -- well-known... Yes.", "The U.S. wins -- well-known ... Yes ."},
      {"My parents' house, in the '80s and 1990's.",
       "My parents &apos; house , in the &apos; 80s and 1990 &apos;s ."},
      {"Say 'yes' at 10:30 and/or [later]: A & B < C | D?",
       "Say &apos; yes &apos; at 10 : 30 and / or &#91; later &#93; : A &amp; B &lt; C &#124; D ?"},
      {"It is over.\"", "It is over . &quot;"},
      {"See No. 5. No. It is 3 p.m.", "See No. 5 . No . It is 3 p.m."},
      {"Tôi hỏi: \"Bạn khoẻ không?\" rồi đi 2,5 km.",
       "Tôi hỏi : &quot; Bạn khoẻ không ? &quot; rồi đi 2,5 km .", "vi"},
      {"L'homme qu'il voit.", "L&apos; homme qu&apos; il voit .", "fr"},
  };
  for (const auto& [ordinary, tokenized, language] : cases) {
    EXPECT_EQ(moses_tokenize(ordinary, language), tokenized);
    EXPECT_EQ(moses_tokenize(tokenized, language), tokenized);
    EXPECT_EQ(moses_detokenize(tokenized, language), ordinary);
  }
}

TEST(Moses, KeepsOtherToolsMarksAndUndoesThem) {
  const Forms cases[] = {
      {"Das Kinderzimmer der U-Bahn.", "Das Kinder@@ zimmer der U @-@ Bahn .", "de"},
      {"A well-to-do Prof. Li's 1,000.", "A well @-@ to @-@ do Pro@@ f. Li &ap@@ os;s 1@@ ,000 ."},
      {"and/or 1,000.5", "and @/@ or 1 @,@ 000 @.@ 5"},
      {"Các học sinh đi học.", "Các học_sinh đi_học .", "vi"},
      {"Hello, it's me", "▁Hel lo ▁, ▁it ▁& apos ; s ▁me"},
      {"Hello, (you)", "Hel￭ lo ￭, (￭ you ￭)"},
  };
  for (const auto& [ordinary, tokenized, language] : cases) {
    EXPECT_EQ(moses_tokenize(tokenized, language), tokenized);
    EXPECT_EQ(moses_detokenize(tokenized, language), ordinary);
  }
  EXPECT_EQ(moses_tokenize("Kinder@@ zimmer, Schlaf@@ zimmer.", "de"),
            "Kinder@@ zimmer , Schlaf@@ zimmer .");
  EXPECT_EQ(moses_tokenize("a_b@c @@ _d", "en"), "a _ b @ c @ @ _ d");
  EXPECT_EQ(moses_detokenize("snake_case", "en"), "snake_case");
}

TEST(Moses, StraightensTypography) {
  EXPECT_EQ(moses_tokenize("“It’s\u00A0fine”—yes…", "en"), "&quot; It &apos;s fine &quot; — yes …");
}

TEST(Moses, EscapesAndUnescapesOnce) {
  EXPECT_EQ(moses_unescape(moses_escape("&amp; &x; & '")), "&amp; &x; & '");
  EXPECT_EQ(moses_unescape("&amp;lt; &x; &"), "&lt; &x; &");
}

TEST(Vietnamese, MovesTheToneOfOpenSyllablesOnly) {
  std::string text = "hòa KHỎE Thủy, ủy hoà hoàn quý thúyz của tòi múa";
  fold_vietnamese_tones(text);
  EXPECT_EQ(text, "hoà KHOẺ Thuỷ, uỷ hoà hoàn quý thúyz của tòi múa");
}

}  // namespace
}  // namespace baton::data
