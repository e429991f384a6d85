#include <ramet/core/check.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/pooling.h>

namespace ramet::nn {
namespace {

std::string own_settings(const MaxPoolOptions& options) {
  return fmt::format(", dilation={}, ceil_mode={}", repr(options.dilation), repr(options.ceil_mode));
}

std::string own_settings(const AvgPoolOptions& options) {
  return fmt::format("{}{}", options.ceil_mode ? ", ceil_mode=True" : "",
                     options.count_include_pad ? "" : ", count_include_pad=False");
}

}  // namespace

template <class Options>
std::string WindowPool<Options>::extra_repr() const {
  return fmt::format("kernel_size={}, stride={}, padding={}{}", repr(kernel_size_),
                     repr(options_.stride.empty() ? kernel_size_ : options_.stride), repr(options_.padding),
                     own_settings(options_));
}

template class WindowPool<MaxPoolOptions>;
template class WindowPool<AvgPoolOptions>;

std::string AdaptivePool::extra_repr() const { return "output_size=" + repr(output_size_); }

}  // namespace ramet::nn
