#pragma once

// Layers that pad the last one, two or three dimensions.

#include <ramet/core/ops/indexing.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

/// What the padding layers share.
class PadNd : public Module {
 public:
  enum class Kind : uint8_t { Zero, Constant, Reflection, Replication, Circular };

  Tensor forward(const Tensor& input) const;
  std::string name() const override;
  std::string extra_repr() const override;

  /// As `pad` takes it.
  const Dims& padding() const { return padding_; }

 protected:
  PadNd(Kind kind, size_t spatial_dims, const Dims& padding, double value = 0);

 private:
  Kind kind_;
  Dims padding_;
  double value_;
};

/// `padding` is one amount for all sides, or (before, after) pairs that start with the last dimension.
template <PadNd::Kind How, size_t Rank>
struct Pad : Cloneable<Pad<How, Rank>, PadNd> {
  explicit Pad(const Dims& padding)
    requires(How != PadNd::Kind::Constant)
      : Pad::Cloneable(How, Rank, padding) {}
  Pad(const Dims& padding, double value)
    requires(How == PadNd::Kind::Constant)
      : Pad::Cloneable(How, Rank, padding, value) {}
};

using ZeroPad1d = Pad<PadNd::Kind::Zero, 1>;
using ZeroPad2d = Pad<PadNd::Kind::Zero, 2>;
using ZeroPad3d = Pad<PadNd::Kind::Zero, 3>;
using ConstantPad1d = Pad<PadNd::Kind::Constant, 1>;
using ConstantPad2d = Pad<PadNd::Kind::Constant, 2>;
using ConstantPad3d = Pad<PadNd::Kind::Constant, 3>;
using ReflectionPad1d = Pad<PadNd::Kind::Reflection, 1>;
using ReflectionPad2d = Pad<PadNd::Kind::Reflection, 2>;
using ReflectionPad3d = Pad<PadNd::Kind::Reflection, 3>;
using ReplicationPad1d = Pad<PadNd::Kind::Replication, 1>;
using ReplicationPad2d = Pad<PadNd::Kind::Replication, 2>;
using ReplicationPad3d = Pad<PadNd::Kind::Replication, 3>;
using CircularPad1d = Pad<PadNd::Kind::Circular, 1>;
using CircularPad2d = Pad<PadNd::Kind::Circular, 2>;
using CircularPad3d = Pad<PadNd::Kind::Circular, 3>;

}  // namespace ramet::nn
