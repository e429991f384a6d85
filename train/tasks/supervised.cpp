#include <ramet/core/ops.h>
#include <ramet/data/images/mixing.h>
#include <ramet/models/ensemble.h>
#include <ramet/nn/module.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/run/scores.h>
#include <ramet/train/tasks/encoded_texts.h>
#include <ramet/train/tasks/supervised.h>
#include <ramet/train/tasks/tasks.h>
#include <ramet/train/types.h>

#include <algorithm>

namespace ramet::train {
namespace {

using Kind = Output::Kind;

int64_t class_dimension(const ModelFacts& model, std::optional<int64_t> classes) {
  const Dims& shape = model.output_shape;
  const auto last = std::ssize(shape) - 1;
  const auto fits = [&](int64_t dim) { return classes ? shape[dim] == *classes : shape[dim] > 1; };
  return (model.features_last && fits(last)) || !fits(1) ? last : 1;
}

/// The samples in which every target that is not ignored is the likeliest class. It waits for the device.
int64_t count_exact_matches(const Output& output, const TaskResult& result, const Tensor& targets) {
  if (targets.is_meta() || targets.numel() == 0) return 0;
  std::vector<bool> right(targets.size(0), true);
  const int64_t positions = targets.numel() / targets.size(0);
  const auto mark = [&](const MetricInput& rows, std::span<const int64_t> places) {
    for (size_t row = 0;
         const int64_t is_right : (rows.predicted.argmax(1) == rows.actual).to_vector<int64_t>()) {
      if (is_right == 0) right[places[row] / positions] = false;
      ++row;
    }
  };
  visit_scored_rows(output, result.outputs.front(), result.head, targets, mark);
  return std::count(right.begin(), right.end(), true);
}

/// The mean of the members' own sums, for outputs [N, members, ...].
Tensor sum_of_members(const Loss& loss, const Tensor& members, const Tensor& targets) {
  Dims sizes = targets.sizes();
  sizes.insert(1, members.size(1));
  return loss.sum(members.flatten(0, 1), targets.unsqueeze(1).expand(sizes).flatten(0, 1)) / members.size(1);
}

}  // namespace

Output supervised_output(const TaskContext& context) {
  const data::Limits limits = context.loss->limits();
  const data::DatasetInfo& data = context.data;
  Output output{.kind = loss_types()
                            .traits<LossTraits>(context.config["loss"])
                            .outputs.value_or(limits.classes ? Kind::Classes : Kind::Values),
                .ignore_index = limits.ignore_index,
                .shape = context.model.output_shape.slice(1)};
  const std::vector<std::string> names = context.preprocessing.classes();
  const bool names_questions = output.kind == Kind::YesOrNo && data.target_shape == Dims{std::ssize(names)};
  if (output.kind == Kind::Classes || output.shape.product() == 1 || names_questions)
    output.class_names = names;
  if (output.kind == Kind::Classes && !output.shape.empty())
    output.class_dim = class_dimension(context.model, limits.classes);
  if (output.kind == Kind::YesOrNo && !context.model.features_last) output.class_dim = 1;
  if (const Json* target = context.preprocessing.values.find("target"); target && target->has("mean")) {
    output.value_name = (*target)["name"].string();
    output.mean = (*target)["mean"].number();
    output.std = (*target)["std"].number();
  }
  // A user's own loss may take targets that are nothing like the outputs.
  if (output.kind == Kind::Values && output.shape.product() != data.target_shape.product())
    output.target.clear();
  output = completed(std::move(output));
  output.is_tokens = output.kind == Kind::Classes && data.vocab_size > 0 &&
                     columns_of(output) >= data.vocab_size && data.target_shape == data.input_shape;
  return output;
}

std::vector<data::Field> Supervised::inputs(const data::DatasetInfo& data) const {
  std::vector<data::Field> fields = data.all_fields();
  const auto has = [&](const char* name) { return std::ranges::count(fields, name, &data::Field::name) > 0; };
  if (std::vector<data::Field> texts = text_fields(data); !texts.empty() && !has("inputs")) {
    if (!has("targets")) throw InputError("the task needs a column to learn from; name it in data.target");
    return texts;
  }
  for (const char* name : {"inputs", "targets"}) {
    if (has(name)) continue;
    throw InputError(
        std::string("the task needs the fields \"inputs\" and \"targets\", and the data has no \"") + name +
        "\"; choose one that suits it with task.type");
  }
  return {*std::ranges::find(fields, "inputs", &data::Field::name)};
}

void Supervised::setup(const TaskContext& context) {
  output_ = supervised_output(context);
  // Other tools expect this name of a classifier of texts in ONNX.
  if (inputs(context.data).front().name == kInputIds) output_.name = "logits";
  reports_exact_match_ = context.reports_exact_match && context.loss->limits().classes;
}

Tensor Supervised::weight(const TaskParts& parts, const data::Batch& batch) const {
  return parts.loss->weight(batch.targets().to(parts.options.device()));
}

TaskResult Supervised::forward(const TaskParts& parts, const data::Batch& micro_batch) const {
  const Tensor targets = micro_batch.targets().to(parts.options.device());
  if (const auto* ensemble = dynamic_cast<const models::Ensemble*>(&parts.model);
      ensemble && parts.training) {
    const Tensor members = ensemble->member_outputs(micro_batch.inputs());
    const Tensor outputs = ensemble->combine(members);
    return with_means({sum_of_members(*parts.loss, members, targets), {outputs}},
                      parts.loss->hits(outputs.detach(), targets), parts, targets);
  }
  const Tensor outputs = output_of(parts.model, micro_batch, parts.options.device());
  Loss::Score score = parts.loss->score(outputs, targets);
  // The mixed targets are the batch's own in another order, so its weight stays the same.
  if (micro_batch.contains(data::kMixedTargets) && micro_batch.size() > 0) {
    const Tensor share = micro_batch.at(data::kMixedShare).select(0, 0);
    score.sum =
        (1 - share) * score.sum + share * parts.loss->sum(outputs, micro_batch.at(data::kMixedTargets));
  }
  return with_means({score.sum, {outputs}}, score.hits, parts, targets);
}

std::vector<Tensor> Supervised::predict(nn::Module& model, const data::Batch& inputs) const {
  return {output_of(model, inputs, inputs.tensors().front().tensor.device())};
}

Tensor Supervised::output_of(nn::Module& model, const data::Batch& batch, Device device) {
  return batch.contains("inputs") ? model(batch.inputs()) : encode_texts(model, batch, device);
}

TaskResult Supervised::with_means(TaskResult result, const Hits& hits, const TaskParts& parts,
                                  const Tensor& targets) const {
  if (hits.correct.defined())
    result.means.push_back({kAccuracy, hits.correct, hits.predictions, Direction::HigherIsBetter});
  if (reports_exact_match_ && !parts.training) {
    const Device device = targets.device();
    result.means.push_back({"exact_match", full({}, count_exact_matches(output_, result, targets), device),
                            full({}, targets.size(0), device), Direction::HigherIsBetter});
  }
  return result;
}

void add_supervised_task(TaskRegistry& tasks) {
  tasks.add({.name = "supervised",
             .help = "The model maps inputs to one output, and `loss` compares that with the targets.",
             .traits = TaskTraits{[](const TaskContext&) { return true; }}},
            [](const Json&) { return std::make_unique<Supervised>(); });
}

}  // namespace ramet::train
