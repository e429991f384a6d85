#pragma once

// What the rows of texts are to predict: a class, any number of classes, or a number.

#include <ramet/data/arrays.h>
#include <ramet/data/texts/text_rows.h>

namespace ramet::data {

/// What the targets stand for. The training file decides whatever is open.
struct TextTargetEncoding {
  std::vector<std::string> classes = {};
  std::optional<bool> multi_label = {};
  std::optional<std::string> separator = {};
  std::optional<Quantity> quantity = {};
  /// Whether a label that is no class's name may be a class's number, from 0.
  bool takes_numbers = false;
};

struct TextTargetOptions {
  Meaning meaning = Meaning::Auto;
  /// Whether the loss takes numbers as probabilities. Then none is standardised, and 0 and 1 are no classes.
  bool are_probabilities = false;
  bool skip_unlabeled = false;
};

struct TextTargets {
  TextTargetEncoding encoding = {};
  /// The different sets of classes that rows have, each ascending. Without `multi_label` each has one.
  std::vector<std::vector<int32_t>> sets = {};
  // Each row has either the index of its set, or its number as the file has it.
  std::vector<int32_t> set_of_row = {};
  std::vector<double> values = {};
};

/// Decides what `encoding` leaves open.
TextTargetEncoding fit_targets(LabelColumns& labels, TextTargetEncoding encoding,
                               const TextTargetOptions& options, std::vector<std::string>& warnings);

/// Takes the labels out of `rows`, and with `skip_unlabeled` the rows that have none.
TextTargets read_targets(TextRows& rows, const TextTargetEncoding& encoding, const TextTargetOptions& options,
                         std::vector<std::string>& warnings);

}  // namespace ramet::data
