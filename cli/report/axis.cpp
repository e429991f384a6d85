#include <fmt/format.h>
#include <ramet/cli/report/axis.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {
namespace {

constexpr double kMostIntervals = 6;
/// Keeps rounding from pushing a value that lies on a tick past it.
constexpr double kSlack = 1e-9;

/// 1, 2 or 5 times a power of ten.
double round_interval(double span) {
  const double least = span / kMostIntervals;
  const double power = std::pow(10.0, std::floor(std::log10(least)));
  for (const double factor : {1.0, 2.0, 5.0}) {
    if (factor * power * (1 + kSlack) >= least) return factor * power;
  }
  return 10 * power;
}

}  // namespace

Axis Axis::linear(double low, double high) {
  constexpr double kTiny = 1e-200;
  const double size = std::max(std::abs(low), std::abs(high));
  if (size < kTiny) {
    low = 0;
    high = 1;
  } else if (high - low < size * 1e-4) {
    low -= size / 20;
    high += size / 20;
  }
  const double interval = round_interval(high - low);
  Axis axis(std::floor(low / interval + kSlack) * interval, std::ceil(high / interval - kSlack) * interval,
            /*is_logarithmic=*/false);
  axis.add_multiples(interval);
  return axis;
}

Axis Axis::steps(double last) {
  Axis axis(0, std::max(last, 1.0), /*is_logarithmic=*/false);
  axis.add_multiples(std::max(round_interval(axis.end_), 1.0));
  return axis;
}

Axis Axis::logarithmic(double low, double high) {
  const double decades = std::log10(high) - std::log10(low);
  const double margin = decades / 25;
  Axis axis(std::log10(low) - margin, std::log10(high) + margin, /*is_logarithmic=*/true);
  const std::vector<double> factors = decades < 3 ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0};
  const auto stride = static_cast<int>(std::ceil(decades / kMostIntervals));
  for (auto exponent = static_cast<int>(std::floor(axis.start_)); exponent <= axis.end_; ++exponent) {
    for (const double factor : factors) {
      const double tick = factor * std::pow(10.0, exponent);
      const double position = axis.position(tick);
      if (exponent % stride == 0 && position >= 0 && position <= 1) axis.ticks_.push_back(tick);
    }
  }
  return axis;
}

double Axis::position(double value) const {
  return ((is_logarithmic_ ? std::log10(value) : value) - start_) / (end_ - start_);
}

void Axis::add_multiples(double interval) {
  const auto last = static_cast<int64_t>(std::floor(end_ / interval + kSlack));
  for (int64_t i = std::llround(start_ / interval); i <= last; ++i) {
    ticks_.push_back(static_cast<double>(i) * interval);
  }
}

std::string compact_number(double value, int digits) {
  const double size = std::abs(value);
  if (size >= 1e4 && size < 1e6) return fmt::format("{:.{}g}k", value / 1e3, digits);
  if (size >= 1e6 && size < 1e9) return fmt::format("{:.{}g}M", value / 1e6, digits);
  std::string text = fmt::format("{:.{}g}", value, digits);
  const size_t mark = text.find('e');
  if (mark == std::string::npos) return text;
  return fmt::format("{}e{}", text.substr(0, mark), std::stoi(text.substr(mark + 1)));
}

}  // namespace ramet::cli
