#include <ramet/core/check.h>
#include <ramet/train/config/json.h>
#include <ramet/train/measure/profile.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace ramet::train {
namespace {

using profile::Event;
using profile::Kind;

constexpr int64_t kNone = Event::kNoParent;

/// What an event's own time counts for. Events are known by their index.
struct Place {
  Phase phase = Phase::Other;
  int64_t op = kNone;
  int64_t kernel = kNone;
  int64_t fusion = kNone;
  bool flops_counted = false;  // By a kernel around this one.
  double own_seconds = 0;
};

/// Of the events directly in a step. Forward may follow a backward, where gradients accumulate.
std::vector<Phase> outer_phases(const std::vector<Event>& events) {
  std::vector<Phase> phases(events.size(), Phase::Other);
  Phase phase = Phase::Update;
  for (size_t i = events.size(); i-- > 0;) {
    if (events[i].kind == Kind::Step) {
      phase = Phase::Update;
      continue;
    }
    if (events[i].kind == Kind::Backward) phase = Phase::Forward;
    phases[i] = phase;
  }
  return phases;
}

std::vector<Place> places_of(const std::vector<Event>& events) {
  const std::vector<Phase> phases = outer_phases(events);
  std::vector<Place> places(events.size());
  for (int64_t i = 0; i < std::ssize(events); ++i) {
    const Event& event = events[i];
    Place& place = places[i];
    if (event.parent != kNone) {
      const Event& parent = events[event.parent];
      place = places[event.parent];
      places[event.parent].own_seconds -= event.seconds;
      if (parent.kind == Kind::Step) place.phase = phases[i];
      place.flops_counted = place.flops_counted || parent.flops > 0;
    }
    place.own_seconds = event.seconds;
    if (event.kind == Kind::Backward) place.phase = Phase::Backward;
    // Layers and backward nodes inside an op are those of a checkpointed block, and show as themselves.
    if (event.kind == Kind::Step || event.kind == Kind::Layer || event.kind == Kind::Deferred) {
      place.op = kNone;
    } else if (event.kind == Kind::Backward || place.op == kNone) {
      place.op = i;
    }
    if (event.kind == Kind::Kernel && place.kernel == kNone) place.kernel = i;
    if (event.kind == Kind::Deferred && !event.name.empty()) place.fusion = i;
  }
  return places;
}

std::string sizes_text(const Event& kernel) {
  std::string text;
  for (const Dims& sizes : kernel.sizes) text += (text.empty() ? "" : " ") + sizes.str();
  return text;
}

std::string layer_name(const nn::NamedModule& layer) { return layer.name.empty() ? "(model)" : layer.name; }

/// Costs by their name and detail.
class CostTable {
 public:
  Cost& row(const std::string& name, const std::string& detail) {
    return rows_.try_emplace({name, detail}, Cost{name, detail}).first->second;
  }

  std::vector<Cost> slowest_first() const {
    std::vector<Cost> costs;
    costs.reserve(rows_.size());
    for (const auto& [key, cost] : rows_) costs.push_back(cost);
    std::ranges::stable_sort(costs, std::greater(), &Cost::ms);
    return costs;
  }

 private:
  std::map<std::pair<std::string, std::string>, Cost> rows_;
};

}  // namespace

double Cost::ms() const { return std::accumulate(phase_ms.begin(), phase_ms.end(), 0.0); }

StepProfile summarize_profile(const std::vector<Event>& events, nn::Module& model) {
  StepProfile result{.steps = std::ranges::count(events, Kind::Step, &Event::kind)};
  std::unordered_map<const void*, size_t> layer_rows;
  for (const nn::NamedModule& layer : model.named_modules()) {
    layer_rows.emplace(layer.module, result.layers.size());
    result.layers.push_back({layer_name(layer), layer.module->name()});
  }

  CostTable ops;
  CostTable kernels;
  CostTable fusions;
  const double share = 1 / static_cast<double>(result.steps);
  const std::vector<Place> places = places_of(events);
  for (int64_t i = 0; i < std::ssize(events); ++i) {
    const Event& event = events[i];
    const Place& place = places[i];
    const auto phase = static_cast<size_t>(place.phase);
    const auto add_to = [&](Cost& cost, bool is_call) {
      if (is_call) cost.calls += share;
      cost.phase_ms[phase] += share * 1e3 * place.own_seconds;
      if (!place.flops_counted) cost.flops += share * static_cast<double>(event.flops);
      if (place.kernel == i) cost.bytes += share * static_cast<double>(event.bytes);
    };
    add_to(result.total, event.kind == Kind::Step);
    if (place.op != kNone)
      add_to(ops.row(events[place.op].name, std::string(kPhaseNames[phase])), place.op == i);
    if (place.kernel != kNone)
      add_to(kernels.row(events[place.kernel].name, sizes_text(events[place.kernel])), place.kernel == i);
    if (place.fusion != kNone) add_to(fusions.row(events[place.fusion].name, "forward"), place.fusion == i);
    if (const auto row = layer_rows.find(event.layer); row != layer_rows.end())
      add_to(result.layers[row->second], event.kind == Kind::Layer);
  }
  std::erase_if(result.layers, [](const Cost& layer) { return layer.calls == 0; });
  result.ops = ops.slowest_first();
  result.kernels = kernels.slowest_first();
  result.fusions = fusions.slowest_first();
  return result;
}

std::string trace_text(const std::vector<Event>& events, nn::Module& model) {
  constexpr std::array<std::string_view, 6> kKindNames = {"step",     "layer",  "op",
                                                          "backward", "kernel", "fusion"};
  std::unordered_map<const void*, std::string> layers;
  for (const nn::NamedModule& layer : model.named_modules())
    layers.emplace(layer.module, fmt::format("{} {}", layer_name(layer), layer.module->name()));

  std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)"
                     R"({"ph":"M","pid":1,"tid":1,"name":"thread_name","args":{"name":"training step"}})";
  for (const Event& event : events) {
    if (event.kind == Kind::Deferred && event.name.empty()) continue;
    const auto layer = layers.find(event.layer);
    std::string name = event.kind == Kind::Backward ? event.name + " backward" : event.name;
    if (event.kind == Kind::Layer) name = layer != layers.end() ? layer->second : "module";
    Json details = Json::Object();
    if (event.kind == Kind::Backward && layer != layers.end()) details.set("layer", layer->second);
    if (event.kind == Kind::Kernel)
      details = Json::Object{{"sizes", sizes_text(event)}, {"flops", event.flops}, {"bytes", event.bytes}};
    text += fmt::format(
        ",\n"
        R"({{"ph":"X","pid":1,"tid":1,"cat":"{}","name":{},"ts":{:.3f},"dur":{:.3f},"args":{}}})",
        kKindNames[static_cast<size_t>(event.kind)], Json(name).dump(), 1e6 * event.start,
        1e6 * event.seconds, details.dump());
  }
  return text + "\n]}\n";
}

}  // namespace ramet::train
