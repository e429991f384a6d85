#pragma once

// Mistakes in a task that would otherwise give a wrong run in silence.

#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// Throws unless the means and the outputs of a forward of the model are what the task has declared.
void check_result(const TaskResult& result, const Experiment& experiment);

/// Notices writes to some tensors.
class WriteWatch {
 public:
  explicit WriteWatch(NamedTensors tensors);

  /// The name of one that has been written to since the start.
  std::optional<std::string> first_written() const;

 private:
  NamedTensors tensors_;
  std::vector<uint64_t> versions_;
};

/// The tensors of the constant modules.
NamedTensors constant_tensors(const RunModules& modules);
/// The buffers of all but batch norms, which replicas keep alike in their own way.
NamedTensors plain_buffers(RunModules& modules);

}  // namespace ramet::train
