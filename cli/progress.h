#pragma once

#include <ramet/train/loop/trainer.h>

#include <chrono>

namespace ramet::cli {

/// Shows training on standard error: as a bar that redraws itself on a terminal, as plain lines elsewhere.
class Progress : public train::TrainListener {
 public:
  Progress();
  ~Progress() override;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void on_start(const train::Experiment& experiment, const train::Footprint& footprint,
                const train::Placement& placement, int64_t step) override;
  void on_step(int64_t step, const std::function<double()>& recent_loss) override;
  void on_train_metrics(int64_t step, const train::Scores& metrics, double lr) override;
  void on_validation(int64_t step, const train::Scores& metrics, bool is_best) override;
  void on_warning(const std::string& message) override;

  /// The last step to expect, where that is before the end of the run.
  void expect_stop_at(std::optional<int64_t> step) { stop_step_ = step; }

 private:
  using Clock = std::chrono::steady_clock;

  /// "step 120/1407, epoch 1/3"
  std::string position_text(int64_t step) const;
  /// "4,100 samples/s, 0:42 left"
  std::string pace_text(int64_t step) const;
  /// Above the bar.
  void print_line(const std::string& line);

  bool on_terminal_;
  std::string bar_;
  std::optional<int64_t> stop_step_;
  int64_t first_step_ = 0;
  int64_t total_steps_ = 0;
  int64_t steps_per_epoch_ = 1;
  double samples_per_step_ = 0;
  Clock::time_point started_;
  Clock::time_point next_draw_;
};

}  // namespace ramet::cli
