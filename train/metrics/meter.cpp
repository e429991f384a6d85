#include <ramet/core/ops.h>
#include <ramet/train/metrics/meter.h>

namespace ramet::train {

Json Metrics::to_json() const {
  Json json = Json::Object{{"loss", loss}};
  if (accuracy) json.set("accuracy", *accuracy);
  if (exact_match) json.set("exact_match", *exact_match);
  json.set("samples", samples);
  return json;
}

Metrics Metrics::from_json(const Json& json) {
  Metrics metrics{.loss = json["loss"].number(), .samples = json["samples"].integer()};
  if (json.has("accuracy")) metrics.accuracy = json["accuracy"].number();
  if (json.has("exact_match")) metrics.exact_match = json["exact_match"].number();
  return metrics;
}

bool Metrics::is_better_than(const Metrics& other) const {
  return accuracy != other.accuracy ? accuracy > other.accuracy : loss < other.loss;
}

void MetricSums::add_share(const MetricSums& other) {
  loss += other.loss;
  loss_weight += other.loss_weight;
  correct += other.correct;
  predictions += other.predictions;
  samples += other.samples;
  exact_matches += other.exact_matches;
}

Metrics MetricSums::means() const {
  Metrics metrics{.loss = loss_weight > 0 ? loss / loss_weight : 0, .samples = samples};
  if (predictions > 0) metrics.accuracy = static_cast<double>(correct) / static_cast<double>(predictions);
  return metrics;
}

Json MetricSums::to_json() const {
  return Json::Object{{"loss", loss},       {"loss_weight", loss_weight},
                      {"correct", correct}, {"predictions", predictions},
                      {"samples", samples}, {"batches", batches}};
}

MetricSums MetricSums::from_json(const Json& json) {
  return {.loss = json["loss"].number(),
          .loss_weight = json["loss_weight"].number(),
          .correct = json["correct"].integer(),
          .predictions = json["predictions"].integer(),
          .samples = json["samples"].integer(),
          .batches = json["batches"].integer(),
          .finite_batches = json["batches"].integer()};
}

Meter::Meter(Device device)
    : loss_(zeros({}, {kFloat64, device})),
      loss_weight_(zeros_like(loss_)),
      correct_(zeros({}, {kInt64, device})),
      predictions_(zeros_like(correct_)),
      finite_batches_(zeros_like(correct_)) {}

void Meter::reset(const MetricSums& start) {
  loss_.fill_(start.loss);
  loss_weight_.fill_(start.loss_weight);
  correct_.fill_(start.correct);
  predictions_.fill_(start.predictions);
  finite_batches_.fill_(start.finite_batches);
  samples_ = start.samples;
  batches_ = start.batches;
}

void Meter::add_slice(const Tensor& loss_sum, const Hits& hits) {
  loss_.add_(loss_sum.detach());
  if (!hits.correct.defined()) return;
  correct_.add_(hits.correct);
  predictions_.add_(hits.predictions);
}

Tensor Meter::slice_sums() const { return stack({loss_, correct_.to(kFloat64), predictions_.to(kFloat64)}); }

void Meter::add_slice_sums(const Tensor& sums) {
  const Tensor counts = sums.slice(0, 1).to(kInt64);
  add_slice(sums[0], {counts[0], counts[1]});
}

void Meter::end_batch(const Tensor& loss_weight) {
  loss_weight_.add_(loss_weight);
  // A sum that is not finite stays so, which stops this count at the first bad batch.
  finite_batches_.add_(isfinite(loss_));
}

void Meter::count_batch(int64_t samples) {
  samples_ += samples;
  ++batches_;
}

MetricSums Meter::read() const {
  return {.loss = loss_.item<double>(),
          .loss_weight = loss_weight_.item<double>(),
          .correct = correct_.item<int64_t>(),
          .predictions = predictions_.item<int64_t>(),
          .samples = samples_,
          .batches = batches_,
          .finite_batches = finite_batches_.item<int64_t>()};
}

}  // namespace ramet::train
