#include <ramet/core/check.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/padding.h>

#include <array>

namespace ramet::nn {
namespace {

struct PadKindFacts {
  std::string_view stem;
  PadMode mode;
};

/// In the order of `PadNd::Kind`.
constexpr std::array<PadKindFacts, 5> kPadKinds{{{"Zero", PadMode::Constant},
                                                 {"Constant", PadMode::Constant},
                                                 {"Reflection", PadMode::Reflect},
                                                 {"Replication", PadMode::Replicate},
                                                 {"Circular", PadMode::Circular}}};

std::string pad_layer_name(PadNd::Kind kind, size_t spatial_dims) {
  return fmt::format("{}Pad{}d", kPadKinds[static_cast<size_t>(kind)].stem, spatial_dims);
}

}  // namespace

PadNd::PadNd(Kind kind, size_t spatial_dims, const Dims& padding, double value)
    : kind_(kind),
      padding_(padding.size() == 1 ? Dims::filled(2 * spatial_dims, padding[0]) : padding),
      value_(value) {
  RAMET_CHECK(padding_.size() == 2 * spatial_dims, "{}: padding takes 1 or {} numbers, got {}",
              pad_layer_name(kind, spatial_dims), 2 * spatial_dims, padding);
}

Tensor PadNd::forward(const Tensor& input) const {
  return pad(input, padding_, {.mode = kPadKinds[static_cast<size_t>(kind_)].mode, .value = value_});
}

std::string PadNd::name() const { return pad_layer_name(kind_, padding_.size() / 2); }

std::string PadNd::extra_repr() const {
  return kind_ == Kind::Constant ? fmt::format("padding={}, value={}", repr_tuple(padding_), value_)
                                 : repr_tuple(padding_);
}

}  // namespace ramet::nn
