// The weight is packed once for all steps. A thread takes some samples through the whole sequence, and waits
// for nobody. Only where there are too few samples do the threads share the units, and meet after each step.
// A sum runs through the depth in the same order either way.

#include <ramet/core/cpu/matmul/packed_matmul.h>
#include <ramet/core/kernels/recurrent_cells.h>
#include <ramet/core/ops/factories.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/recurrent.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/matmul/packing-inl.h>
#include <ramet/core/cpu/simd_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

/// In half the instructions of `tanh`, and within 5e-7 of its value. Near zero the difference would cancel,
/// so there it is the Taylor series.
inline Pack quick_tanh(Pack x) {
  const Pack square = x * x;
  const Pack far = hn::CopySign((Pack(1) - Pack(2) / (Pack(1) + quick_exp(Pack(2) * abs(x)))).raw, x.raw);
  const Pack series = polynomial(square, 1.0, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835, -1382.0 / 155925);
  return select(square < Pack(0.16), x * series, far);
}

namespace {

using functors::CellRows;

/// So many samples go through a step together.
constexpr int64_t kBandSamples = 48;
/// Of a panel, which stays in the first cache while all samples of a band meet it.
constexpr int64_t kPanelDepth = 256;
/// Keeps rows and panels off each other's cache sets, and takes what packing writes past their ends.
constexpr int64_t kGap = kCacheLine / sizeof(float);

/// The rows of a left factor, which leave out the samples that are in their padding.
template <class Real>
struct LeftRows {
  std::array<const Real*, kBandSamples> rows;
  int64_t count = 0;
};

/// A right factor [depth, parts * width], of which a product takes the same units of every part.
template <class Real>
class StepFactor {
 public:
  StepFactor(const Tensor& factor, int64_t parts)
      : depth_(factor.size(0)), width_(factor.size(1) / parts), parts_(parts) {
    if constexpr (std::is_same_v<Real, double>) {
      values_ = factor.contiguous();
    } else {
      values_ = empty({ceil_div(depth_, kPanelDepth) * panels() * parts_, panel_size()}, factor.options());
      pack(factor);
    }
  }

  /// The `units` of each part of `left @ factor + bias`, into rows that lie `stride` apart. They start at a
  /// multiple of `kBlockColumns`.
  void multiply(Real* out, int64_t stride, const LeftRows<Real>& left, Range units, const Real* bias) const {
    if constexpr (std::is_same_v<Real, double>) {
      for (int64_t row = 0; row < left.count; ++row)
        multiply_row(out + row * stride, left.rows[row], units, bias);
    } else if (left.count > 0) {
      for (int64_t first = 0; first < depth_; first += kPanelDepth)
        multiply_panels(out, stride, left, units, bias, Range{first, depth_}.first(kPanelDepth));
    }
  }

 private:
  int64_t panels() const { return ceil_div(width_, kBlockColumns); }
  int64_t panel_size() const { return std::min(depth_, kPanelDepth) * kBlockColumns + kGap; }
  /// The panels lie in the order in which a product reads them.
  float* panel_at(int64_t depth, int64_t unit, int64_t part) const {
    return values_.data_ptr<float>() +
           ((depth / kPanelDepth * panels() + unit / kBlockColumns) * parts_ + part) * panel_size();
  }

  void pack(const Tensor& factor) const {
    const Factor source(factor, 0);
    const int64_t pieces = ceil_div(depth_, kPanelDepth) * parts_;
    parallel_for_each(factor.device(), pieces, factor.numel() / pieces, [&](int64_t piece) {
      const Range depth = Range{piece / parts_ * kPanelDepth, depth_}.first(kPanelDepth);
      const int64_t part = piece % parts_;
      const Patch patch = source.patch(depth, {part * width_, (part + 1) * width_});
      const Lines<float> lines{reinterpret_cast<const float*>(patch.data), patch.stride, patch.count,
                               patch.length};
      const Panels to{panel_at(depth.begin, 0, part), parts_ * panel_size()};
      source.is_row_major() ? pack_across<kBlockColumns, false>(to, lines)
                            : pack_transposed<false>(to, lines);
    });
  }

  void multiply_row(double* out, const double* left, Range units, const double* bias) const {
    const double* values = values_.data_ptr<double>();
    for (int64_t part = 0; part < parts_; ++part) {
      const Range columns{part * width_ + units.begin, part * width_ + units.end};
      for (int64_t i = columns.begin; i < columns.end; ++i) out[i] = bias != nullptr ? bias[i] : 0;
      for (int64_t k = 0; k < depth_; ++k) {
        const double* line = values + k * parts_ * width_;
        for (int64_t i = columns.begin; i < columns.end; ++i) out[i] += left[k] * line[i];
      }
    }
  }

  void multiply_panels(float* out, int64_t stride, const LeftRows<float>& left, Range units,
                       const float* bias, Range depth) const {
    constexpr int64_t kLeftStride = kPanelDepth + kGap;
    float* const rows = thread_workspace();
    for (int64_t row = 0; row < left.count; ++row)
      std::copy_n(left.rows[row] + depth.begin, depth.size(), rows + row * kLeftStride);

    // Blocks of nearly equal height, since a short one cannot keep the processor busy.
    const int64_t blocks = ceil_div(left.count, kBlockRows);
    const int64_t low = left.count / blocks;
    const int64_t higher_blocks = left.count % blocks;
    BlockProduct block{nullptr,
                       stride,
                       nullptr,
                       kLeftStride,
                       1,
                       panel_at(depth.begin, units.begin, 0),
                       kBlockColumns,
                       depth.size(),
                       nullptr,
                       depth.begin > 0 ? stride : 0};
    for (int64_t unit = units.begin; unit < units.end; unit += kBlockColumns) {
      for (int64_t part = 0; part < parts_; ++part, block.b += panel_size()) {
        const int64_t column = part * width_ + unit;
        for (int64_t index = 0, row = 0; index < blocks; ++index) {
          const int64_t height = low + (index < higher_blocks ? 1 : 0);
          block.a = rows + row * kLeftStride;
          block.out = out + row * stride + column;
          block.addend = depth.begin > 0 ? block.out : (bias != nullptr ? bias + column : nullptr);
          multiply_block(block, height, std::min(kBlockColumns, units.end - unit));
          row += height;
        }
      }
    }
  }

  int64_t depth_;
  int64_t width_;
  int64_t parts_;
  Tensor values_;
};

/// Calls `body(step, samples, units)` so that all units of a sample's step come before any of its next.
template <class Body>
void for_each_step(const Tensor& weight, int64_t steps, int64_t samples, const Body& body) {
  // A smaller weight's step is over before another thread has heard of it.
  constexpr int64_t kSmallestSharedWeight = int64_t{1} << 16;
  const Device device = weight.device();
  const int64_t width = weight.size(1);
  const auto for_each_band = [](Range all, const auto& call) {
    const int64_t size = ceil_div(all.size(), ceil_div(all.size(), kBandSamples));
    for (Range band = all.first(size); !band.empty(); band = all.after(band, size)) call(band);
  };
  if (weight.numel() < kSmallestSharedWeight || samples >= kBlockRows * pool_of(device).size()) {
    return parallel_for(device, samples, steps * weight.numel() / kPackSize, [&](int64_t begin, int64_t end) {
      for_each_band({begin, end}, [&](Range band) {
        for (int64_t step = 0; step < steps; ++step) body(step, band, Range{0, width});
      });
    });
  }
  const int64_t panel_cost = std::max(samples, kBlockRows) * weight.size(0) * kBlockColumns / kPackSize;
  for (int64_t step = 0; step < steps; ++step) {
    parallel_for(device, ceil_div(width, kBlockColumns), panel_cost, [&](int64_t begin, int64_t end) {
      const Range units{begin * kBlockColumns, std::min(end * kBlockColumns, width)};
      for_each_band({0, samples}, [&](Range band) { body(step, band, units); });
    });
  }
}

template <class Real, class Body>
HWY_INLINE void for_each_pack_in(Range units, const Body& body) {
  for_each_pack<Real>(units.size(), [&](int64_t i, auto lanes) { body(units.begin + i, lanes); });
}

void* address_of(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr() : nullptr; }

void recurrence(const Tensor& weight, const Tensor& bias, const Tensor& output,
                const kernels::Recurrence& given) {
  functors::visit_cell(given, [&]<class Cell, class Real> {
    const CellRows<Real> rows(given, output, {}, address_of);
    const StepFactor<Real> factor(weight.t(), kernels::gate_count(Cell::kCell));
    const int64_t stride = weight.size(0) + kGap;
    const Tensor room = empty({rows.samples(), stride}, weight.options());
    for_each_step(weight, given.steps(), rows.samples(), [&](int64_t step, Range samples, Range units) {
      const int64_t time = given.time_of(step);
      LeftRows<Real> left;
      for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
        if (!rows.is_padding(time, sample)) left.rows[left.count++] = rows.row(time, sample).hidden_before;
      }
      Real* next = room.data_ptr<Real>() + samples.begin * stride;
      factor.multiply(next, stride, left, units, static_cast<const Real*>(address_of(bias)));
      for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
        const Real* sums = rows.is_padding(time, sample) ? nullptr : std::exchange(next, next + stride);
        const functors::CellRow<Real> row = rows.row(time, sample);
        for (int64_t gate = 0; sums != nullptr && gate < Cell::kOpenedGates; ++gate) {
          for_each_pack_in<Real>(units, [row, sums, gate](int64_t i, auto lanes) {
            functors::open_gate<PackOf<Real>>(row, sums, gate, i, lanes);
          });
        }
        for_each_pack_in<Real>(units, [row, sums, out = rows.output(time, sample)](int64_t i, auto lanes) {
          functors::finish_step<Cell, PackOf<Real>>(row, sums, out, i, lanes);
        });
      }
    });
  });
}

/// A round starts with the product of the step before it, which needs all units, so there is one round more.
void recurrence_backward(const Tensor& weight, const kernels::RecurrenceGradients& grads,
                         const Tensor& grad_output, const kernels::Recurrence& given) {
  functors::visit_cell(given, [&]<class Cell, class Real> {
    const CellRows<Real> rows(given, grad_output, grads, address_of);
    const StepFactor<Real> factor(weight, 1);
    const int64_t stride = rows.width() + kGap;
    const Tensor room = empty({rows.samples(), stride}, weight.options());
    const auto add_product = [&](int64_t time, Range samples, Range units) {
      LeftRows<Real> left;
      std::array<Real*, kBandSamples> totals;
      for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
        if (rows.is_padding(time, sample)) continue;
        totals[left.count] = rows.gradients(time, sample).hidden;
        left.rows[left.count++] = rows.gradients(time, sample).hidden_sums;
      }
      Real* const sums = room.data_ptr<Real>() + samples.begin * stride;
      factor.multiply(sums, stride, left, units, nullptr);
      for (int64_t row = 0; row < left.count; ++row) {
        for (int64_t i = units.begin; i < units.end; ++i) totals[row][i] += sums[row * stride + i];
      }
    };
    for_each_step(weight, given.steps() + 1, rows.samples(), [&](int64_t round, Range samples, Range units) {
      const int64_t step = given.steps() - 1 - round;
      if (round > 0) add_product(given.time_of(step + 1), samples, units);
      if (step < 0) return;
      const int64_t time = given.time_of(step);
      for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
        for_each_pack_in<Real>(units, [row = rows.row(time, sample), its = rows.gradients(time, sample),
                                       is_padding = rows.is_padding(time, sample)](int64_t i, auto lanes) {
          functors::step_backward<Cell, PackOf<Real>>(row, its, is_padding, i, lanes);
        });
      }
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(recurrence);
RAMET_REGISTER_SIMD_KERNEL(recurrence_backward);
}  // namespace ramet::cpu
#endif
