"""The words of the sample, and which of them go together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Text:
    vi: str
    en: str


@dataclass(frozen=True)
class Noun:
    classifier: str
    vi: str
    en: str
    plural: str
    qualities: tuple[str, ...]  # Keys of ADJECTIVES.
    colours: tuple[str, ...]  # Keys of COLOURS.
    spots: tuple[str, ...]  # Keys of PLACES: where one might find it.


@dataclass(frozen=True)
class Subject:
    vi: str
    en: str
    be: str = "is"
    possessive: str = ""  # Empty if the sample never makes this subject an owner.


@dataclass(frozen=True)
class Verb:
    vi: str  # {} stands for the object.
    base: str
    past: str
    participle: str
    gerund: str
    objects: tuple[str, ...]  # Keys of NOUNS.
    determiners: tuple[str, ...]  # Those that its object may have.
    places: tuple[str, ...] = ()  # Keys of PLACES.


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ADJECTIVES = {
    "new": ("mới", "newer"),
    "old": ("cũ", "older"),
    "big": ("to", "bigger"),
    "large": ("lớn", "larger"),
    "small": ("nhỏ", "smaller"),
    "beautiful": ("đẹp", "more beautiful"),
    "expensive": ("đắt", "more expensive"),
    "cheap": ("rẻ", "cheaper"),
    "long": ("dài", "longer"),
    "short": ("ngắn", "shorter"),
    "heavy": ("nặng", "heavier"),
    "thick": ("dày", "thicker"),
    "interesting": ("thú vị", "more interesting"),
    "sweet": ("ngọt", "sweeter"),
    "delicious": ("ngon", "more delicious"),
    "cute": ("dễ thương", "cuter"),
    "smart": ("thông minh", "smarter"),
    "fat": ("béo", "fatter"),
    "dirty": ("bẩn", "dirtier"),
}

COLOURS = {
    "red": "màu đỏ",
    "white": "màu trắng",
    "black": "màu đen",
    "yellow": "màu vàng",
    "brown": "màu nâu",
    "pink": "màu hồng",
}

PLACES = {
    "market": Text("ở chợ", "at the market"),
    "shop": Text("ở cửa hàng", "at the shop"),
    "library": Text("ở thư viện", "at the library"),
    "school": Text("ở trường", "at school"),
    "home": Text("ở nhà", "at home"),
    "hanoi": Text("ở Hà Nội", "in Hanoi"),
    "kitchen": Text("ở trong bếp", "in the kitchen"),
    "garden": Text("ở trong vườn", "in the garden"),
    "yard": Text("ở ngoài sân", "in the yard"),
    "room": Text("ở trong phòng khách", "in the living room"),
    "table": Text("ở trên bàn", "on the table"),
    "bed": Text("ở trên giường", "on the bed"),
    "under": Text("ở dưới gầm giường", "under the bed"),
    "fridge": Text("ở trong tủ lạnh", "in the fridge"),
    "river": Text("ở gần sông", "near the river"),
    "station": Text("ở gần nhà ga", "near the station"),
}


def group(nouns: str, qualities: str, colours: str, spots: str) -> tuple[Noun, ...]:
    """Each noun is written "classifier Vietnamese=English", with "/plural" if that is irregular."""
    result = []
    for entry in nouns.split(", "):
        vi, en = entry.split("=")
        classifier, head = vi.split(" ", 1)
        singular, _, plural = en.partition("/")
        traits = words(qualities), words(colours), words(spots)
        result.append(Noun(classifier, head, singular, plural or singular + "s", *traits))
    return tuple(result)


NOUNS = {
    "books": group(
        "quyển sách=book, cuốn tiểu thuyết=novel, cuốn tạp chí=magazine",
        "new old thick interesting",
        "",
        "table bed room",
    ),
    "writings": group(
        "lá thư=letter, bài thơ=poem, bài báo=article", "long short interesting", "", ""
    ),
    "fruit": group(
        "quả táo=apple, quả cam=orange, quả chuối=banana, quả xoài=mango/mangoes",
        "big small sweet delicious",
        "",
        "table kitchen fridge",
    ),
    "clothes": group(
        "chiếc áo sơ mi=shirt, chiếc áo len=sweater, chiếc áo khoác=coat",
        "new old beautiful expensive cheap",
        "red white black yellow pink",
        "bed room",
    ),
    "belongings": group(
        "cái túi=bag, cái ô=umbrella, cái mũ=hat, cây bút=pen",
        "new old small beautiful cheap",
        "red black yellow brown pink",
        "table bed under room",
    ),
    "devices": group(
        "chiếc điện thoại=phone, cái máy tính=computer, chiếc máy ảnh=camera",
        "new old small expensive cheap",
        "white black",
        "table bed room",
    ),
    "vehicles": group(
        "chiếc xe đạp=bicycle, chiếc xe máy=motorbike, chiếc ô tô=car",
        "new old beautiful expensive cheap",
        "red white black yellow",
        "yard station",
    ),
    "furniture": group(
        "cái ghế=chair, cái bàn=table, cái tủ=cupboard",
        "new old big small heavy",
        "white black brown",
        "room kitchen",
    ),
    "dishes": group(
        "cái bát=bowl, cái đĩa=plate, cái cốc=cup", "big small dirty", "white", "table kitchen"
    ),
    "containers": group(
        "cái hộp=box/boxes, chiếc va li=suitcase",
        "big small heavy old",
        "red black brown",
        "under room",
    ),
    "houses": group("ngôi nhà=house", "new old large small beautiful", "white", "river station"),
    "pets": group(
        "con mèo=cat, con chó=dog, con thỏ=rabbit",
        "small cute smart fat",
        "white black brown",
        "garden yard kitchen under",
    ),
}

GOODS = "books clothes belongings devices vehicles furniture houses"
ANY = "a number this these owned"

# fmt: off
VERBS = tuple(
    Verb(vi, base, past, participle, gerund, words(objects), words(determiners), words(places))
    for vi, (base, past, participle, gerund), objects, determiners, places in (
        ("mua {}", ("buy", "bought", "bought", "buying"),
         "books clothes belongings fruit", "a number this these", "market shop hanoi"),
        ("mua {}", ("buy", "bought", "bought", "buying"),
         "devices vehicles furniture houses", "a this", "hanoi"),
        ("bán {}", ("sell", "sold", "sold", "selling"),
         "devices vehicles furniture houses", "a this these", ""),
        ("đọc {}", ("read", "read", "read", "reading"),
         "books writings", ANY, "library school home garden"),
        ("viết {}", ("write", "wrote", "written", "writing"),
         "writings", "a number this these", "library school home"),
        ("ăn {}", ("eat", "ate", "eaten", "eating"), "fruit", ANY, "kitchen school garden"),
        ("rửa {}", ("wash", "washed", "washed", "washing"), "dishes fruit", ANY, "kitchen"),
        ("giặt {}", ("wash", "washed", "washed", "washing"), "clothes", ANY, "home"),
        ("mặc {}", ("wear", "wore", "worn", "wearing"), "clothes", "a this", "home"),
        ("sửa {}", ("repair", "repaired", "repaired", "repairing"),
         "devices vehicles furniture", ANY, "home shop yard"),
        ("sơn {}", ("paint", "painted", "painted", "painting"),
         "furniture houses", "this these owned", ""),
        ("mượn {}", ("borrow", "borrowed", "borrowed", "borrowing"), "books", ANY, ""),
        ("dùng {}", ("use", "used", "used", "using"),
         "devices", "a this owned", "school home library"),
        ("mở {}", ("open", "opened", "opened", "opening"), "containers", "this these owned", ""),
        ("cho {} ăn", ("feed", "fed", "fed", "feeding"),
         "pets", "this these owned", "garden yard kitchen"),
    )
)

# Verbs of state, which stay in the simple present: Vietnamese, base, third person, objects and
# their determiners.
STATES = (
    ("thích", "like", "likes", words(GOODS + " pets writings"), words("this these owned")),
    ("có", "have", "has", words(GOODS + " pets"), words("a number")),
    ("cần", "need", "needs", words("belongings devices furniture containers"), words("a number")),
)
# fmt: on

SUBJECTS = (
    Subject("tôi", "I", "am", "my"),
    Subject("bạn", "you", "are", "your"),
    Subject("anh ấy", "he", "is", "his"),
    Subject("cô ấy", "she", "is", "her"),
    Subject("chúng tôi", "we", "are", "our"),
    Subject("họ", "they", "are", "their"),
    *(Subject(name, name, "is", f"{name} 's") for name in words("Lan Nam Minh Mai")),
)

RELATIVES = (
    Text("mẹ", "mother"),
    Text("bố", "father"),
    Text("anh trai", "older brother"),
    Text("chị gái", "older sister"),
    Text("em trai", "younger brother"),
    Text("em gái", "younger sister"),
)

JOBS = (
    Text("bác sĩ", "doctor"),
    Text("giáo viên", "teacher"),
    Text("sinh viên", "student"),
    Text("kỹ sư", "engineer"),
    Text("y tá", "nurse"),
    Text("ca sĩ", "singer"),
)

NUMBERS = (Text("hai", "two"), Text("ba", "three"), Text("bốn", "four"), Text("năm", "five"))

PAST_TIMES = (
    Text("hôm qua", "yesterday"),
    Text("tối qua", "last night"),
    Text("tuần trước", "last week"),
    Text("tháng trước", "last month"),
)

FUTURE_TIMES = (
    Text("ngày mai", "tomorrow"),
    Text("tối nay", "tonight"),
    Text("tuần sau", "next week"),
    Text("tháng sau", "next month"),
)
