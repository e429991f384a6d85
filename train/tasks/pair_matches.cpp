#include <ramet/core/ops/factories.h>
#include <ramet/train/tasks/pair_matches.h>

#include <algorithm>
#include <unordered_map>

namespace ramet::train {

PairMatches::PairMatches(std::span<const uint64_t> keys, int64_t texts)
    : columns_(texts - 1), if_wrong_(columns_) {
  std::unordered_map<uint64_t, size_t> numbers;
  const auto number_of = [&](uint64_t key) {
    const auto [entry, is_new] = numbers.emplace(key, texts_.size());
    if (is_new) texts_.emplace_back();
    return entry->second;
  };
  for (int64_t sample = 0; sample < std::ssize(keys) / texts; ++sample) {
    anchors_.push_back(number_of(keys[sample * texts]));
    for (int64_t column = 0; column < columns_; ++column) {
      const size_t text = number_of(keys[sample * texts + 1 + column]);
      if_wrong_[column].push_back(texts_[text].candidates.empty() ? kWrong : kWrongAgain);
      texts_[text].candidates.push_back({sample, column});
      if (column == 0) texts_[anchors_.back()].positives.push_back(text);
    }
  }
  for (Text& text : texts_) {
    std::ranges::sort(text.positives);
    text.positives.erase(std::ranges::unique(text.positives).begin(), text.positives.end());
  }
}

Tensor PairMatches::operator()(data::Range rows, data::Range among) const {
  Tensor matches = empty({rows.count, columns_ * among.count}, {kUInt8, Device(kCPU)});
  for (int64_t i = 0; i < rows.count; ++i) {
    uint8_t* row = static_cast<uint8_t*>(matches.data_ptr()) + i * matches.size(1);
    for (int64_t column = 0; column < columns_; ++column)
      std::copy_n(if_wrong_[column].begin() + among.first, among.count, row + column * among.count);
    const auto mark = [&](const Text& text, Match match) {
      for (const auto& [sample, column] : text.candidates) {
        if (sample >= among.first && sample < among.first + among.count)
          row[column * among.count + sample - among.first] = match;
      }
    };
    const Text& anchor = texts_[anchors_[rows.first + i]];
    mark(anchor, kAnchorItself);
    for (const size_t positive : anchor.positives) mark(texts_[positive], kRight);
    row[rows.first + i - among.first] = kOwnPositive;
  }
  return matches;
}

}  // namespace ramet::train
