#pragma once

// What the report draws of a validation: ROC curves, and predicted values against true ones.

#include <ramet/train/metric.h>

namespace ramet::train {

/// Whether the output has a target, one row for each sample, and few enough columns to draw.
bool can_plot(const Output& output);

/// Whether a plot has the sample with this number, among `samples` in all. Of many, it has a random share.
bool is_plotted(const Output& output, int64_t sample, int64_t samples);

/// What a plot keeps of these rows: float64 [rows, 2, columns], the prediction and then the truth.
Tensor plot_terms(const Output& output, const MetricInput& rows);

/// The entries of plots.json for the joined `terms`. It leaves out a curve that the labels do not define.
Json::Array make_plots(const Output& output, const Tensor& terms);

}  // namespace ramet::train
