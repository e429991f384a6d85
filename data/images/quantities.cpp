#include <fmt/format.h>
#include <ramet/data/images/quantities.h>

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

std::shared_ptr<const ImageTargets> quantity_targets(std::vector<double> values, const Quantity& quantity) {
  return std::make_shared<QuantityTargets>(std::move(values), quantity);
}

}  // namespace ramet::data
