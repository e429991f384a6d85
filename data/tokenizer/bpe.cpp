#include <ramet/data/tokenizer/bpe.h>

#include <queue>

namespace ramet::data {

namespace {

uint64_t pair_key(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

/// A token in a doubly linked list. One that was merged into its left neighbour has the id `kNone`.
struct Symbol {
  int32_t id;
  int64_t previous;
  int64_t next;
};

}  // namespace

Bpe::Bpe(std::unordered_map<std::string, int32_t> vocabulary, const Options& options)
    : vocabulary_(std::move(vocabulary)), options_(options) {
  for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
    const int32_t id = find(std::string(1, static_cast<char>(byte)));
    byte_ids_[byte] = id == kNone ? options.unknown : id;
  }
}

int32_t Bpe::find(const std::string& bytes) const {
  const auto found = vocabulary_.find(bytes);
  return found == vocabulary_.end() ? kNone : found->second;
}

void Bpe::add_merge(int32_t left, int32_t right, int32_t result) {
  merges_[pair_key(left, right)] = {next_rank_++, result};
}

const Bpe::Merge* Bpe::find_merge(int32_t left, int32_t right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

void Bpe::encode(std::string_view word, std::vector<int64_t>& ids) const {
  if (const int32_t whole = options_.whole_words ? find(std::string(word)) : kNone; whole != kNone) {
    ids.push_back(whole);
    return;
  }
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  for (const unsigned char byte : word) {
    const int64_t position = std::ssize(symbols);
    if (byte_ids_[byte] != kNone) symbols.push_back({byte_ids_[byte], position - 1, position + 1});
  }
  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || symbols[left].next == std::ssize(symbols)) return nullptr;
    return find_merge(symbols[left].id, symbols[symbols[left].next].id);
  };

  using Candidate = std::pair<int32_t, int64_t>;  // A rank and a position.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };
  for (int64_t left = 0; left < std::ssize(symbols); ++left) consider(left);

  while (!candidates.empty()) {
    const auto [rank, position] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(position);
    if (merge == nullptr || merge->rank != rank) continue;  // One of the two has changed since.
    Symbol& left = symbols[position];
    Symbol& right = symbols[left.next];
    left = {merge->result, left.previous, right.next};
    right.id = kNone;
    if (left.next < std::ssize(symbols)) symbols[left.next].previous = position;
    consider(left.previous);
    consider(position);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id != kNone) ids.push_back(symbol.id);
  }
}

}  // namespace ramet::data
