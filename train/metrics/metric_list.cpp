#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/train/metrics/metric_list.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// A metric that nobody asked for should not slow the steps of a model whose outputs are whole images.
constexpr int64_t kLargestOutputOfDefaultInTraining = 16;

class MetricValue final : public ValueType {
 public:
  bool fits_kind(const Json& value) const override { return value.is_string() || value.is_object(); }
  Json resolve(const Json& value) const override {
    return object_->resolve(value.is_string() ? value.replaced_by(Json::Object{{"type", value}}) : value);
  }
  Json json_schema(const SchemaContext& context) const override {
    Json::Array names;
    for (const TypeDeclaration& type : metric_types().types()) names.emplace_back(type.name);
    return Json::Object{{"anyOf", Json::Array{Json::Object{{"enum", names}}, object_->json_schema(context)}}};
  }
  std::string description() const override {
    return "the name of a metric, or an object of some metric type";
  }

 private:
  ValueTypePtr object_ = value::one_of(metric_types());
};

/// The metric of `section` for each output that takes it. If none does, it throws the first refusal.
MetricList for_each_output(const Json& section, const std::vector<Output>& outputs) {
  const TypeDeclaration& type = metric_types().declaration(section);
  MetricList made;
  std::exception_ptr refusal;
  for (size_t i = 0; i < outputs.size(); ++i) {
    try {
      made.push_back({type.name, i, blame(section, [&] { return metric_types().make(section, outputs[i]); }),
                      type.capturable, section.members().size() > 1 ? section.dump() : ""});
    } catch (const JsonError&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (made.empty() && refusal) std::rethrow_exception(refusal);
  for (OutputMetric& each : made) {
    const Metric& metric = each.metric;
    if (made.size() > 1) each.name = outputs[each.output].name + '_' + each.name;
    check_score_name(each.name);
    RAMET_CHECK(metric.terms && metric.finish, "the metric {} lacks its `terms` or its `finish`", type.name);
    RAMET_CHECK(!metric.in_training || metric.combine == Metric::Combine::Sum,
                "the metric {} can run in training only if its terms are sums", type.name);
  }
  return made;
}

}  // namespace

ValueTypePtr metric_value() { return std::make_shared<MetricValue>(); }

void list_monitored_metric(Json& config) {
  const Json* monitor = config.find("monitor");
  if (monitor == nullptr ||
      std::ranges::count(metric_types().types(), monitor->string(), &TypeDeclaration::name) == 0)
    return;
  Json::Array listed = config.has("metrics") ? config["metrics"].elements() : Json::Array();
  if (std::ranges::any_of(listed, [&](const Json& section) { return section["type"] == *monitor; })) return;
  listed.push_back(metric_value()->resolve(*monitor));
  config.set("metrics", std::move(listed));
}

MetricList choose_metrics(const Json& config, const std::vector<Output>& outputs,
                          const std::vector<std::string>& reported) {
  MetricList chosen;
  std::vector<std::string> types;
  const auto add = [&](const Json& section) {
    if (std::ranges::count(reported, types.emplace_back(section["type"].string())) > 0) return;
    std::ranges::move(for_each_output(section, outputs), std::back_inserter(chosen));
  };
  for (const Json& section : config.has("metrics") ? config["metrics"].as_list() : Json::Array()) {
    if (std::ranges::count(types, section["type"].string()) > 0)
      section.reject("this metric is listed twice");
    add(section);
  }
  for (const TypeDeclaration& type : metric_types().types()) {
    if (std::ranges::count(types, type.name) > 0) continue;
    const Json section = Json::Object{{"type", type.name}};
    const auto is_default = metric_types().traits<MetricTraits>(section).is_default;
    if (!is_default || std::ranges::none_of(outputs, is_default)) continue;
    const size_t first = chosen.size();
    add(metric_value()->resolve(section));
    for (OutputMetric& each : std::span(chosen).subspan(first))
      each.metric.in_training &= outputs[each.output].shape.product() <= kLargestOutputOfDefaultInTraining;
  }
  return chosen;
}

Scores finish_sums(const ScoreSums& sums, const MetricList& metrics) {
  Scores scores{.loss = sums.mean_loss(), .samples = sums.samples};
  for (const auto& [name, mean] : sums.means) {
    if (mean[1] > 0) scores.others.push_back({name, mean[0] / mean[1]});
  }
  for (const OutputMetric& each : metrics) {
    const auto terms = std::ranges::find(sums.terms, each.name, &ScoreSums::Entry::name);
    if (terms != sums.terms.end())
      scores.others.push_back({each.name, each.metric.finish(tensor(terms->sums, {kFloat64, Device(kCPU)}))});
  }
  return scores;
}

}  // namespace ramet::train
