// The transforms of Winograd's F(4x4, 3x3), on packs of channels. Four outputs of a filter with three taps
// take six multiplications, one at each of the points 0, a, -a, b, -b and infinity.

#if defined(RAMET_CORE_CPU_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_WINOGRAD_TRANSFORMS_INL_H
#undef RAMET_CORE_CPU_WINOGRAD_TRANSFORMS_INL_H
#else
#define RAMET_CORE_CPU_WINOGRAD_TRANSFORMS_INL_H
#endif

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE::winograd {

inline constexpr int64_t kTaps = 3;
inline constexpr int64_t kOutputs = 4;
inline constexpr int64_t kPoints = kOutputs + kTaps - 1;

// Nearly reciprocal points amplify rounding errors less than the usual 1 and 2, and these have exact powers.
inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kA2 = kA * kA;
inline constexpr float kB2 = kB * kB;

template <size_t kSize>
using Line = std::array<Pack, kSize>;

/// y + factor * x
HWY_INLINE Pack plus(Pack y, float factor, Pack x) { return hn::MulAdd(Pack(factor).raw, x.raw, y.raw); }
HWY_INLINE Pack minus(Pack y, float factor, Pack x) { return hn::NegMulAdd(Pack(factor).raw, x.raw, y.raw); }

/// The values at the points of the polynomial with these coefficients.
template <size_t kSize>
HWY_INLINE Line<kPoints> evaluate(const Line<kSize>& c) {
  const Pack even_a = plus(c[0], kA2, c[2]);
  const Pack even_b = plus(c[0], kB2, c[2]);
  const Pack odd_a = kSize > 3 ? plus(c[1], kA2, c.back()) : c[1];
  const Pack odd_b = kSize > 3 ? plus(c[1], kB2, c.back()) : c[1];
  return {c[0],
          plus(even_a, kA, odd_a),
          minus(even_a, kA, odd_a),
          plus(even_b, kB, odd_b),
          minus(even_b, kB, odd_b),
          c.back()};
}

/// The transpose of `evaluate`.
template <size_t kSize>
HWY_INLINE Line<kSize> fold(const Line<kPoints>& m) {
  const Pack even_a = m[1] + m[2];
  const Pack even_b = m[3] + m[4];
  const Pack odd_a = m[1] - m[2];
  const Pack odd_b = m[3] - m[4];
  Line<kSize> c;
  c[0] = m[0] + even_a + even_b;
  c[1] = plus(Pack(kA) * odd_a, kB, odd_b);
  c[2] = plus(kSize > 3 ? Pack(kA2) * even_a : plus(m[5], kA2, even_a), kB2, even_b);
  if constexpr (kSize > 3) c[3] = plus(plus(m[5], kA2 * kA, odd_a), kB2 * kB, odd_b);
  return c;
}

/// Divides by the denominators of Lagrange's polynomials.
HWY_INLINE Line<kPoints> normalize(const Line<kPoints>& m) {
  const Pack at_zero(1 / (kA2 * kB2));
  const Pack at_a(1 / (2 * kA2 * (kA2 - kB2)));
  const Pack at_b(1 / (2 * kB2 * (kB2 - kA2)));
  return {m[0] * at_zero, m[1] * at_a, m[2] * at_a, m[3] * at_b, m[4] * at_b, m[5]};
}

// Each transform takes a line of `kFrom` values to one of `kTo`. One of the two is a line of points.

/// The coefficients are those of the numerators of Lagrange's polynomials.
struct FromInputs {
  static constexpr int64_t kFrom = kPoints, kTo = kPoints;
  static HWY_INLINE Line<kTo> apply(const Line<kFrom>& d) {
    const Pack even_a = minus(d[4], kB2, d[2]);
    const Pack even_b = minus(d[4], kA2, d[2]);
    const Pack odd_a = minus(d[3], kB2, d[1]);
    const Pack odd_b = minus(d[3], kA2, d[1]);
    return {minus(even_a, kA2, minus(d[2], kB2, d[0])),
            plus(even_a, kA, odd_a),
            minus(even_a, kA, odd_a),
            plus(even_b, kB, odd_b),
            minus(even_b, kB, odd_b),
            minus(minus(d[5], kB2, d[3]), kA2, odd_a)};
  }
};

struct FromTaps {
  static constexpr int64_t kFrom = kTaps, kTo = kPoints;
  static HWY_INLINE Line<kTo> apply(const Line<kFrom>& taps) { return normalize(evaluate(taps)); }
};

struct ToOutputs {
  static constexpr int64_t kFrom = kPoints, kTo = kOutputs;
  static HWY_INLINE Line<kTo> apply(const Line<kFrom>& m) { return fold<kTo>(m); }
};

// The transposes of the last two, for the weight's gradient.

struct ToTaps {
  static constexpr int64_t kFrom = kPoints, kTo = kTaps;
  static HWY_INLINE Line<kTo> apply(const Line<kFrom>& m) { return fold<kTo>(normalize(m)); }
};

struct FromOutputs {
  static constexpr int64_t kFrom = kOutputs, kTo = kPoints;
  static HWY_INLINE Line<kTo> apply(const Line<kFrom>& outputs) { return evaluate(outputs); }
};

/// Transforms the columns and then the rows of a square. `load` and `store` take row-major indices.
template <class Transform, class Load, class Store>
HWY_INLINE void transform_square(const Load& load, const Store& store) {
  constexpr int64_t kFrom = Transform::kFrom;
  constexpr int64_t kTo = Transform::kTo;
  std::array<Line<kFrom>, kTo> half;
  HWY_UNROLL(6)
  for (int64_t column = 0; column < kFrom; ++column) {
    Line<kFrom> line;
    HWY_UNROLL(6)
    for (int64_t row = 0; row < kFrom; ++row) line[row] = load(row * kFrom + column);
    const Line<kTo> result = Transform::apply(line);
    HWY_UNROLL(6)
    for (int64_t row = 0; row < kTo; ++row) half[row][column] = result[row];
  }
  HWY_UNROLL(6)
  for (int64_t row = 0; row < kTo; ++row) {
    const Line<kTo> result = Transform::apply(half[row]);
    HWY_UNROLL(6)
    for (int64_t column = 0; column < kTo; ++column) store(row * kTo + column, result[column]);
  }
}

/// Where the channels of each cell of a square begin.
template <class T, int64_t kSide>
using Cells = std::array<T*, kSide * kSide>;

/// The processor does not follow 36 streams by itself.
template <class T>
HWY_INLINE T* fetching_ahead(T* place) {
  __builtin_prefetch(place + 32);
  return place;
}

// These two take at least a pack of channels. The last pack overlaps the one before it, which needs no masks.

template <class Transform, class T>
HWY_NOINLINE HWY_FLATTEN void to_points(float* HWY_RESTRICT points, int64_t point_stride,
                                        const Cells<const T, Transform::kFrom>& cells, int64_t channels) {
  for (int64_t next = 0; next < channels; next += kPackSize) {
    const int64_t c = std::min(next, channels - kPackSize);
    transform_square<Transform>([&](int64_t cell) { return AllLanes::load(cells[cell] + c); },
                                [&](int64_t point, Pack x) {
                                  AllLanes::store(fetching_ahead(points + point * point_stride + c), x);
                                });
  }
}

/// `bias` may be null.
template <class Transform, class T>
HWY_NOINLINE HWY_FLATTEN void from_points(const Cells<T, Transform::kTo>& cells,
                                          const float* HWY_RESTRICT points, int64_t point_stride,
                                          int64_t channels, const float* bias) {
  for (int64_t next = 0; next < channels; next += kPackSize) {
    const int64_t c = std::min(next, channels - kPackSize);
    const Pack offset = bias != nullptr ? AllLanes::load(bias + c) : Pack(0);
    transform_square<Transform>(
        [&](int64_t point) { return AllLanes::load(fetching_ahead(points + point * point_stride + c)); },
        [&](int64_t cell, Pack x) { AllLanes::store(cells[cell] + c, x + offset); });
  }
}

}  // namespace ramet::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
