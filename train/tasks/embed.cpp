#include <ramet/core/check.h>
#include <ramet/train/tasks/encoded_texts.h>
#include <ramet/train/tasks/tasks.h>

namespace ramet::train {
namespace {

/// What a sentence model does when there is nothing to learn from, as when its folder stands for a run.
class Embed final : public Task {
 public:
  void setup(const TaskContext& context) override {
    if (!context.trains) return;
    context.config["data"].reject(
        "there is nothing to learn from; name the column of labels in data.target, or two columns of texts "
        "that belong together in data.text");
  }

  std::vector<Output> outputs() const override { return {{.name = kEmbeddingOutput, .target = ""}}; }

  TaskResult forward(const TaskParts& /*parts*/, const data::Batch& /*micro_batch*/) const override {
    fail<InputError>("embeddings of single texts have no loss or score; `ramet predict` writes them");
  }

  std::vector<Tensor> predict(nn::Module& model, const data::Batch& inputs) const override {
    return {encode_texts(model, inputs, inputs.at(kInputIds).device())};
  }
};

bool has_only_single_texts(const Json& /*section*/, const data::DatasetInfo& data) {
  const std::vector<data::Field> texts = text_fields(data);
  return !texts.empty() && texts.size() == data.fields.size() && texts.front().shape.size() == 1;
}

}  // namespace

void add_embed_task(TaskRegistry& tasks) {
  tasks.add({.name = "embed",
             .help = "An encoder gives the embedding of each text. It only predicts, and does not train.",
             .traits = TaskTraits{.is_default_for_data = has_only_single_texts}},
            [](const Json&) { return std::make_unique<Embed>(); });
}

}  // namespace ramet::train
