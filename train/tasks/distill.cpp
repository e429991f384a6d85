// Knowledge distillation, after Hinton, Vinyals and Dean (2015).

#include <fmt/format.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/assumed_sizes.h>
#include <ramet/io/checksum.h>
#include <ramet/train/experiment/capture.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/run.h>
#include <ramet/train/tasks/supervised.h>
#include <ramet/train/tasks/tasks.h>

namespace ramet::train {
namespace {

constexpr const char* kTeacher = "teacher";

Json member_or_null(const Json& object, const char* key) { return object.has(key) ? object[key] : Json(); }

bool have_same_tokens(const std::optional<data::Tokenizer>& a, const std::optional<data::Tokenizer>& b) {
  // Data that is ids already has no tokenizer to compare.
  if (!a || !b) return true;
  for (int64_t id = 0; id < std::max(a->vocab_size(), b->vocab_size()); ++id) {
    if (a->token_bytes(id) != b->token_bytes(id)) return false;
  }
  return true;
}

/// What would make the same tensors mean something else to the teacher; empty if nothing does.
std::string difference_in_meaning(const Run& teacher, const TaskContext& student) {
  const Preprocessing& theirs = teacher.preprocessing();
  const Preprocessing& ours = student.preprocessing;
  const Json& their_data = teacher.config()["data"];
  const Json& our_data = student.config["data"];
  if (!have_same_tokens(theirs.tokenizer(), ours.tokenizer())) return "another tokenizer";
  if (theirs.values.has("features") != ours.values.has("features"))
    return their_data["type"].string() + " data";
  if (member_or_null(theirs.values, "features") != member_or_null(ours.values, "features"))
    return "another encoding of the table's columns";
  if (!theirs.classes().empty() && !ours.classes().empty() && theirs.classes() != ours.classes())
    return "other classes";
  if (member_or_null(their_data, "normalize") != member_or_null(our_data, "normalize"))
    return "another data.normalize";
  for (const char* key : {"size", "grayscale"}) {
    if (their_data.has(key) && our_data.has(key) &&
        teacher.inputs().front().shape != student.data.input_shape && their_data[key] != our_data[key])
      return fmt::format("data.{} {}", key, their_data[key].dump());
  }
  return {};
}

/// KL(teacher || student) for each row.
Tensor divergence(const Tensor& teacher_logits, const Tensor& student_logits) {
  const Tensor target = log_softmax(teacher_logits, -1);
  return (exp(target) * (target - log_softmax(student_logits, -1))).sum({-1});
}

class Distill final : public Supervised {
 public:
  explicit Distill(const Json& task)
      : path_(task[kTeacher]), temperature_(task["temperature"].number()), alpha_(task["alpha"].number()) {}

  std::optional<Json> preprocessing_source() const override { return path_; }

  void setup(const TaskContext& context) override {
    Supervised::setup(context);
    if (!context.trains) return;
    teacher_ = blame(path_, [&] { return open_run(path_.string(), {.set = {"train.devices=cpu"}}); });
    if (const std::string difference = difference_in_meaning(*teacher_, context); !difference.empty()) {
      path_.reject(fmt::format("the teacher was trained with {}, and both models must take and give the same",
                               difference));
    }
    std::vector<data::Field> fields = inputs(context.data);
    if (is_floating_point(fields.front().dtype)) fields.front().dtype = teacher_->inputs().front().dtype;
    const NoGradGuard no_grad;
    const AssumedSizesGuard assuming;
    const Dims shape =
        blame(
            path_, [&] { return output_of(*teacher_->model()->clone(kMeta), meta_batch(fields, 2), kMeta); },
            "the teacher cannot take this data: ")
            .sizes()
            .slice(1);
    if (teacher_output().kind != output().kind)
      path_.reject("the teacher predicts another kind of target than the model does");
    if (shape != output().shape)
      path_.reject(fmt::format("for one sample the teacher gives {}, but the model gives {}", shape.str(),
                               output().shape.str()));
  }

  std::vector<TaskModule> make_modules(const TaskContext& /*context*/,
                                       const nn::Module& /*model*/) const override {
    if (!teacher_) return {};
    return {{.name = kTeacher, .module = teacher_->model(), .is_constant = true}};
  }

  std::string fingerprint() const override {
    if (!teacher_) return {};
    io::Checksum checksum;
    checksum.update(teacher_->config()["model"].dump());
    for (const auto& [name, tensor] : teacher_->model()->state_dict()) {
      const Tensor numbers = tensor.to(kCPU, kFloat32).contiguous();
      checksum.update({static_cast<const char*>(numbers.data_ptr()), static_cast<size_t>(numbers.nbytes())});
    }
    return checksum.str();
  }

  bool is_capturable() const override {
    return !teacher_ || !uncapturable_type_in(teacher_->config()["model"]);
  }

  /// Validation gives the plain loss, which needs no teacher and compares with that of any other run.
  TaskResult forward(const TaskParts& parts, const data::Batch& micro_batch) const override {
    TaskResult result = Supervised::forward(parts, micro_batch);
    if (!parts.training) return result;
    const Tensor taught = [&] {
      const NoGradGuard no_grad;
      return output_of(parts[kTeacher], micro_batch, parts.options.device());
    }();
    const Tensor gap = gap_sum(taught, result.outputs.front(),
                               micro_batch.targets().to(parts.options.device()), parts.options.dtype());
    const Tensor total_weight = weight(parts, micro_batch);
    result.means.push_back({"label_loss", result.loss_sum, total_weight});
    result.means.push_back({"distill_loss", gap, total_weight});
    result.loss_sum = (1 - alpha_) * result.loss_sum + alpha_ * gap;
    return result;
  }

 private:
  const Output& teacher_output() const { return teacher_->outputs().front(); }

  Tensor gap_sum(const Tensor& taught, const Tensor& outputs, const Tensor& targets, DType dtype) const {
    const Output& own = output();
    if (own.kind == Output::Kind::Values) {
      const Output& theirs = teacher_output();
      const Tensor in_our_scale =
          taught.to(dtype) * (theirs.std / own.std) + (theirs.mean - own.mean) / own.std;
      return mse_loss(outputs, in_our_scale, Reduction::Sum);
    }
    const auto softened = [&](const Tensor& logits) {
      const Tensor rows = predicted_rows(own, logits.to(dtype)) / temperature_;
      return own.kind == Output::Kind::Classes ? rows : stack({zeros_like(rows), rows}, -1);
    };
    Tensor gaps = divergence(softened(taught), softened(outputs));
    if (own.ignore_index && !targets.is_floating_point())
      gaps = gaps * (targets.flatten() != *own.ignore_index);
    // The gradients shrink with the square of the temperature, which this undoes.
    return gaps.sum() * (temperature_ * temperature_);
  }

  Json path_;
  double temperature_;
  double alpha_;
  std::optional<Run> teacher_;
};

}  // namespace

void add_distill_task(TaskRegistry& tasks) {
  using namespace value;
  const Options options{{.name = kTeacher,
                         .type = hub::model_path(),
                         .default_value = kRequired,
                         .help = "A run folder, a checkpoint folder or a language model's Hugging Face "
                                 "folder. The data takes its preprocessing.",
                         .on_resume = OnResume::CompareContent},
                        {.name = "temperature",
                         .type = number(kAboveZero),
                         .default_value = 2,
                         .help = "Both models' logits are divided by this.",
                         .on_resume = OnResume::Warn},
                        {.name = "alpha",
                         .type = number(kZeroToOne),
                         .default_value = 0.5,
                         .help = "The teacher's share of the loss. The rest goes to `loss` on the targets.",
                         .on_resume = OnResume::Warn}};
  tasks.add(
      {"distill", "The model learns from a frozen teacher's outputs as well as from the targets.", options},
      [](const Json& task) { return std::make_unique<Distill>(task); });
}

}  // namespace ramet::train
