#pragma once

// From a pooled pixel to the taps of its window, and from a pixel to the windows that hold it.

#include <ramet/core/kernels/pooling.h>
#include <ramet/core/cuda/fetched.cuh>

namespace ramet::cuda {

struct Position {
  int64_t image;
  int64_t row;
  int64_t column;
  int64_t channel;
};

struct Images {
  explicit Images(const Tensor& tensor)
      : count(tensor.size(0)), height(tensor.size(2)), width(tensor.size(3)), channels(tensor.size(1)) {}

  __host__ __device__ int64_t image_size() const { return height * width * channels; }
  __device__ int64_t offset(const Position& at) const {
    return ((at.image * height + at.row) * width + at.column) * channels + at.channel;
  }
  /// Calls `body(offset, position)` for this thread's groups of `N` channels.
  template <int N, class Body>
  __device__ void for_each(const Body& body) const {
    for_each_item(count * image_size() / N, [&](int64_t group) {
      const int64_t pixel = group * N / channels;
      const int64_t line = pixel / width;
      const int64_t image = line / height;
      body(group * N,
           Position{image, line - image * height, pixel - line * width, group * N - pixel * channels});
    });
  }

  int64_t count;
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// The outputs along one axis whose windows reach over an input position.
class WindowsOver {
 public:
  __device__ WindowsOver(const kernels::PoolAxis& axis, int64_t position) : axis_(axis), position_(position) {
    if (axis.kernel == 0) {
      first_ = position * axis.output / axis.input;
      end_ = ceil_div((position + 1) * axis.output, axis.input);
    } else {
      const int64_t reach = (axis.kernel - 1) * axis.dilation;
      first_ = ceil_div(std::max<int64_t>(position + axis.padding - reach, 0), axis.stride);
      end_ = std::min<int64_t>((position + axis.padding) / axis.stride + 1, int64_t{axis.output});
    }
  }

  /// Calls `body(output, window, tap)` for those that have the position as a tap.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    for (int64_t output = first_; output < end_; ++output) {
      const kernels::PoolWindow window = axis_.window(output);
      const int64_t distance = position_ - window.first;
      const int64_t tap = axis_.steps_in(distance);
      if (tap * axis_.dilation == distance) body(output, window, tap);
    }
  }

 private:
  const kernels::PoolAxis& axis_;
  int64_t position_;
  int64_t first_;
  int64_t end_;
};

struct Pooling {
  Images input;
  Images output;
  kernels::PoolGeometry geometry;

  /// Calls `body(values, number)` for the taps of an output, in order. Returns an average's divisor.
  template <int N, class T, class Body>
  __device__ int64_t for_each_tap(const T* x, const Position& at, const Body& body) const {
    constexpr int kAhead = 5;
    const kernels::PoolWindow rows = geometry.height.window(at.row);
    const kernels::PoolWindow columns = geometry.width.window(at.column);
    const int64_t column_step = geometry.width.dilation * input.channels;
    const int64_t next_row =
        geometry.height.dilation * input.width * input.channels - (columns.count - 1) * column_step;
    const int64_t taps = rows.count * columns.count;
    int64_t offset = input.offset({at.image, rows.first, columns.first, at.channel});
    int64_t column = 0;
    for (int64_t first = 0; first < taps; first += kAhead) {
      const auto count = static_cast<int>(std::min(taps - first, int64_t{kAhead}));
      std::array<Fetched<T, N>, kAhead> pieces{};
      RAMET_UNROLL for (int i = 0; i < kAhead; ++i) {
        if (i < count) pieces[i] = fetch<N>(x + offset);
        column = column + 1 < columns.count ? column + 1 : 0;
        offset += column > 0 ? column_step : next_row;
      }
      RAMET_UNROLL for (int i = 0; i < kAhead; ++i) {
        if (i < count) body(pieces[i].lanes(), static_cast<int>(first) + i);
      }
    }
    return rows.divisor * columns.divisor;
  }

  /// Calls `body(output, number, divisor)` for each window that has the input `at` as its tap of that number.
  template <class Body>
  __device__ void for_each_window_of(const Position& at, const Body& body) const {
    const WindowsOver over_row(geometry.height, at.row);
    const WindowsOver over_column(geometry.width, at.column);
    over_row.for_each([&](int64_t row, const kernels::PoolWindow& rows, int64_t i) {
      over_column.for_each([&](int64_t column, const kernels::PoolWindow& columns, int64_t j) {
        body(Position{at.image, row, column, at.channel}, static_cast<int>(i * columns.count + j),
             rows.divisor * columns.divisor);
      });
    });
  }
};

}  // namespace ramet::cuda
