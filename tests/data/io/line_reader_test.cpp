#include "data/io/line_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <random>
#include <thread>

#include "data/io/compress.h"
#include "data/text/utf8.h"
#include "tests/data/expect_error.h"
#include "tests/data/packing.h"
#include "tests/support/files.h"

namespace baton::data {
namespace {

using namespace std::string_literals;
using Lines = std::vector<std::string>;
using testing::expect_error;

std::string utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xFF);
    bytes += static_cast<char>(big_endian ? unit & 0xFF : unit >> 8);
  }
  return bytes;
}

Lines lines_of(std::string_view bytes) {
  const testing::TempDir dir;
  return read_lines(dir.write("tệp mới.txt", bytes));
}

void expect_refused(std::string_view bytes, std::initializer_list<std::string> parts) {
  expect_error([&] { lines_of(bytes); }, parts);
}

class Pipe {
 public:
  explicit Pipe(int flags = 0) { EXPECT_EQ(::pipe2(ends_.data(), flags), 0); }
  ~Pipe() {
    close();
    ::close(ends_[0]);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  LineReader reader() const { return {ends_[0], "the pipe"}; }
  void send(std::string_view bytes) const {
    EXPECT_EQ(::write(ends_[1], bytes.data(), bytes.size()), std::ssize(bytes));
  }
  void close() {
    if (ends_[1] >= 0) ::close(std::exchange(ends_[1], -1));
  }

 private:
  std::array<int, 2> ends_{-1, -1};
};

/// The same three lines, saved in every way that must read alike. U+010A holds the byte of an LF
/// in UTF-16.
const Lines kClean = {"Việt Nam 😀", "", "\u010A cuối"};
std::vector<std::string> saved_forms() {
  const std::string plain = "Việt Nam 😀\n\n\u010A cuối\n";
  const std::u16string wide = u"Việt Nam 😀\r\n\r\n\u010A cuối";
  return {plain,
          plain.substr(0, plain.size() - 1),
          "\xEF\xBB\xBF" + plain,
          "Việt Nam 😀\r\n\r\n\u010A cuối\r\n",
          "Việt Nam 😀\r\r\n\n\u010A cuối\r",
          utf16(wide, false),
          utf16(wide, true),
          gzip(plain),
          gzip(utf16(wide, false)),
          gzip(plain.substr(0, 3)) + gzip("") + gzip(plain.substr(3)) + "\0\0\0"s};
}

TEST(LineReader, ReadsEverySavedFormAlike) {
  for (const std::string& bytes : saved_forms()) EXPECT_EQ(lines_of(bytes), kClean);
}

TEST(LineReader, ReadsEverySavedFormOneByteAtATime) {
  for (const std::string& bytes : saved_forms()) {
    Pipe pipe;
    LineReader reader = pipe.reader();
    Lines lines;
    for (const char byte : bytes) {
      pipe.send({&byte, 1});
      for (std::string line; reader.ready() && reader.next(line);) lines.push_back(line);
    }
    pipe.close();
    for (const std::string& line : read_lines(reader)) lines.push_back(line);
    EXPECT_EQ(lines, kClean);
    EXPECT_EQ(reader.line_number(), 3);
  }
}

TEST(LineReader, SplitsOnLfAlone) {
  const std::string line = "a\rb\u2028c\u2029d\xC2\x85 e\vf\fg\uFEFF";
  EXPECT_EQ(lines_of(line + "\nnext"), (Lines{line, "next"}));
}

TEST(LineReader, RefusesAFileWhoseLinesEndInCrAlone) {
  for (const char* text : {"a\rb\r", "a\rb\rc"}) {
    expect_error([&] { lines_of(text); }, {"carriage returns", "no LF"});
  }
  EXPECT_EQ(lines_of("a\rb"), Lines{"a\rb"});
  EXPECT_EQ(lines_of("a\r\r"), Lines{"a"});
  EXPECT_EQ(lines_of("a\rb\rc\nd\re\rf"), (Lines{"a\rb\rc", "d\re\rf"}));
}

TEST(LineReader, CountsEmptyLinesButNotEmptyFiles) {
  EXPECT_EQ(lines_of(""), Lines{});
  EXPECT_EQ(lines_of("\xEF\xBB\xBF"), Lines{});
  EXPECT_EQ(lines_of(gzip("")), Lines{});
  EXPECT_EQ(lines_of("\n"), Lines{""});
  EXPECT_EQ(lines_of("a\n\n"), (Lines{"a", ""}));
  EXPECT_EQ(lines_of("\x1F"), Lines{"\x1F"});
}

TEST(LineReader, ReadsFilesLargerThanItsBuffers) {
  std::mt19937 random(1);
  Lines lines;
  std::string text;
  for (int i = 0; i < 30000; ++i) {
    lines.push_back(std::to_string(random()) + " số " + std::string(random() % 20, 'x'));
    text += lines.back() + "\r\n";
  }
  EXPECT_EQ(lines_of(text), lines);
  EXPECT_EQ(lines_of(gzip(text)), lines);
}

TEST(LineReader, HandsOverALineAsSoonAsItIsWhole) {
  Pipe pipe;
  LineReader reader = pipe.reader();
  std::string line = "old";
  EXPECT_FALSE(reader.ready());
  pipe.send("\n");
  ASSERT_TRUE(reader.next(line));
  EXPECT_EQ(line, "");

  pipe.send("one\ntw");
  ASSERT_TRUE(reader.next(line));
  EXPECT_EQ(line, "one");
  EXPECT_FALSE(reader.ready());
  pipe.send("o\n");
  EXPECT_TRUE(reader.ready());
  ASSERT_TRUE(reader.next(line));
  EXPECT_EQ(line, "two");

  EXPECT_FALSE(reader.ready());
  pipe.close();
  EXPECT_TRUE(reader.ready());
  EXPECT_FALSE(reader.next(line));
  EXPECT_FALSE(reader.next(line));
}

TEST(LineReader, WaitsOnANonBlockingDescriptor) {
  Pipe pipe(O_NONBLOCK);
  LineReader reader = pipe.reader();
  const std::jthread writer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    pipe.send("late\n");
  });
  std::string line;
  ASSERT_TRUE(reader.next(line));
  EXPECT_EQ(line, "late");
}

TEST(LineReader, NamesTheFileAndLineOfWhatIsNotText) {
  expect_refused("ok\nVi\xEA\xF2t\n", {"tệp mới.txt, line 2", "byte 3 (0xEA)", "legacy encoding"});
  expect_refused("\xC0\xAF", {"line 1", "not valid UTF-8"});
  expect_refused("a\n\n\xED\xA0\x80\n", {"line 3", "not valid UTF-8"});
  expect_refused("cut \xE1\xBB", {"line 1", "byte 5"});
  expect_refused("\177ELF\2\1\0\0"s, {"line 1", "binary"});
  expect_refused("a\0b\0\n\0"s, {"line 1", "UTF-16 without"});
}

TEST(LineReader, ReadsTextThatStartsLikeAMark) {
  for (const std::string text : {"BZh is text", "PK001 is a code", "+/v8 too"}) {
    EXPECT_EQ(lines_of(text + "\n"), Lines{text});
  }
  EXPECT_EQ(lines_of("\xFF\xFE\0\0a\0\0\0"s), Lines{"a"});
}

TEST(LineReader, GoesOnAfterALineThatIsNotText) {
  const testing::TempDir dir;
  LineReader reader(dir.write("mixed", "caf\xE9\na\0b\nlast\n"s));
  std::string line;
  expect_error<BadLineError>([&] { reader.next(line); }, {"line 1", "not valid UTF-8"});
  expect_error<BadLineError>([&] { reader.next(line); }, {"line 2", "zero byte"});
  ASSERT_TRUE(reader.next(line));
  EXPECT_EQ(line, "last");
  EXPECT_EQ(reader.line_number(), 3);
}

TEST(LineReader, ReadsEveryCompressionFromAFileOrAPipe) {
  for (const std::string suffix : testing::kPackings) {
    SCOPED_TRACE(suffix);
    const std::string packed = testing::pack(suffix, utf16(u"Việt Nam 😀\n\n\u010A cuối", true));
    EXPECT_EQ(lines_of(packed), kClean);
    EXPECT_EQ(lines_of(testing::pack(suffix, "")), Lines{});
    Pipe pipe;
    LineReader reader = pipe.reader();
    pipe.send(packed);
    pipe.close();
    EXPECT_EQ(read_lines(reader), kClean);
  }
}

TEST(LineReader, RefusesEveryCompressionCutShortOrDamaged) {
  std::mt19937 random(1);
  std::string text;
  for (int i = 0; i < 20000; ++i) text += std::to_string(random()) + "\n";
  for (const std::string suffix : testing::kPackings) {
    SCOPED_TRACE(suffix);
    std::string packed = testing::pack(suffix, text);
    EXPECT_EQ(lines_of(packed).size(), 20000);
    for (const std::size_t kept : {std::size_t{20}, packed.size() / 2}) {
      expect_refused(packed.substr(0, kept), {"tệp mới.txt", "incomplete"});
    }
    if (suffix == ".zst") continue;  // Its checksum is optional, and libarchive writes none.
    packed[packed.size() / 2] ^= 1;
    expect_refused(packed, {"tệp mới.txt"});
  }
}

TEST(LineReader, ReadsAZipOfOneFileOnly) {
  EXPECT_EQ(lines_of(testing::zip({{"set/", ""}, {"set/a", "x\n"}, {"__MACOSX/._a", "\1"}})),
            Lines{"x"});
  const std::string several = testing::zip({{"README", "\xFF\n"}, {"set.vi", "x\n"}});
  expect_refused(several, {"several files", "'set.vi'"});
  Pipe pipe;
  LineReader reader = pipe.reader();
  pipe.send(testing::zip({{"a", "x\n"}, {"b", "y\n"}}));
  pipe.close();
  expect_error([&] { read_lines(reader); }, {"several files", "'b'"});
}

TEST(LineReader, RefusesBrokenUtf16) {
  const std::u16string first = u"ok\n";
  expect_refused(utf16(first + char16_t{0xD83D} + u"x", false), {"line 2", "surrogate"});
  expect_refused(utf16(first + char16_t{0xDE00}, true), {"line 2", "surrogate"});
  expect_refused(utf16(first + char16_t{0xD83D}, true), {"line 2", "middle of a character"});
  expect_refused(utf16(first, false) + "x", {"line 2", "middle of a character"});
}

TEST(LineReader, RefusesBrokenGzip) {
  std::string packed = gzip("one\ntwo\n");
  expect_refused(packed.substr(0, packed.size() - 4), {"tệp mới.txt", "ends early"});
  expect_refused(packed + "junk", {"damaged"});
  packed[packed.size() - 6] ^= 1;
  expect_refused(packed, {"tệp mới.txt", "damaged"});
}

TEST(LineReader, GivesTheLinesBeforeAFault) {
  Pipe pipe;
  LineReader reader = pipe.reader();
  pipe.send(utf16(u"ok\n"s + char16_t{0xDE00}, false));
  std::string line;
  ASSERT_TRUE(reader.next(line));
  EXPECT_EQ(line, "ok");
  EXPECT_TRUE(reader.ready());
  expect_error([&] { reader.next(line); }, {"the pipe, line 2"});
}

TEST(LineReader, LimitsTheLengthOfALine) {
  const std::string longest(kMaxLineBytes, 'x');
  EXPECT_TRUE(lines_of(longest + "\r\nb") == (Lines{longest, "b"}));
  expect_refused("a\n" + longest + "x\n", {"line 2", "limit of 4 MiB"});
  expect_refused(gzip(longest + longest), {"line 1", "limit of 4 MiB"});
  // A line without an end must be refused, not buffered.
  expect_error([] { read_lines("/dev/zero"); }, {"/dev/zero, line 1", "limit"});
}

TEST(LineReader, NamesAFileThatCannotBeOpened) {
  const testing::TempDir dir;
  expect_error([&] { read_lines(dir / "absent"); }, {"absent", "No such file"});
  expect_error([&] { read_lines(dir.path()); }, {dir.path().string(), "folder"});
}

TEST(LineReader, GivesValidLinesOrAnInputErrorForDamagedFiles) {
  std::mt19937 random(7);
  const std::vector<std::string> forms = saved_forms();
  int refused = 0;
  constexpr int kTrials = 2000;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string bytes = forms[random() % forms.size()];
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (random() % 2 == 0) bytes.resize(random() % bytes.size());
    Pipe pipe;
    LineReader reader = pipe.reader();
    pipe.send(bytes);
    pipe.close();
    try {
      for (const std::string& line : read_lines(reader)) {
        ASSERT_EQ(find_invalid_utf8(line), std::string::npos);
        ASSERT_EQ(line.find_first_of("\n\0"s), std::string::npos);
      }
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kTrials);
}

TEST(ReadText, DecodesAndLimitsASmallFile) {
  const testing::TempDir dir;
  const auto path = dir.write("hparams.json", utf16(u"{\r\n}", false));
  EXPECT_EQ(read_text(path, 4), "{\n}\n");
  expect_error([&] { read_text(path, 3); }, {"hparams.json", "limit of 3 bytes"});
}

}  // namespace
}  // namespace baton::data
