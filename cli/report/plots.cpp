// The content of plots.json, drawn.

#include <ramet/cli/report/axis.h>
#include <ramet/cli/report/sections.h>
#include <ramet/cli/report/style.h>
#include <ramet/cli/text.h>

#include <cmath>

namespace ramet::cli {
namespace {

using train::Json;

// In the SVG's own units.
constexpr double kPlotLeft = 72;
constexpr double kPlotTop = 10;
constexpr double kSide = 310;
constexpr double kPlotRight = kPlotLeft + kSide;
constexpr double kPlotBottom = kPlotTop + kSide;
/// Beyond this, the arithmetic of an axis could overflow.
constexpr double kLargestPlotted = 1e300;

/// Two equal axes, and the diagonal.
class Square {
 public:
  Square(double low, double high) : axis_(Axis::linear(low, high)) {}

  double x(double value) const { return std::lerp(kPlotLeft, kPlotRight, axis_.position(value)); }
  double y(double value) const { return std::lerp(kPlotBottom, kPlotTop, axis_.position(value)); }

  Html svg(const std::string& across, const std::string& up, const Html& shapes) const {
    Html grid;
    for (const double tick : axis_.ticks()) {
      grid.add(R"(<path class="rule" d="M{0} {1:.1f}H{2}M{3:.1f} {4}V{5}"/>)"
               R"(<text class="y" x="{6}" y="{1:.1f}">{8}</text><text x="{3:.1f}" y="{7}">{8}</text>)",
               kPlotLeft, y(tick), kPlotRight, x(tick), kPlotTop, kPlotBottom, kPlotLeft - 8,
               kPlotBottom + 17, compact_number(tick, 7));
    }
    grid.add(R"(<path class="diagonal" d="M{} {}L{} {}"/>)", kPlotLeft, kPlotBottom, kPlotRight, kPlotTop);
    grid.add(R"svg(<text x="{}" y="{}">{}</text><text transform="translate(12 {}) rotate(-90)">{}</text>)svg",
             kPlotLeft + kSide / 2, kPlotBottom + 36, across, kPlotTop + kSide / 2, up);
    return Html(R"(<svg class="square" viewBox="0 0 {} {}" role="img" aria-label="{} by {}">{}{}</svg>)",
                kPlotRight + 18, kPlotBottom + 42, up, across, grid, shapes);
  }

 private:
  Axis axis_;
};

Html roc_drawing(const Json& plot) {
  const Square square(0, 1);
  Html shapes;
  Html legend;
  for (size_t number = 0; const Json& curve : plot["curves"].elements()) {
    Html path;
    for (const Json& point : curve["points"].elements()) {
      const std::vector<double> rates = point.numbers();
      if (rates.size() != 2) point.reject_as_not("[false positive rate, true positive rate]");
      path.add("{:.1f},{:.1f} ", square.x(std::clamp(rates[0], 0.0, 1.0)),
               square.y(std::clamp(rates[1], 0.0, 1.0)));
    }
    const Html colour(R"css(style="--run:var(--colour{})")css", number++ % kRunColours);
    const std::string& name = curve["name"].string();
    shapes.add(R"(<g class="roc" {}><title>{}</title><polyline points="{}"/></g>)", colour, name, path);
    legend.add(R"(<span class="label" {}>{}: area {:.4f}</span>)", colour, name, curve["area"].number());
  }
  return Html(R"(<div>{}<p class="legend">{}</p></div>)",
              square.svg("false positive rate", "true positive rate", shapes), legend);
}

Html scatter_drawing(const Json& plot, size_t run) {
  std::vector<double> actual = plot["true"].numbers();
  std::vector<double> predicted = plot["predicted"].numbers();
  if (actual.empty() || predicted.size() != actual.size())
    plot["predicted"].reject_as_not("a number for each true one");
  double low = kLargestPlotted;
  double high = -kLargestPlotted;
  for (std::vector<double>* values : {&actual, &predicted}) {
    for (double& value : *values) {
      value = std::clamp(value, -kLargestPlotted, kLargestPlotted);
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  const Square square(low, high);
  Html points;
  for (size_t i = 0; i < actual.size(); ++i)
    points.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", square.x(actual[i]), square.y(predicted[i]));
  const std::string& name = plot["name"].string();
  const std::string noun = name.empty() ? "value" : name;
  return square.svg("true " + noun, "predicted " + noun,
                    Html(R"(<g class="points run{}">{}</g>)", run, points));
}

}  // namespace

Html prediction_plots(std::span<const History> runs) {
  Html html;
  for (size_t run = 0; run < runs.size(); ++run) {
    const Json& stored = runs[run].plots;
    for (const Json& plot : stored.is_null() ? Json::Array() : stored["plots"].elements()) {
      const bool is_roc = plot["kind"] == "roc";
      if (!is_roc && plot["kind"] != "predicted_against_true")
        continue;  // A newer Ramet may have other kinds.
      const std::string& output = plot["output"].string();
      html.add(
          R"(<figure class="card"><figcaption><h3>{}</h3><small>{}{}; {} validation samples at step {}</small></figcaption>{}</figure>)"
          "\n",
          run_label(runs, run), is_roc ? "ROC" : "Predicted against true",
          output == train::Output().name ? "" : ", of " + output, with_commas(plot["samples"].integer()),
          with_commas(stored["step"].integer()), is_roc ? roc_drawing(plot) : scatter_drawing(plot, run));
    }
  }
  return html;
}

}  // namespace ramet::cli
