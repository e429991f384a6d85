#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/table_file.h>
#include <ramet/data/texts/text_rows.h>
#include <ramet/data/workers.h>
#include <ramet/io/checksum.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace ramet::data {
namespace {

using OnEmpty = TextRowOptions::OnEmpty;
using Token = FramedText::Token;

template <class T>
T read_at(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Files with tabs or bars are often written without regard to quotes. Then a quote that starts one text and
/// another that ends a later one make one cell of all between them, and each line still has a row's cells.
bool seems_several_rows(const io::Table& table, int64_t row) {
  const char separator = table.source().separator;
  const size_t width = table.columns().size();
  // Prose has too many commas and semicolons for their count to say anything.
  if (width == 1 || (separator != '\t' && separator != '|')) return false;
  size_t cells = 0;
  bool has_break = false;
  for (size_t column = 0; column < width; ++column) {
    ++cells;
    for (const char letter : table.cell(row, column)) {
      if (letter == separator) ++cells;
      if (letter != '\n') continue;
      if (std::exchange(cells, 1) != width) return false;
      has_break = true;
    }
  }
  return has_break && cells == width;
}

class Reader {
 public:
  Reader(const std::string& name, const TextRowOptions& options) : name_(name), options_(options) {}

  void add(const io::Table& part, const io::Append& append) {
    constexpr int64_t kRowsAtOnce = 2048;
    if (!labels_) find_columns(part);
    if (options_.on_part) options_.on_part(part);
    for (int64_t first = 0; first < part.size(); first += kRowsAtOnce) {
      std::vector<std::vector<FramedText>> framed(std::min(kRowsAtOnce, part.size() - first));
      workers_.for_each(std::ssize(framed), [&](int64_t i) { framed[i] = frame_row(part, first + i); });
      for (int64_t row = first; const std::vector<FramedText>& sequences : framed) {
        if (seems_several_rows(part, row)) joined_.add(part.line(row));
        if (!is_left_out(part, row, sequences)) store(part, row, sequences, append);
        ++row;
      }
    }
  }

  TextRows finish(io::CacheEntry stored, std::vector<std::string>& warnings) {
    if (rows_.offsets.empty()) fail<InputError>("{}: no row has a text", name_);
    const std::vector<std::string>& of_file = labels_.value().source().warnings;
    warnings.insert(warnings.end(), of_file.begin(), of_file.end());
    warn_of_texts(warnings);
    rows_.stored = std::move(stored);
    if (!target_.empty()) {
      const std::vector<std::string> names = labels_.value().columns();
      rows_.labels.emplace(std::move(labels_).value(), options_.decimal)
          .choose_target(names, {}, "", warnings);
    }
    return std::move(rows_);
  }

 private:
  void find_columns(const io::Table& part) {
    const Cells cells(part, {});
    texts_ = cells.find(options_.choose_texts ? options_.choose_texts(part) : options_.texts);
    target_ = cells.find(options_.target);
    for (const size_t column : texts_) {
      if (std::ranges::count(texts_, column) > 1) fail<InputError>("{} is named twice", cells.place(column));
      if (std::ranges::count(target_, column) > 0)
        fail<InputError>("{} is both a text and the target", cells.place(column));
    }
    std::vector<std::string> names;
    names.reserve(target_.size());
    for (const size_t column : target_) names.push_back(part.columns()[column]);
    labels_.emplace(part.source(), names);
    const bool is_pair = texts_.size() == 2 && !options_.apart;
    check_framing(options_.framing, is_pair ? 2 : 1);
    rows_.sequences = options_.apart ? std::ssize(texts_) : 1;
    rows_.has_types = is_pair && pairs_have_types(options_.framing.tokenizer);
  }

  std::vector<FramedText> frame_row(const io::Table& part, int64_t row) const {
    std::vector<std::string_view> texts;
    texts.reserve(texts_.size());
    for (const size_t column : texts_) texts.push_back(part.cell(row, column));
    std::vector<FramedText> sequences;
    const size_t in_each = texts.size() / rows_.sequences;
    try {
      for (size_t first = 0; first < texts.size(); first += in_each)
        sequences.push_back(frame(options_.framing, std::span(texts).subspan(first, in_each)));
    } catch (const InputError& error) {
      fail<InputError>("{}: {}: {}", name_, part.where(row), error.what());
    }
    return sequences;
  }

  /// Deals with a row that lacks a text.
  bool is_left_out(const io::Table& part, int64_t row, const std::vector<FramedText>& sequences) {
    const auto empty =
        std::ranges::find_if(texts_, [&](size_t column) { return io::trim(part.cell(row, column)).empty(); });
    const bool lacks_tokens =
        std::ranges::any_of(sequences, [](const FramedText& text) { return text.tokens.empty(); });
    if (empty == texts_.end() && !lacks_tokens) return false;
    if (options_.on_empty == OnEmpty::Refuse || (options_.on_empty == OnEmpty::Keep && lacks_tokens)) {
      fail<InputError>("{}: {}, column {}: the text is empty or missing{}", name_, part.where(row),
                       in_quotes(part.columns()[empty == texts_.end() ? texts_.front() : *empty]),
                       options_.on_empty == OnEmpty::Refuse ? "; data.skip_empty leaves such rows out" : "");
    }
    empty_.add(part.line(row));
    return options_.on_empty == OnEmpty::LeaveOut;
  }

  void store(const io::Table& part, int64_t row, const std::vector<FramedText>& sequences,
             const io::Append& append) {
    const int64_t line = part.line(row);
    const auto write = [&](std::span<const std::byte> bytes) {
      append({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
      written_ += bytes.size();
    };
    rows_.offsets.push_back(written_);
    rows_.lines.push_back(line);
    std::string joined;
    for (const size_t column : texts_) joined.append(io::trim(part.cell(row, column))).push_back('\0');
    const uint64_t hash = io::hash(std::as_bytes(std::span(joined)));
    write(std::as_bytes(std::span(&hash, 1)));
    for (const FramedText& text : sequences) {
      const auto size = static_cast<uint32_t>(text.tokens.size());
      write(std::as_bytes(std::span(&size, 1)));
      write(std::as_bytes(std::span(text.tokens)));
      rows_.longest = std::max<int64_t>(rows_.longest, size);
      longest_whole_ = std::max(longest_whole_, text.whole_size);
      own_ += text.own;
      unknown_ += text.unknown;
    }
    if (std::ranges::any_of(sequences,
                            [](const FramedText& text) { return text.whole_size > std::ssize(text.tokens); }))
      cut_.add(line);
    if (std::ranges::any_of(sequences, &FramedText::spells_special)) special_.add(line);

    if (target_.empty()) return;
    std::vector<std::string> cells;
    cells.reserve(target_.size());
    for (const size_t column : target_) cells.emplace_back(part.cell(row, column));
    labels_.value().add_row(line, cells);
  }

  void warn_of_texts(std::vector<std::string>& warnings) const {
    const io::Table::Source& source = labels_.value().source();
    const auto rows = [](const RowTally& tally) {
      return fmt::format("{} row{}", fmt::group_digits(tally.count()), tally.count() == 1 ? "" : "s");
    };
    if (joined_.count() > 0) {
      warnings.push_back(fmt::format(
          R"({}: a quote in {} makes one row of several lines that each look like a row; put such a text in )"
          R"(quotes, with "" for its own, or use JSON Lines)",
          name_, joined_.lines(source)));
    }
    if (empty_.count() > 0) {
      warnings.push_back(fmt::format("{}: {} {} with an empty text, in {}", name_,
                                     options_.on_empty == OnEmpty::Keep ? "the model gets" : "left out",
                                     rows(empty_), empty_.lines(source)));
    }
    if (cut_.count() > 0) {
      warnings.push_back(
          fmt::format("{}: cut the text in {} of {} to the context of {} tokens, in {}; the longest has {}",
                      name_, rows(cut_), fmt::group_digits(rows_.offsets.size()), options_.framing.context,
                      cut_.lines(source), fmt::group_digits(longest_whole_)));
    }
    if (special_.count() > 0) {
      warnings.push_back(
          fmt::format("{}: the text in {} spells a special token, which stays plain text, in {}", name_,
                      rows(special_), special_.lines(source)));
    }
    constexpr int64_t kTokensForEachUnknown = 5;
    if (unknown_ * kTokensForEachUnknown > own_) {
      warnings.push_back(
          fmt::format("{}: {}% of the tokens stand for words that the tokenizer does not know; is the model "
                      "one for this language?",
                      name_, 100 * unknown_ / own_));
    }
  }

  const std::string& name_;
  const TextRowOptions& options_;
  Workers workers_;
  std::vector<size_t> texts_;
  std::vector<size_t> target_;
  std::optional<io::Table> labels_;
  TextRows rows_;
  size_t written_ = 0;
  RowTally joined_;
  RowTally empty_;
  RowTally cut_;
  RowTally special_;
  int64_t longest_whole_ = 0;
  int64_t own_ = 0;
  int64_t unknown_ = 0;
};

}  // namespace

uint64_t TextRows::hash(int64_t row) const { return read_at<uint64_t>(&stored.bytes[offsets.at(row)]); }

TextRows::Tokens TextRows::tokens(int64_t row, int64_t sequence) const {
  const char* next = &stored.bytes[offsets.at(row) + sizeof(uint64_t)];
  for (; sequence > 0; --sequence) next += sizeof(uint32_t) + read_at<uint32_t>(next) * sizeof(Token);
  return {reinterpret_cast<const Token*>(next + sizeof(uint32_t)), read_at<uint32_t>(next)};
}

TextRows read_text_rows(std::string_view bytes, const std::string& name, const TextRowOptions& options,
                        std::vector<std::string>& warnings) {
  Reader reader(name, options);
  io::CacheEntry stored = io::spooled([&](const io::Append& append) {
    read_rows(bytes, name, options.form, options.texts,
              [&](const io::Table& part) { reader.add(part, append); });
  });
  return reader.finish(std::move(stored), warnings);
}

void RowTally::add(int64_t line) {
  constexpr int64_t kMostNamed = 3;
  if (count_++ < kMostNamed) first_.push_back(line);
}

std::string RowTally::lines(const io::Table::Source& source) const {
  const int64_t others = count_ - std::ssize(first_);
  return fmt::format("{}{} {}{}", source.line_word(), count_ == 1 ? "" : "s", fmt::join(first_, ", "),
                     others > 0 ? fmt::format(" and {} more", fmt::group_digits(others)) : "");
}

}  // namespace ramet::data
