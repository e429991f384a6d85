#include <ramet/core/check.h>
#include <ramet/data/table.h>
#include <ramet/data/table/suggest.h>
#include <ramet/data/table/table_file.h>
#include <ramet/data/texts/text_dataset.h>
#include <ramet/data/tokenizer.h>
#include <ramet/data/tokenizer/gguf_vocabulary.h>
#include <ramet/io/text/text.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>

#include <algorithm>
#include <numeric>

#include "fuzz/targets.h"

namespace ramet::fuzz {
namespace {

std::vector<std::string> text_seeds() {
  using namespace std::string_literals;
  return {"\ncaf\xE9\r\n",
          "UTF-8\n\uFEFFcaf\u00E9\r",
          "Shift_JIS\n\x93\xFA\x96\x7B\xB1\n",
          "GB18030\n\x84\x31\x95\x33\xD6\xD0\x94\x39\xFC\x36",
          "EUC-KR\n\xC7\xD1\n",
          "KOI8-R\n\xC4\xC1\n",
          "ISO-2022-JP\n\x1B$BF|K\\\x1B(B\n",
          "CP1258\na\xEC e",
          "UTF-7\n+AOk-\n",
          "UTF-16\n\xFF\xFEx\0\x3D\xD8\x00\xDE"s,
          "UTF-32BE\n\0\0\xFE\xFF\0\0\0x"s};
}

/// The first line names the encoding of the rest, unless it is empty.
void read_text(std::string_view bytes) {
  const std::string encoding(bytes.substr(0, bytes.find('\n')));
  bytes.remove_prefix(std::min(bytes.size(), encoding.size() + 1));
  const std::string text = io::TextDecoder(bytes, "text.txt", encoding).read_all();
  RAMET_CHECK(io::valid_utf8_size(text) == text.size() &&
                  text.find_first_of(std::string_view("\r\0", 2)) == std::string::npos,
              "decoding gives {:?}", text);
}

std::vector<std::string> csv_seeds() {
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string_view("a\tb\r\n1\tx\r\n2\ty\r\n")) utf16 += {c, '\0'};
  return {"size,price,kind\n1.5,$1200,a\nNA,\"$1,300\",b\n-2e3,($5),\"say \"\"a\"\"\"\n",
          "sep=;\nA title\nmass;share;caf\xE9\n1.234,5 kg;12%;x\n2,5 kg;7%;y\n3 kg;1%;x\nTotal;20%;\n",
          "\uFEFF# a|b|c\n\uFF11|\u22122|e\u0301\n3|4|\"two\nlines\"\n",
          "1,2,0\n3,5,1\n4,7,0\n",
          "\"x\" \"k\" \"y\"\n\"1\" -nan 3 \"a\"\n\"2\" 1.500 3 \"b\"\n",
          ("when,day,note,y\n2024-02-29T10:30:00.5+01:00,13/02/2024 2:30 PM,a good day,1\n"
           "\"Mon, 5 Jan 2026 00:00 GMT\",1.2.26,\"A bad, bad day\",0\nNaT,31.12.99,,1\n"),
          utf16};
}

void read_csv(std::string_view bytes) {
  io::Table table = io::parse_csv(bytes, "table.csv");
  std::vector<std::string> remarks;
  data::TableOptions options{.target = table.columns().back(), .missing_indicators = true, .word_buckets = 2};
  options.dates = data::suggest_options(table, options.target, remarks).dates;
  if (std::ranges::count(table.columns(), "note") > 0) options.text = {"note"};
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

constexpr const char* kWordPiece =
    R"({"model":{"type":"WordPiece","vocab":{"?":0,"<":1,">":2,"a":3,"ab":4,"##ab":5,"##b":6,"e":7},
"unk_token":"?","continuing_subword_prefix":"##","max_input_chars_per_word":5},
"normalizer":{"type":"BertNormalizer","clean_text":true,"handle_chinese_chars":true,"lowercase":true},
"pre_tokenizer":{"type":"BertPreTokenizer"},"decoder":{"type":"WordPiece","prefix":"##","cleanup":true},
"added_tokens":[{"id":2,"content":">","special":true}],
"post_processor":{"type":"TemplateProcessing","single":[{"Sequence":{"id":"A"}}],"special_tokens":{"s":{"ids":[2]}},
"pair":[{"Sequence":{"id":"A"}},{"SpecialToken":{"id":"s"}},{"Sequence":{"id":"B","type_id":1}}]}})";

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
"special_tokens":{"s":{"ids":[4]}}}})",
          R"({"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2,"1":3},"merges":["a b"]},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Punctuation","behavior":"Contiguous"},
{"type":"Split","behavior":"Removed","invert":true,"pattern":{"Regex":"[\\w&&[^c]]+|\\p{N}{1,3}+"}},
{"type":"ByteLevel"},{"type":"Split","behavior":"MergedWithNext","pattern":{"String":"b"}}]}})",
          R"({"model":{"type":"BPE","vocab":{"a":0,"b":1,"▁":2,"▁a":3,"<0xC3>":4,"<0xA9>":5,"<0x0A>":6,"?":7},
"merges":["▁ a"],"unk_token":"?","fuse_unk":true,"byte_fallback":true},
"normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},
{"type":"Replace","pattern":{"Regex":" +"},"content":"▁"}]},
"added_tokens":[{"id":8,"content":"</s>","normalized":true}],
"decoder":{"type":"Sequence","decoders":[{"type":"Replace","pattern":{"String":"▁"},"content":" "},
{"type":"ByteFallback"},{"type":"Fuse"},{"type":"Strip","content":" ","start":1,"stop":0}]}})",
          kWordPiece,
          R"({"model":{"type":"BPE","vocab":{"a":0,"b":1,"▁":2,"▁a":3,"<0xC3>":4,"<0xA9>":5},
"merges":[["▁","a"]],"byte_fallback":true},"pre_tokenizer":{"type":"Sequence","pretokenizers":[
{"type":"Metaspace","replacement":"▁","prepend_scheme":"first","split":true},{"type":"Digits"}]},
"decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},{"type":"Metaspace","replacement":"▁"}]}})"};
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
  try {
    const data::Framing framing{tokenizer, /*context=*/9};
    data::check_framing(framing, 2);
    const std::string_view pair[] = {"ab ab > abab é a", "b a"};
    RAMET_CHECK(std::ssize(data::frame(framing, pair).tokens) <= framing.context,
                "a pair exceeds its context");
    std::vector<std::string> warnings;
    data::gguf_vocabulary(tokenizer, tokenizer.vocab_size(), warnings);
  } catch (const InputError&) {
    return;  // Some have no template for pairs, and llama.cpp lacks most kinds.
  }
}

std::vector<std::string> tokenizer_folder_seeds() {
  return {R"(vocab.json
{"a":0,"b":1,"ab":2,"Ġ":3}~merges.txt
#version: 0.2
a b
~added_tokens.json
{"ba":4}~special_tokens_map.json
{"bos_token":{"content":"</s>","lstrip":true},"additional_special_tokens":["é"]}~tokenizer_config.json
{"add_bos_token":true,"add_prefix_space":true}~config.json
{"model_type":"gpt2","vocab_size":9})",
          "tokenizer.json\n" + tokenizer_seeds().front() + R"(~tokenizer_config.json
{"tokenizer_class":"RobertaTokenizer","split_special_tokens":true,"extra_special_tokens":{"x_token":"12"},
"added_tokens_decoder":{"6":{"content":"ba","special":true}}})",
          "tokenizer.json\n" + tokenizer_seeds().back() + R"(~tokenizer_config.json
{"tokenizer_class":"LlamaTokenizer","legacy":true,"add_prefix_space":null})",
          "tokenizer.json\n" + tokenizer_seeds().back() + R"(~tokenizer_config.json
{"unk_token":"b"}~config.json
{"model_type":"gemma3_text"})",
          "vocab.txt\n[UNK]\n[CLS]\n[SEP]\nab\n##ab~tokenizer_config.json\n{\"strip_accents\":false}"};
}

/// A "~" parts the files, and the first line of each is its name.
void read_tokenizer_folder(std::string_view bytes) {
  namespace hf = train::hugging_face;
  hf::Files files;
  for (size_t start = 0; start < bytes.size();) {
    const std::string_view file = bytes.substr(start, bytes.find('~', start) - start);
    start += file.size() + 1;
    const size_t line_end = std::min(file.find('\n'), file.size());
    files[std::string(file.substr(0, line_end))] = file.substr(line_end);
  }
  RAMET_CHECK(hf::unpack(hf::pack(files)) == files, "the files do not read back as packed");
  read_tokenizer(hf::TokenizerSettings(files, "folder").tokenizer_json());
}

std::vector<std::string> text_table_seeds() {
  return {"text,label\n\"ab, \"\"a\"\"\nb\",x\né > ab,y\n,x\na,\n",
          "premise;hypothesis;score\na;ab;1,5\nab ab;a;-2\n", "text\ty\na\t1;2\nab\t2\n",
          R"({"text":"ab","tags":["x","y, z"]})"
          "\n"
          R"({"text":7,"tags":[]})"};
}

void read_text_table(std::string_view bytes) {
  static const data::Tokenizer kPieces = data::Tokenizer::parse(kWordPiece);
  std::vector<std::string> texts;
  data::read_rows(bytes, "texts", {}, {}, [&](const io::Table& part) { texts = part.columns(); });
  // The last column is the target, and one or two before it are the texts.
  const std::vector<std::string> target{texts.back()};
  texts.pop_back();
  if (texts.empty()) return;
  if (texts.size() > 2) texts.resize(2);
  std::vector<std::string> warnings;
  data::TextRows rows = data::read_text_rows(bytes, "texts",
                                             {.framing = {kPieces, /*context=*/6},
                                              .texts = texts,
                                              .target = target,
                                              .on_empty = data::TextRowOptions::OnEmpty::LeaveOut},
                                             warnings);
  const data::TextTargetOptions options{.skip_unlabeled = true};
  data::TextTargets targets = data::read_targets(
      rows, data::fit_targets(rows.labels.value(), {}, options, warnings), options, warnings);
  const data::SampleHashes strata = data::strata_of(targets);
  const data::DatasetPtr all = data::text_rows_dataset(std::move(rows), std::move(targets), {.longest = 6});
  std::vector<int64_t> indices(all->size());
  std::iota(indices.begin(), indices.end(), 0);
  RAMET_CHECK(all->get_batch({indices}).at("input_ids").size(1) <= 6, "a text exceeds its context");
  RAMET_CHECK(strata.size() == all->sample_keys(indices).size(), "not each row has a stratum");
}

}  // namespace

const Target kTextRows{"text_table", text_table_seeds, read_text_table};
const Target kText{"text", text_seeds, read_text};
const Target kCsv{"csv", csv_seeds, read_csv};
const Target kTokenizer{"tokenizer", tokenizer_seeds, read_tokenizer};
const Target kTokenizerFolder{"tokenizer_folder", tokenizer_folder_seeds, read_tokenizer_folder};

}  // namespace ramet::fuzz
