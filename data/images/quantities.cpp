#include <fmt/format.h>
#include <ramet/data/images/quantities.h>
#include <ramet/data/table/cells.h>

#include <numeric>

namespace ramet::data {

namespace {

class QuantityTargets final : public ImageTargets {
 public:
  QuantityTargets(std::vector<double> values, const Quantity& quantity)
      : values_(std::move(values)), mean_(quantity.mean), std_(quantity.std) {}

  Dims shape(ImageSize /*sample*/) const override { return Dims{1}; }
  std::string fingerprint(int32_t label) const override { return key(label); }
  std::string key(int32_t label) const override { return fmt::to_string(values_[label]); }
  bool are_real() const override { return true; }
  double value(int32_t label) const override { return (values_[label] - mean_) / std_; }

 private:
  std::vector<double> values_;
  double mean_;
  double std_;
};

}  // namespace

Quantity fit_quantity(std::string name, std::string unit, std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const double spread = std::sqrt(squares / count);
  return {std::move(name), mean, is_rounding(spread, mean) ? 1 : spread, std::move(unit)};
}

std::shared_ptr<const ImageTargets> quantity_targets(std::vector<double> values, const Quantity& quantity) {
  return std::make_shared<QuantityTargets>(std::move(values), quantity);
}

}  // namespace ramet::data
