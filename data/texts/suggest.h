#pragma once

// The likely columns of a file of texts that nobody has described yet.

#include <ramet/io/csv.h>

namespace ramet::data {

/// Whether most cells of the column have several words, or are long.
bool holds_prose(const io::Table& table, size_t column);

struct TextColumns {
  std::vector<std::string> texts = {};
  std::vector<std::string> target = {};
};

struct TextSurvey : TextColumns {
  bool has_header = true;
  bool has_empty_texts = false;
  bool has_unlabeled_rows = false;
};

/// Reads all of a CSV or JSON Lines file, and chooses the columns that are not `stated` by its first rows.
TextSurvey survey_texts(const std::filesystem::path& file, const TextColumns& stated,
                        const io::CsvOptions& form);

struct PairSurvey : TextSurvey {
  /// A column of labels or scores, which may say that some of the pairs do not match.
  std::optional<std::string> grade = {};
};

/// The same for an anchor, its positive and perhaps a hard negative, with no target.
PairSurvey survey_pairs(const std::filesystem::path& file, const std::vector<std::string>& stated,
                        const io::CsvOptions& form);

}  // namespace ramet::data
