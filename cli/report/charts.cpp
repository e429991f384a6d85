#include <ramet/cli/report/axis.h>
#include <ramet/cli/report/sections.h>
#include <ramet/cli/text.h>

#include <cmath>
#include <limits>

namespace ramet::cli {
namespace {

// In the SVG's own units.
constexpr double kWidth = 560;
constexpr double kHeight = 250;
constexpr double kLeft = 56;
constexpr double kRight = kWidth - 16;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 26;

constexpr size_t kMostDots = 40;
constexpr int kProbes = 60;
/// A loss that spans more than this factor would lie flat on a linear axis.
constexpr double kWidestLinearRange = 5;

struct Quantity {
  enum class Scale : uint8_t { Fitted, FromZero, LogarithmicIfWide };
  std::string key;
  std::string title;
  Scale scale = Scale::Fitted;
};

struct Series {
  size_t run;
  const char* split;
  const Curve* curve;
};

/// Any metric that the logs hold gets a chart, known here or not.
std::vector<Quantity> quantities(std::span<const History> runs) {
  std::vector<Quantity> list{{"loss", "Loss", Quantity::Scale::LogarithmicIfWide},
                             {"accuracy", "Accuracy"},
                             {"lr", "Learning rate", Quantity::Scale::FromZero},
                             {"samples_per_s", "Samples per second", Quantity::Scale::FromZero}};
  for (const History& run : runs) {
    for (const Curves* curves : {&run.training, &run.validation}) {
      for (const auto& [key, curve] : *curves) {
        if (std::ranges::find(list, key, &Quantity::key) == list.end())
          list.insert(list.end() - 2, {key, key});
      }
    }
  }
  return list;
}

Axis value_axis(std::span<const Series> all, Quantity::Scale scale) {
  double low = scale == Quantity::Scale::FromZero ? 0 : std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::lowest();
  for (const Series& series : all) {
    for (const Curve::Point& point : series.curve->points()) {
      low = std::min(low, point.low);
      high = std::max(high, point.high);
    }
  }
  const bool is_wide = low > 0 && high > low * kWidestLinearRange;
  return scale == Quantity::Scale::LogarithmicIfWide && is_wide ? Axis::logarithmic(low, high)
                                                                : Axis::linear(low, high);
}

class Chart {
 public:
  Chart(std::span<const History> runs, const Quantity& quantity, std::span<const Series> series)
      : runs_(runs),
        title_(quantity.title),
        series_(series),
        steps_(Axis::steps(static_cast<double>(std::ranges::max_element(runs, {}, &History::step)->step))),
        values_(value_axis(series, quantity.scale)) {}

  Html figure() const {
    const bool has_validation = std::string_view(series_.back().split) == "validation";
    Html caption("<h3>{}</h3><small>by step{}</small>", title_,
                 values_.is_logarithmic() ? ", on a log scale" : "");
    if (has_validation) {
      caption.add(R"(<span class="key train">training</span><span class="key validation">validation</span>)");
    }
    Html drawing = grid();
    for (const Series& series : series_) drawing.add("{}\n", lines(series));
    return Html(R"(<figure class="card{}"><figcaption>{}</figcaption>)"
                R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{} by step">{}{}</svg></figure>)",
                has_validation ? " validated" : "", caption, kWidth, kHeight, title_, drawing, probes());
  }

 private:
  double x(double step) const { return std::lerp(kLeft, kRight, steps_.position(step)); }
  double y(double value) const { return std::lerp(kBottom, kTop, values_.position(value)); }

  Html grid() const {
    Html html;
    for (const double tick : values_.ticks()) {
      html.add(R"(<path class="rule" d="M{0} {2:.1f}H{1}"/><text class="y" x="{3}" y="{2:.1f}">{4}</text>)",
               kLeft, kRight, y(tick), kLeft - 8, compact_number(tick, 7));
    }
    for (const double tick : steps_.ticks()) {
      html.add(R"(<path class="rule" d="M{0:.1f} {1}v5"/><text class="x" x="{0:.1f}" y="{2}">{3}</text>)",
               x(tick), kBottom, kBottom + 19, compact_number(tick, 7));
    }
    html.add(R"(<path class="axis" d="M{} {}H{}"/>)", kLeft, kBottom, kRight);
    return html;
  }

  Html lines(const Series& series) const {
    const std::vector<Curve::Point>& points = series.curve->points();
    Html shapes;
    if (series.curve->is_merged()) {
      Html outline;
      for (const Curve::Point& point : points) outline.add("{:.1f},{:.1f} ", x(point.step), y(point.high));
      for (size_t i = points.size(); i-- > 0;)
        outline.add("{:.1f},{:.1f} ", x(points[i].step), y(points[i].low));
      shapes.add(R"(<polygon points="{}"/>)", outline);
    }
    Html path;
    for (const Curve::Point& point : points) path.add("{:.1f},{:.1f} ", x(point.step), y(point.value));
    shapes.add(R"(<polyline points="{}"/>)", path);
    if (points.size() <= (std::string_view(series.split) == "validation" ? kMostDots : 1)) {
      for (const Curve::Point& point : points) {
        shapes.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.2"/>)", x(point.step), y(point.value));
      }
    }
    return Html(R"(<g class="series {} run{}">{}</g>)", series.split, series.run, shapes);
  }

  /// Invisible strips whose tooltips give the nearest value of each series.
  Html probes() const {
    constexpr double kStrip = (kRight - kLeft) / kProbes;
    Html html;
    for (int i = 0; i < kProbes; ++i) {
      const double left = kLeft + i * kStrip;
      Html readings;
      for (const Series& series : series_) {
        if (x(series.curve->last().step) < left - 0.5) continue;
        const auto distance = [&](const Curve::Point& point) {
          return std::abs(x(point.step) - left - kStrip / 2);
        };
        const Curve::Point& point = *std::ranges::min_element(series.curve->points(), {}, distance);
        readings.add("{}{}, {}, step {}: {}", readings.empty() ? "" : "\n", runs_[series.run].name,
                     series.split, with_commas(std::llround(point.step)), compact_number(point.value, 4));
      }
      html.add(R"(<rect class="probe" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>{}</title></rect>)",
               left, kTop, kStrip, kBottom - kTop, readings);
    }
    return html;
  }

  std::span<const History> runs_;
  std::string title_;
  std::span<const Series> series_;
  Axis steps_;
  Axis values_;
};

}  // namespace

Html charts(std::span<const History> runs) {
  Html html;
  for (const Quantity& quantity : quantities(runs)) {
    // Validation comes last, so that it is drawn on top.
    std::vector<Series> series;
    for (const auto& [split, member] :
         {std::pair{"train", &History::training}, std::pair{"validation", &History::validation}}) {
      for (size_t run = 0; run < runs.size(); ++run) {
        const Curves& curves = runs[run].*member;
        if (curves.contains(quantity.key)) series.push_back({run, split, &curves.at(quantity.key)});
      }
    }
    if (!series.empty()) html.add("{}\n", Chart(runs, quantity, series).figure());
  }
  return html;
}

}  // namespace ramet::cli
