#include <ramet/data/table/cells.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/types/row_keys.h>

#include <algorithm>
#include <numeric>

namespace ramet::train {

Option keep_declaration() {
  return {
      .name = "keep",
      .type = value::one_or_list(value::string()),
      .default_value = kUnset,
      .help = "Columns that `predict` copies from its input to its table, such as an id. `*` stands for all.",
      .on_resume = OnResume::Accept};
}

bool can_keep_columns(const Json& section) {
  return find_option(data_types().declaration(section).options, "keep") != nullptr;
}

RowKeys::RowKeys(const Json& section) {
  if (section.has("keep")) names_ = section["keep"].strings();
}

RowKeys::RowKeys(std::vector<std::string> kept, Windows windows)
    : names_(std::move(kept)), windows_(std::move(windows)) {}

std::string RowKeys::operator()(int64_t sample) const {
  return std::to_string((windows_ ? windows_->last_rows[sample] : sample) + 1);
}

void RowKeys::add(const io::Table& part) {
  if (names_.empty()) return;
  if (!kept_) {
    if (std::ranges::count(names_, "*") > 0) {
      columns_.resize(part.columns().size());
      std::iota(columns_.begin(), columns_.end(), 0);
    } else {
      columns_ = data::Cells(part, {}).find(names_);
    }
    std::vector<std::string> found;
    found.reserve(columns_.size());
    for (const size_t column : columns_) found.push_back(part.columns()[column]);
    kept_ = std::make_shared<io::Table>(part.source(), found);
  }
  std::vector<std::string> cells(columns_.size());
  for (int64_t row = 0; row < part.size(); ++row) {
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = part.cell(row, columns_[i]);
    kept_->add_row(part.line(row), cells);
  }
}

const io::Table* RowKeys::kept_of(const PredictionInputs& inputs) {
  const auto* keys = inputs.key.target<RowKeys>();
  return keys != nullptr ? keys->kept_.get() : nullptr;
}

std::vector<std::string> RowKeys::step_names(const PredictionInputs& inputs) {
  const auto* keys = inputs.key.target<RowKeys>();
  if (keys == nullptr || !keys->windows_) return {};
  const Windows& windows = *keys->windows_;
  std::vector<std::string> names;
  if (windows.ahead == 0 && windows.steps == 1) return names;
  for (int64_t step = 0; step < windows.steps; ++step)
    names.push_back('+' + std::to_string(windows.ahead + step));
  return names;
}

}  // namespace ramet::train
