#include <gmock/gmock.h>
#include <ramet/core/random.h>
#include <ramet/io/csv.h>
#include <ramet/io/text/number_text.h>

#include "support/assertions.h"

namespace ramet::io {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The names and then the rows, as "a|b / 1|2".
std::string shown(const Table& table) {
  std::string text;
  for (int64_t row = -1; row < table.size(); ++row) {
    for (size_t column = 0; column < table.columns().size(); ++column) {
      text += column > 0 ? "|" : row >= 0 ? " / " : "";
      text += row < 0 ? table.columns()[column] : table.cell(row, column);
    }
  }
  return text;
}

std::string read(std::string_view bytes, const CsvOptions& options = {}) {
  return shown(parse_csv(bytes, "t.csv", options));
}

TEST(Csv, QuotesProtectSeparatorsQuotesAndLineBreaks) {
  const Table table =
      parse_csv("a,b\n\"x,y\", \"say \"\"hi\"\"\" \n\"two\r\nlines\",5\" disk\n\"Hi\" he said,\"\"", "");
  EXPECT_EQ(shown(table), "a|b / x,y|say \"hi\" / two\nlines|5\" disk / \"Hi\" he said|");
  EXPECT_EQ(table.line(2), 5);
}

TEST(Csv, TheSeparatorIsTheOneThatGivesEvenRows) {
  EXPECT_EQ(read("kg, net;b\n1,5;2\n2,5;3\n"), "kg, net|b / 1,5|2 / 2,5|3");
  EXPECT_EQ(read("tags,n\nx;y,1\nx;z,2\n"), "tags|n / x;y|1 / x;z|2");
  EXPECT_EQ(read("a\tb\n\t1\nx\t\n"), "a|b / |1 / x|");
  EXPECT_EQ(read("sep=:\na:b\n1:2\n"), "a|b / 1|2");
  EXPECT_EQ(read("a  b\n 1 \"x y\"  \n", {.separator = ' '}), "a|b / 1|x y");
  EXPECT_EQ(read("a\n1\n2\n"), "a / 1 / 2");
}

TEST(Csv, AHeaderIsToldFromARow) {
  EXPECT_EQ(read("1,2,x\n3,4,y\n"), "column_1|column_2|column_3 / 1|2|x / 3|4|y");
  EXPECT_EQ(read("e,x\np,x\n"), "column_1|column_2 / e|x / p|x");
  EXPECT_EQ(read("1,,,\n3,4,5,7\n"), "column_1|column_2|column_3|column_4 / 1||| / 3|4|5|7");
  EXPECT_EQ(read("0,1,2,y\n5,3,8,a\n"), "0|1|2|y / 5|3|8|a");
  EXPECT_EQ(read(",a\n0,7\n"), "column_1|a / 0|7");
  EXPECT_EQ(read("# a,b\n1,2\n"), "a|b / 1|2");
  EXPECT_EQ(read("2020,y\n5,a\n", {.known_column = "y"}), "2020|y / 5|a");
  EXPECT_EQ(read("a,b\nc,d\n", {.header = false}), "column_1|column_2 / a|b / c|d");
}

TEST(Csv, RowNamesWithoutACellInTheHeaderAreNoColumn) {
  for (const char* text : {"\"x\" \"y z\"\n\"1\" 0.5 \"a, b\"\n\"2\" NA \"c, d\"\n",
                           "\"x\",\"y z\"\n\"1\",0.5,\"a, b\"\n\"2\",NA,\"c, d\"\n",
                           "x\ty z\nFiat 128\t0.5\ta, b\nValiant\tNA\tc, d\n"}) {
    for (const char* known : {"", "y z"}) {
      const Table table = parse_csv(text, "t.csv", {.known_column = known});
      EXPECT_EQ(shown(table), "x|y z / 0.5|a, b / NA|c, d") << text;
      EXPECT_THAT(table.source().warnings, ElementsAre()) << text;
    }
  }
  EXPECT_EQ(read("a;b;c\nr;1;2;3\ns;4;5;6\n"), "a|b|c / 1|2|3 / 4|5|6");
  // Commas without quotes may be decimal commas as well, and a header may lack its last name.
  for (const char* text : {"x,y\n1,5,a\n2,5,b\n", "x;y\n0,3;5;a\n0,8;5;b\n"}) {
    EXPECT_THAT(parse_csv(text, "t.csv").source().warnings,
                ElementsAre(HasSubstr("one cell more than the header")));
  }
  EXPECT_INPUT_ERROR(read("x,y\n1,5,a\n1,7,b\n", {.known_column = "y"}), "line 2 has 3 cells");
  EXPECT_EQ(read("a,b\n1,2,\n3,4,\n", {.known_column = "a"}), "a|b / 1|2 / 3|4");
  EXPECT_EQ(read("Made;today\na;b;c\nx;1;2\ny;3;4\n"), "a|b|c / x|1|2 / y|3|4");
}

TEST(Csv, TheExpectedFormSettlesWhatAFileLeavesOpen) {
  const CsvOptions spectrum{.expected = CsvForm{',', true, {"400", "402"}}};
  EXPECT_EQ(read("402,400,404\n1,2,3\n", spectrum), "402|400|404 / 1|2|3");
  EXPECT_EQ(read("400;402\n1,5;2\n", spectrum), "400|402 / 1,5|2");
  EXPECT_EQ(
      read("litres\n6,5\n7,5\n", {.known_column = "litres", .expected = CsvForm{';', true, {"litres"}}}),
      "litres / 6,5 / 7,5");

  const CsvOptions headless{.expected = CsvForm{';', false, {"column_1", "column_2"}}};
  EXPECT_EQ(read("e;x\np;y\n", headless), "column_1|column_2 / e|x / p|y");
  EXPECT_EQ(read("1,2,3\n", headless), "column_1|column_2|column_3 / 1|2|3");
  EXPECT_EQ(read("column_1;column_2\n1;2\n", headless), "column_1|column_2 / 1|2");
}

TEST(Csv, EmptyRowsAreKeptOnRequest) {
  const CsvOptions keep{.keep_empty_rows = true};
  EXPECT_EQ(read(",\na,b\n,\n1,2\n\n\"\",\"\"\n", keep), "a|b / | / 1|2 / |");
  EXPECT_EQ(read("a\n1\n\n2\n\"\"\n\n\n", keep), "a / 1 /  / 2 / ");
  EXPECT_EQ(read(",\n1,2\n3,4\n", keep), "column_1|column_2 / | / 1|2 / 3|4");
}

TEST(Csv, WhatIsLeftOutIsReported) {
  const Table table = parse_csv("Report,,\nMade,today,\n\na,b,c\nx,1,2\n,,\ny,3,4\nTotal,4,6\n", "t.csv");
  EXPECT_EQ(shown(table), "a|b|c / x|1|2 / y|3|4");
  EXPECT_THAT(table.source().warnings,
              ElementsAre(HasSubstr("starts in line 4"), HasSubstr("\"Total\" marks as totals, in line 8")));
  EXPECT_EQ(read("a,b\nsum,1\nmax,2\nsum,3\n"), "a|b / sum|1 / max|2 / sum|3");
}

TEST(Csv, ABrokenFileIsRefusedWithItsLine) {
  EXPECT_INPUT_ERROR(read("a,b\n1,2\n3,4\n5,6,7\n"), "t.csv: line 4 has 3 cells", "line 1 has 2");
  EXPECT_INPUT_ERROR(read("a,b,c\n1,2,3\n4,5,6\n7,8"), "line 4 has 2 cells");
  EXPECT_INPUT_ERROR(read("a,b\n1,2\n\"3,4\n5,6\n"), "line 3", "never closed");
  EXPECT_INPUT_ERROR(read("a,b\n\"1,2\n\"3\",4\n"), "line 2", "closing quote");
  EXPECT_INPUT_ERROR(read("a,b\n1,2\na,b\n3,4\n"), "line 3 repeats the header");
  EXPECT_INPUT_ERROR(read("a,b\n"), "no rows");
  EXPECT_INPUT_ERROR(read("\n \n"), "empty");
  EXPECT_INPUT_ERROR(read("PK\x03\x04"), "save it as CSV");
}

TEST(Csv, RandomTextIsATableOrAnInputError) {
  constexpr std::string_view kAlphabet = "ab12,,;\t\"\n\n\r #.-(%\xC3\xA9";
  Generator random(1);
  int tables = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string bytes(random.below(24), ' ');
    for (char& byte : bytes) byte = kAlphabet[random.below(kAlphabet.size())];
    try {
      CsvOptions options{.known_column = i % 2 == 0 ? "a" : "", .keep_empty_rows = i % 5 == 0};
      if (i % 3 == 0) options.expected = CsvForm{';', i % 4 < 2, {"a", "1"}};
      tables += read(bytes, options).empty() ? 0 : 1;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("t.csv: "));
    }
  }
  EXPECT_GT(tables, 100);
}

TEST(Csv, WrittenTextIsNoFormula) {
  EXPECT_EQ(csv_cell("=1+1"), "'=1+1");
  EXPECT_EQ(csv_cell(" @x"), "' @x");
  EXPECT_EQ(csv_cell("-1+A1"), "'-1+A1");
  EXPECT_EQ(csv_cell("+a,\"b\""), "\"'+a,\"\"b\"\"\"");
  EXPECT_EQ(csv_cell("-1.5"), "-1.5");
  EXPECT_EQ(csv_cell("-1e-05"), "-1e-05");
  EXPECT_EQ(csv_cell("-1,5"), "\"-1,5\"");
  EXPECT_EQ(csv_cell("-E1"), "'-E1");
  EXPECT_EQ(csv_cell("plain"), "plain");
}

TEST(NumberText, TakesWhatSpreadsheetsWrite) {
  struct Case {
    const char* text;
    char decimal;
    double value;
    const char* unit = "";
  };
  for (const Case& c : {Case{"-1.5E+3", '.', -1500},
                        {"+.5", '.', 0.5},
                        {"1,234,567.5", '.', 1234567.5},
                        {"1.234,5", ',', 1234.5},
                        {"1\u00A0234,5", ',', 1234.5},
                        {"1'234", '.', 1234},
                        {"\u22122", '.', -2},
                        {"(3)", '.', -3},
                        {"4-", '.', -4},
                        {"\uFF11\uFF12", '.', 12},
                        {"-$1,200", '.', -1200, "$"},
                        {"2,5 €", ',', 2.5, "€"},
                        {"12%", '.', 12, "%"},
                        {"7 kg", '.', 7, "kg"}}) {
    const std::optional<NumberText> number = parse_number(c.text, c.decimal);
    ASSERT_TRUE(number) << c.text;
    EXPECT_EQ(number->value, c.value) << c.text;
    EXPECT_EQ(number->unit, c.unit) << c.text;
  }
  for (const char* text :
       {"", "1,5", "0,123", "1,2345", "1.2.3", "2024-01-02", "12:30", "3rd", "--1", "0x1F", "about 3"}) {
    EXPECT_FALSE(parse_number(text, '.')) << text;
  }
}

}  // namespace
}  // namespace ramet::io
