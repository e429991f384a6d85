#pragma once

#include <ramet/train/task.h>

namespace ramet::train {

/// The config's loss of the model's one output. Other tasks build on it.
class Supervised : public Task {
 public:
  std::vector<data::Field> inputs(const data::DatasetInfo& data) const override;
  bool uses_loss() const override { return true; }
  void setup(const TaskContext& context) override;
  std::vector<Output> outputs() const override { return {output_}; }
  Tensor weight(const TaskParts& parts, const data::Batch& batch) const override;
  TaskResult forward(const TaskParts& parts, const data::Batch& micro_batch) const override;
  std::vector<Tensor> predict(nn::Module& model, const data::Batch& inputs) const override;

 protected:
  /// Runs a `model` on `device`, on the batch's inputs or texts.
  static Tensor output_of(nn::Module& model, const data::Batch& batch, Device device);
  const Output& output() const { return output_; }
  /// Adds the accuracy and, in validation, the share of samples whose targets are all predicted.
  TaskResult with_means(TaskResult result, const Hits& hits, const TaskParts& parts,
                        const Tensor& targets) const;

 private:
  Output output_;
  bool reports_exact_match_ = false;
};

/// What the model's output stands for, which follows from its loss and its preprocessing.
Output supervised_output(const TaskContext& context);

}  // namespace ramet::train
