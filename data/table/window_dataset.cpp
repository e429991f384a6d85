#include <fmt/format.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/random.h>
#include <ramet/data/arrays/column.h>
#include <ramet/data/checks.h>
#include <ramet/data/overlap.h>
#include <ramet/data/subset.h>
#include <ramet/data/table/targets.h>
#include <ramet/data/table/windows.h>
#include <ramet/io/checksum.h>

#include <algorithm>
#include <bit>

namespace ramet::data {
namespace {

/// No window takes a target that is NaN, so any number may stand in for it.
Column target_column(std::vector<double> targets, const std::string& source, DType dtype) {
  std::ranges::replace_if(targets, [](double target) { return std::isnan(target); }, 0);
  return {tensor(targets, {kFloat64, kCPU}), source, {.dtype = dtype}};
}

class WindowDataset final : public Dataset {
 public:
  WindowDataset(DatasetPtr rows, std::vector<double> targets, const SeriesTable& series, Windows windows,
                const ColumnEncoding& target)
      : rows_(std::move(rows)),
        info_(rows_->info()),
        shape_(windows.shape),
        starts_(std::move(windows.starts)),
        known_targets_(std::move(targets)),
        targets_(target_column(known_targets_, series.table.source().name,
                               target.is_numeric() ? info_.input_dtype : kInt64)),
        target_scale_(target.std),
        row_keys_(all_sample_keys(rows_)),
        has_times_(series.has_time_column) {
    info_.input_shape.insert(0, shape_.length);
    info_.target_dtype = targets_.dtype();
    if (shape_.steps > 1) info_.target_shape = {shape_.steps};
    if (!has_times_) return;
    for (const SeriesTable::Series& each : series.series) {
      for (int64_t row = each.rows.first; row < each.rows.first + each.rows.count; ++row) {
        const uint64_t moment = derive_key(each.hash, std::bit_cast<uint64_t>(series.times[row] + 0.0));
        row_keys_[row] = derive_key(row_keys_[row], moment);
      }
    }
  }

  int64_t size() const override { return std::ssize(starts_); }
  DatasetInfo info() const override { return info_; }

  Batch get_batch(const BatchRequest& request) const override {
    const auto batched = [&](const Tensor& rows, Dims shape) {
      shape.insert(0, std::ssize(request.indices));
      return rows.reshape(shape);
    };
    const std::vector<int64_t> inputs = rows_from(request.indices, 0, shape_.length);
    return {batched(rows_->get_batch({.indices = inputs}).inputs(), info_.input_shape),
            batched(targets_.gather(target_rows(request.indices)), info_.target_shape)};
  }

  std::string fingerprint() const override {
    io::Checksum checksum;
    checksum.update(
        fmt::format("{};{};{};{};", rows_->fingerprint(), shape_.length, shape_.ahead, shape_.steps));
    checksum.update({reinterpret_cast<const char*>(starts_.data()), starts_.size() * sizeof(int64_t)});
    targets_.add_to(checksum);
    return checksum.str();
  }

  void check(const Limits& limits) const override {
    rows_->check({.classes = limits.classes});
    targets_.check_probabilities(limits);
  }

  /// A window with a time is known by the row of its first target, so that windows of another length or
  /// stride still show which targets were trained on. Without one, only all its rows tell it from others.
  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    const std::vector<uint64_t> targets = targets_.hashes(rows_from(indices, shape_.first_target(0), 1));
    std::vector<uint64_t> keys(indices.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      const int64_t window = starts_[indices[i]];
      const std::span<const uint64_t> rows =
          has_times_ ? std::span(row_keys_).subspan(shape_.first_target(window), 1)
                     : std::span(row_keys_).subspan(window, shape_.length);
      keys[i] = sample_key(std::as_bytes(rows), std::as_bytes(std::span(&targets[i], 1)));
    }
    return keys;
  }

  std::vector<std::pair<std::string, double>> naive_scores(std::span<const int64_t> indices) const {
    if (shape_.ahead == 0) return {};
    double absolute = 0;
    double squared = 0;
    double right = 0;
    for (const int64_t index : indices) {
      const int64_t window = starts_[index];
      const double forecast = last_known_target(window);
      for (int64_t row = shape_.first_target(window); row <= shape_.last_target(window); ++row) {
        const double error = (known_targets_[row] - forecast) * target_scale_;
        absolute += std::abs(error);
        squared += error * error;
        right += error == 0 ? 1 : 0;
      }
    }
    const auto count = static_cast<double>(std::ssize(indices) * shape_.steps);
    if (info_.classes > 0) return {{"accuracy", right / count}};
    return {{"mae", absolute / count}, {"rmse", std::sqrt(squared / count)}};
  }

 private:
  /// For each of these windows, `count` rows from its row `offset` on.
  std::vector<int64_t> rows_from(std::span<const int64_t> indices, int64_t offset, int64_t count) const {
    std::vector<int64_t> rows;
    rows.reserve(indices.size() * count);
    for (const int64_t index : indices) {
      RAMET_CHECK(index >= 0 && index < size(), "there is no window {} among {}", index, size());
      for (int64_t i = 0; i < count; ++i) rows.push_back(starts_[index] + offset + i);
    }
    return rows;
  }

  std::vector<int64_t> target_rows(std::span<const int64_t> indices) const {
    // A window that is only predicted from may have its targets beyond the table.
    std::vector<int64_t> rows = rows_from(indices, shape_.first_target(0), shape_.steps);
    for (int64_t& row : rows) row = std::min(row, targets_.size() - 1);
    return rows;
  }

  /// A window that has none gives the training mean, or the first class.
  double last_known_target(int64_t window) const {
    for (int64_t row = shape_.last_input(window); row >= window; --row) {
      if (!std::isnan(known_targets_[row])) return known_targets_[row];
    }
    return 0;
  }

  DatasetPtr rows_;
  DatasetInfo info_;
  WindowShape shape_;
  std::vector<int64_t> starts_;
  std::vector<double> known_targets_;  ///< NaN where a row has none.
  Column targets_;
  double target_scale_;
  std::vector<uint64_t> row_keys_;
  bool has_times_;
};

}  // namespace

DatasetPtr window_dataset(const SeriesTable& series, Windows windows, const TableEncoding& encoding,
                          const TableOptions& options, std::vector<std::string>& warnings) {
  std::vector<double> targets(series.table.size());
  if (!options.target.empty()) {
    targets =
        encoded_targets(Cells(series.table, options, &encoding), encoding.target, options, windows.unlabeled);
  }
  TableOptions of_inputs = options;
  of_inputs.target.clear();
  return std::make_shared<WindowDataset>(table_dataset(series.table, encoding, of_inputs, warnings),
                                         std::move(targets), series, std::move(windows), encoding.target);
}

std::vector<std::pair<std::string, double>> naive_forecast_scores(const DatasetPtr& dataset) {
  const auto windows = std::dynamic_pointer_cast<const WindowDataset>(origin_of(dataset));
  if (!windows) return {};
  std::vector<int64_t> indices(dataset->size());
  for (int64_t i = 0; i < dataset->size(); ++i) indices[i] = place_in_whole(*dataset, i).second;
  return windows->naive_scores(indices);
}

}  // namespace ramet::data
