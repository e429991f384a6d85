// Lets other programs judge the tokenizer. Each result is a line.
//   tokenize encode TOKENIZER FILE...   the ids of each file's bytes
//   tokenize corpus TOKENIZER PATH      the ids of a corpus
//   tokenize count TOKENIZER PATH       the number of those
//   tokenize decode TOKENIZER ID...     the text, then the pieces of a stream, in hexadecimal

#include <fmt/ranges.h>
#include <ramet/core/error.h>
#include <ramet/data/text.h>
#include <ramet/io/files.h>

namespace {

using namespace ramet;

void print_bytes(const std::string& text) {
  fmt::print("{:02x}\n", fmt::join(std::vector<uint8_t>(text.begin(), text.end()), ""));
}

void decode(const data::Tokenizer& tokenizer, std::span<char*> words) {
  std::vector<int64_t> ids;
  for (const char* word : words) ids.push_back(std::stoll(word));
  print_bytes(tokenizer.decode(ids));
  data::DecodeStream stream(tokenizer);
  for (const int64_t id : ids) print_bytes(stream.push(id));
  print_bytes(stream.finish());
}

std::vector<int64_t> corpus_ids(const data::Corpus& corpus) {
  std::vector<int64_t> ids(corpus.size());
  corpus.copy({0, corpus.size()}, ids.data());
  return ids;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 1;
  const std::string_view mode = argv[1];
  const std::span<char*> rest(argv + 3, argv + argc);
  try {
    const auto tokenizer = data::Tokenizer::load(argv[2]);
    if (mode == "decode") {
      decode(tokenizer, rest);
      return 0;
    }
    if (mode == "count") {
      fmt::print("{}\n", data::Corpus(rest.front(), tokenizer).size());
      return 0;
    }
    for (const char* path : rest) {
      const std::vector<int64_t> ids =
          mode == "corpus" ? corpus_ids({path, tokenizer}) : tokenizer.encode(io::read_file(path));
      fmt::print("{}\n", fmt::join(ids, " "));
    }
  } catch (const InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
