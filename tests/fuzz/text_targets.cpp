#include <ramet/core/check.h>
#include <ramet/data/table.h>
#include <ramet/data/tokenizer.h>
#include <ramet/io/unicode.h>

#include <numeric>

#include "fuzz/targets.h"

namespace ramet::fuzz {
namespace {

std::vector<std::string> csv_seeds() {
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string_view("a\tb\r\n1\tx\r\n2\ty\r\n")) utf16 += {c, '\0'};
  return {"size,price,kind\n1.5,$1200,a\nNA,\"$1,300\",b\n-2e3,($5),\"say \"\"a\"\"\"\n",
          "sep=;\nA title\nmass;share;caf\xE9\n1.234,5 kg;12%;x\n2,5 kg;7%;y\n3 kg;1%;x\nTotal;20%;\n",
          "\uFEFF# a|b|c\n\uFF11|\u22122|e\u0301\n3|4|\"two\nlines\"\n",
          "1,2,0\n3,5,1\n4,7,0\n",
          "\"x\" \"k\" \"y\"\n\"1\" -nan 3 \"a\"\n\"2\" 1.500 3 \"b\"\n",
          utf16};
}

void read_csv(std::string_view bytes) {
  io::Table table = io::parse_csv(bytes, "table.csv");
  const data::TableOptions options{.target = table.columns().back(), .missing_indicators = true};
  data::leave_out_unlabeled(table, options);
  std::vector<int64_t> rows(table.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<std::string> warnings;
  const data::TableEncoding encoding = data::fit_table(table, rows, options, warnings);
  data::table_dataset(table, encoding, options, warnings);
  // Prediction reads a file with another one's form in mind.
  const io::CsvForm form{';', bytes.size() % 2 == 0, {encoding.features.front().name}};
  data::table_dataset(io::parse_csv(bytes, "new.csv", {.expected = form, .keep_empty_rows = true}), encoding,
                      {}, warnings);
}

std::vector<std::string> tokenizer_seeds() {
  return {R"({"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2,"Ġ":3,"Ġab":4},"merges":["a b","Ġ ab"]},
"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":true,"use_regex":true},"decoder":{"type":"ByteLevel"},
"added_tokens":[{"id":5,"content":"</s>","lstrip":true,"rstrip":true,"normalized":false}],
"post_processor":{"type":"RobertaProcessing","cls":["a",0],"sep":["</s>",5]}})",
          R"({"model":{"vocab":{"a":0,"b":1,"ab":2,"?":3},"merges":[["a","b"]],
"unk_token":"?","ignore_merges":true},
"normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},{"type":"NFD"}]},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Digits","individual_digits":true},
{"type":"Split","behavior":"Isolated","pattern":{"Regex":"(?i:'s)|\\s+(?!\\S)|\\p{L}+"}},
{"type":"ByteLevel","use_regex":false}]},"added_tokens":[{"id":4,"content":"é","normalized":true}],
"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},{"Sequence":{}}],
"special_tokens":{"s":{"ids":[4]}}}})"};
}

void read_tokenizer(std::string_view bytes) {
  const data::Tokenizer tokenizer = data::Tokenizer::parse(std::string(bytes));
  const std::vector<int64_t> ids = tokenizer.encode("ab  abab's 123 é </s> \uFB01\u65E5\n\nba ab");
  data::DecodeStream stream(tokenizer);
  std::string streamed;
  for (const int64_t id : ids) {
    RAMET_CHECK(id >= 0 && id < tokenizer.vocab_size(), "the id {} is outside the vocabulary", id);
    streamed += stream.push(id);
  }
  streamed += stream.finish();
  RAMET_CHECK(streamed == tokenizer.decode(ids) && io::valid_utf8_size(streamed) == streamed.size(),
              "decoding piece by piece gives {:?}", streamed);
}

}  // namespace

const Target kCsv{"csv", csv_seeds, read_csv};
const Target kTokenizer{"tokenizer", tokenizer_seeds, read_tokenizer};

}  // namespace ramet::fuzz
