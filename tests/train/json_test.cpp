#include <gmock/gmock.h>
#include <ramet/core/random.h>
#include <ramet/train/config/json.h>
#include <support/assertions.h>
#include <support/temp_folder.h>

#include <bit>
#include <cmath>

namespace ramet::train {
namespace {

Json parse(std::string_view text) { return Json::parse(text, {.file = "a.json"}); }

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(Json, TakesCommentsAndTrailingCommas) {
  EXPECT_EQ(parse("// it's \"odd\n{\"a\": [1, 2, /* ,] */ ], \"b\": \"\\\",]//\", // end\n}").dump(),
            R"({"a": [1, 2], "b": "\",]//"})");
  for (const char* text : {"[,]", "{,}", "[1,,]"}) EXPECT_INPUT_ERROR(parse(text), "not valid JSON");
}

TEST(Json, ReadsFilesAsEditorsSaveThem) {
  const testing::TempFolder folder;
  const std::u16string wide = u"{ // note\r\n\"a\": \"café €\"}";
  for (const std::string& bytes :
       {std::string("\xEF\xBB\xBF{ // note\r\n\"a\": \"café €\"}"),
        std::string("{ // note\r\"a\": \"café €\"}"), std::string("{ // note\n\"a\": \"caf\xE9 \x80\"}"),
        utf16(u"\uFEFF" + wide, false), utf16(u"\uFEFF" + wide, true), utf16(wide, false),
        utf16(wide, true)}) {
    const Json json = Json::load(folder.write("a.json", bytes));
    EXPECT_EQ(json["a"].string(), "café €");
    EXPECT_EQ(json["a"].origin().line, 2);
  }
  EXPECT_INPUT_ERROR(Json::load(folder.write("b.json", {"{}\0\1", 4})), "b.json", "not a text file");
}

TEST(Json, SyntaxErrorsGiveLineAndColumn) {
  EXPECT_INPUT_ERROR(parse("{\n \"é\": [1 2]}"), "a.json", "line 2, column 10", "expected ']'");
  EXPECT_INPUT_ERROR(parse(""), "a.json", "line 1, column 1", "nothing to read");
  EXPECT_INPUT_ERROR(parse("{'a': True}"), "line 1, column 2", "double quotes");
  EXPECT_INPUT_ERROR(parse("[1e999]"), "a.json", "overflow");
  EXPECT_INPUT_ERROR(parse("{} /* open"), "a.json", "comment");
  EXPECT_INPUT_ERROR(parse(std::string(100000, '[')), "a.json", "nested more than 100");
}

TEST(Json, ARepeatedKeyGivesBothLines) {
  EXPECT_INPUT_ERROR(parse("{\"a\": [{}, {\"b\": 1,\n\n\"b\": 1}]}"), "a.json:3: a[1].b", "repeated",
                     "line 1");
}

TEST(Json, AValueOfTheWrongKindSaysWhereItStands) {
  const Json json = parse("{\"a\": {\n\"b\": [1e3\n, 2.5, 1e19, \"x\"]}}");
  const Json::Array& list = json["a"]["b"].elements();
  EXPECT_EQ(list[0].integer(), 1000);
  EXPECT_INPUT_ERROR(list[0].string(), "a.json:2: a.b[0]: expected a string");
  EXPECT_INPUT_ERROR(list[1].integer(), "a.json:3: a.b[1]: expected an integer, found 2.5");
  EXPECT_INPUT_ERROR(list[2].integer(), "below 2^63");
  EXPECT_INPUT_ERROR(json["a"]["c"], "a.json:1: a: the key \"c\" is missing");
}

TEST(Json, NumbersReadBackToTheSameBits) {
  Generator random(1);
  for (int i = 0; i < 1000; ++i) {
    const uint64_t bits = random.next_uint64();
    EXPECT_EQ(parse(Json(static_cast<int64_t>(bits)).dump()).integer(), static_cast<int64_t>(bits));
    const auto real = std::bit_cast<double>(bits);
    if (!std::isfinite(real)) continue;
    EXPECT_EQ(std::bit_cast<uint64_t>(parse(Json(real).dump()).number()), bits);
  }
  EXPECT_EQ(Json(std::nan("")).dump(), "null");
}

TEST(Json, DifferencesNameEachPlace) {
  const Json before = parse(R"({"n": 1, "list": [1, {"p": 2}], "gone": 3, "m": {"type": "a", "x": 1}})");
  const Json after = parse(R"({"m": {"type": "b"}, "list": [1, {"p": 4}], "n": 1.0, "new": [5]})");
  EXPECT_THAT(differences(before, after, ""),
              ::testing::ElementsAre("list[1].p was 2, is now 4", "gone was 3, is now not set",
                                     R"(m.type was "a", is now "b")", "new was not set, is now [5]"));
}

}  // namespace
}  // namespace ramet::train
