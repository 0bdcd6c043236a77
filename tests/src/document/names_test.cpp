#include "src/document/names.h"

#include <gmock/gmock.h>

#include <string>
#include <utility>
#include <vector>

namespace baton::document {
namespace {

/// The sentence with each name's English spelling in brackets.
std::string marked(std::string sentence, const std::vector<Span>& taken = {}) {
  const std::vector<Span> names = find_names(sentence, taken);
  for (std::size_t i = names.size(); i-- > 0;) {
    sentence.replace(names[i].begin, names[i].end - names[i].begin, "[" + names[i].text + "]");
  }
  return sentence;
}

TEST(Names, OfPlacesAreFoundAsPeopleTypeThem) {
  for (const auto& [typed, expected] : std::vector<std::pair<std::string, std::string>>{
           {"Ở Hà Nội và Thanh Hóa.", "Ở [Hanoi] và [Thanh Hoa]."},
           {"tôi ở đà nẵng", "tôi ở [Da Nang]"},
           {"TÔI Ở SÀI GÒN", "TÔI Ở [Saigon]"},
           {"toi o ha noi, ra Da Lat", "toi o [Hanoi], ra [Da Lat]"},
           {"ở Ha\u0300 No\u0323\u0302i", "ở [Hanoi]"},
           {"ở TP.HCM", "ở [Ho Chi Minh City]"},
           {"ở thành phố Hồ Chí Minh", "ở [Ho Chi Minh City]"},
           {"Quận Cầu Giấy, phố Hàng Bạc", "Quận [Cau Giay], phố [Hang Bac]"}}) {
    EXPECT_EQ(marked(typed), expected);
  }
}

TEST(Names, OfPeopleNeedAFamilyNameAFormOfAddressOrATypicalGivenName) {
  for (const auto& [typed, expected] : std::vector<std::pair<std::string, std::string>>{
           {"Ông Nguyễn Văn An đến.", "Ông [Nguyen Van An] đến."},
           {"Anh Tuấn và chị Mai", "Anh [Tuan] và chị [Mai]"},
           {"Hoàng Đức Thắng viết.", "[Hoang Duc Thang] viết."},
           {"Tôi tên là Nga.", "Tôi tên là [Nga]."},
           {"Lan ơi, gặp Dũng chưa?", "[Lan] ơi, gặp [Dung] chưa?"},
           {"Hoa ơi, chị Thắm biết Thành đã đi.", "[Hoa] ơi, chị [Tham] biết [Thanh] đã đi."},
           {"gặp Lê Thanh Hoá", "gặp [Le Thanh Hoa]"},
           {"ten toi la Tran Thi Hoa", "ten toi la [Tran Thi Hoa]"}}) {
    EXPECT_EQ(marked(typed), expected);
  }
}

TEST(Names, AreNotFoundInOrdinaryWordsOrInWhatHasATranslation) {
  for (const char* typed :
       {"", "Ngân hàng mở vào thứ Hai.", "Linh hồn của một bạn Nga", "Nó cao bằng tôi.",
        "may da nang co hai phong", "Thái Bình Dương và Hà Lan", "Tôi là Hoàng Tử", "Ba Lan",
        "thành phố Luân Đôn", "đường São Paulo", "ông Đặng Tiểu Bình", "Anh Quốc",
        "miền Nam đã mưa", "mạng LAN"}) {
    EXPECT_EQ(marked(typed), typed);
  }
}

TEST(Names, GiveWayToSpansAndTellWhatTheyStandFor) {
  EXPECT_EQ(marked("chị Lan ở Huế", {{6, 9, Span::Kind::kWord, "Orchid"}}), "chị Lan ở [Hue]");
  std::vector<Referent> referents;
  for (const Span& name : find_names("cô Lan, Lê Thị Hoa, anh Tuấn ở Huế", {})) {
    referents.push_back(name.referent);
  }
  EXPECT_THAT(referents, ::testing::ElementsAre(Referent::kWoman, Referent::kWoman,
                                                Referent::kPerson, Referent::kPlace));
}

TEST(Names, CountAsKeptInAnySpellingWithACapital) {
  for (const char* kept : {"in Hanoi.", "Ha Noi's", "HANOI", "ở Hà Nội"}) {
    EXPECT_TRUE(has_name(kept, "Hanoi")) << kept;
  }
  EXPECT_FALSE(has_name("a Hanoian", "Hanoi"));
  EXPECT_FALSE(has_name("an apple", "An"));
}

}  // namespace
}  // namespace baton::document
