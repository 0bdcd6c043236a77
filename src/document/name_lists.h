#pragma once

#include <string_view>

// What `find_names` knows. Commas part the entries, and an equals sign gives an English spelling
// that is not just the Vietnamese one without diacritics. The lists are model-written.

namespace baton::document::name_lists {

/// In small letters, these still mean nothing else.
inline constexpr std::string_view kPlacesInAnyCase =
    "Hà Nội=Hanoi,Sài Gòn=Saigon,Thành phố Hồ Chí Minh=Ho Chi Minh City,"
    "TP Hồ Chí Minh=Ho Chi Minh City,TP. Hồ Chí Minh=Ho Chi Minh City,"
    "Thành phố HCM=Ho Chi Minh City,TP HCM=Ho Chi Minh City,TP. HCM=Ho Chi Minh City,"
    "TPHCM=Ho Chi Minh City,Hồ Chí Minh,Vũng Tàu,Phú Quốc,Quy Nhơn,Buôn Ma Thuột,Điện Biên Phủ,"
    "Vịnh Hạ Long=Ha Long Bay,Hồ Hoàn Kiếm=Hoan Kiem Lake,Pleiku";

/// So do these, while they have their diacritics: "da nang" may be "đa năng".
inline constexpr std::string_view kPlacesWithDiacritics =
    "Đà Nẵng,Đà Lạt,Nha Trang,Hải Phòng,Huế,Cần Thơ,Phan Thiết,Cà Mau,Đắk Lắk,Đắk Nông,Kon Tum,"
    "Lào Cai,Lạng Sơn,Quảng Ngãi,Sóc Trăng,Bến Tre,Côn Đảo,Sa Pa,Mũi Né";

/// These need their capitals too: "cao bằng" is "as high as".
inline constexpr std::string_view kPlacesWithCapitals =
    "An Giang,Ba Đình,Bà Rịa,Ba Vì,Bắc Giang,Bắc Kạn,Bạc Liêu,Bắc Ninh,Bảo Lộc,Biên Hoà,"
    "Bình Dương,Bình Định,Bình Phước,Bình Thạnh,Bình Thuận,Cam Ranh,Cao Bằng,Cát Bà,Cầu Giấy,"
    "Châu Đốc,Củ Chi,Cửa Lò,Điện Biên,Đồ Sơn,Đống Đa,Đồng Hới,Đồng Nai,Đồng Tháp,Gia Lai,Gò Vấp,"
    "Hà Đông,Hà Giang,Hạ Long,Hà Tiên,Hà Tĩnh,Hải Dương,Hậu Giang,Hoàn Kiếm,Hội An,Hưng Yên,"
    "Khánh Hoà,Kiên Giang,Lai Châu,Lâm Đồng,Long An,Long Biên,Long Xuyên,Mộc Châu,Móng Cái,"
    "Mù Cang Chải,Mỹ Tho,Nam Định,Nghệ An,Ninh Bình,Ninh Thuận,Nội Bài,Phan Rang,Phong Nha,Phủ Lý,"
    "Phú Thọ,Phú Yên,Quảng Bình,Quảng Nam,Quảng Ninh,Quảng Trị,Rạch Giá,Sa Đéc,Sầm Sơn,Sơn La,"
    "Tam Đảo,Tam Kỳ,Tân Bình,Tân Sơn Nhất,Tây Ninh,Thái Nguyên,Thăng Long,Thanh Hoá,Thủ Dầu Một,"
    "Thủ Đức,Tiền Giang,Trà Vinh,Tuy Hoà,Tuyên Quang,Việt Trì,Vĩnh Long,Vĩnh Phúc,Yên Bái";

/// These look like names, or hold one, and have a translation.
inline constexpr std::string_view kTranslated =
    "Việt Nam,Trung Quốc,Trung Hoa,Anh Quốc,Vương Quốc,Liên Hợp Quốc,Hoa Kỳ,Hà Lan,Thái Lan,"
    "Nhật Bản,Hàn Quốc,Triều Tiên,Ấn Độ,Ai Cập,Hy Lạp,Thuỵ Sĩ,Thuỵ Điển,Do Thái,Châu Âu,Châu Á,"
    "Châu Phi,Châu Mỹ,Nam Mỹ,Nam Cực,Bắc Kinh,Thượng Hải,Quảng Châu,Quảng Đông,Tứ Xuyên,Hồ Bắc,"
    "Hoàng Hà,Dương Tử,Cửu Long,Phú Sĩ,Phục Sinh,Thái Bình Dương,Hải Dương Học,"
    "Vạn Lý Trường Thành,Địa Lý,Ngân Hà,Hạnh Phúc,Ông Trời,Anh Hùng,Đặng Tiểu Bình,Hồ Cẩm Đào,"
    "Lý Quang Diệu";

/// Family names that, with a capital, are hardly anything else.
inline constexpr std::string_view kSureFamilyNames =
    "Nguyễn,Trần,Lê,Phạm,Huỳnh,Phan,Bùi,Ngô,Đặng,Trịnh,Phùng,Quách";

inline constexpr std::string_view kOtherFamilyNames =
    "Hoàng,Vũ,Võ,Đỗ,Hồ,Dương,Lý,Đinh,Trương,Đoàn,Đào,Lương,Lưu,Mai,Cao,Hà,Lâm,Tạ,Tô,Chu,Thái,Vương";

/// Given names that seldom have a capital for another reason.
inline constexpr std::string_view kSureGivenNames =
    "Bích,Cường,Dung,Dũng,Duyên,Diễm,Diệp,Đạt,Giang,Hà,Hiền,Hiếu,Hoài,Huệ,Hùng,Huyền,Hưng,Hương,"
    "Hường,Khang,Khanh,Khánh,Khiêm,Khôi,Kiệt,Lan,Linh,Loan,Lộc,Minh,Ngọc,Nguyệt,Nhàn,Nhung,Oanh,"
    "Phúc,Phước,Quyên,Quỳnh,Sơn,Thảo,Thắng,Thịnh,Thuỳ,Thuý,Trâm,Trinh,Trúc,Tú,Tuấn,Tùng,Uyên,Vân,"
    "Vy,Yến";

/// The rest, and middle names. Many start the title of something: "Ngân hàng", "Tiến sĩ".
inline constexpr std::string_view kOtherGivenNames =
    "An,Anh,Ánh,Bảo,Bình,Cẩm,Châu,Chi,Chí,Chiến,Công,Cúc,Duy,Dương,Diệu,Đào,Đình,Đức,Gia,Giáp,Hải,"
    "Hạnh,Hằng,Hậu,Hoa,Hoà,Hoàng,Hồng,Huy,Hữu,Khoa,Kiên,Kiều,Kim,Lâm,Liên,Long,Ly,Mai,Mạnh,My,Mỹ,"
    "Nam,Nga,Ngân,Nghĩa,Nguyên,Nhân,Nhật,Nhi,Phong,Phú,Phương,Phượng,Quang,Quân,Quốc,Tài,Tâm,Tân,"
    "Tấn,Thanh,Thành,Thị,Thu,Thuỷ,Thư,Thương,Tiến,Toàn,Trang,Trí,Trọng,Trung,Trường,Tuyết,Út,Văn,"
    "Việt,Vinh,Vũ,Xuân";

/// Given names that also stand for countries: "bạn Nga" is a friend called Nga, or a Russian one.
inline constexpr std::string_view kCountries = "Anh,Đức,Mỹ,Nga,Nhật,Trung,Việt";

/// After a sentence's first word, these show that it is the subject, and not half of a word.
inline constexpr std::string_view kAfterSubjects = "ơi,à,và,đã,đang,sẽ,vừa,nói,bảo,không,cũng,vẫn";

inline constexpr std::string_view kKindsOfPlace =
    "tỉnh,huyện,quận,xã,phường,làng,trấn,đường,phố,ga,chợ,chùa,cầu,sông,hồ,núi,đèo,đảo,thác,hang,"
    "rừng,bay";

/// Forms of address. Some are also listed without their marks, where that is no other common word.
inline constexpr std::string_view kWomenTitles = "bà,cô,chị,chi,dì";
inline constexpr std::string_view kOtherTitles =
    "ông,ong,anh,chú,bác,thầy,cậu,em,bạn,bé,cháu,thằng,cụ,sĩ,sư,vua";
/// After these, any Vietnamese syllable with a capital is a name.
inline constexpr std::string_view kSureTitles = "ông,bà,anh,chị,cô,chú,dì,thầy,cụ";

}  // namespace baton::document::name_lists
