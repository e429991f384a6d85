#pragma once

#include <ramet/data/batch.h>

#include <span>

namespace ramet::train {

/// What each candidate is to each anchor, where texts may repeat. A sample has an anchor, its positive and
/// perhaps negatives. The candidates of some samples are their positives, then their first negatives, and so
/// on.
class PairMatches {
 public:
  /// From worst to best.
  enum Match : uint8_t {
    kWrong,
    kWrongAgain,  ///< Another candidate of the same text stands for it in a ranking.
    kAnchorItself,
    kRight,  ///< Some sample pairs the anchor's text with this one.
    kOwnPositive,
  };

  /// `keys` has `texts` for each sample, which are equal where the texts are.
  PairMatches(std::span<const uint64_t> keys, int64_t texts);

  /// uint8 [rows, candidates] on the CPU, for the anchors of `rows` and the candidates of `among`, which
  /// includes them.
  Tensor operator()(data::Range rows, data::Range among) const;

 private:
  struct Candidate {
    int64_t sample;
    int64_t column;  // The positives are in column 0.
  };

  struct Text {
    std::vector<Candidate> candidates;
    std::vector<size_t> positives;
  };

  int64_t columns_;
  std::vector<Text> texts_;
  std::vector<size_t> anchors_;
  std::vector<std::vector<Match>> if_wrong_;  // By column and sample.
};

}  // namespace ramet::train
