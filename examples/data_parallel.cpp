// A training loop of one's own on several devices:
//   data_parallel cuda:0 cuda:1
//   mpirun -n 2 data_parallel cpu

#include <ramet/ramet.h>

#include <cstdio>
using namespace ramet;

int main(int argc, char** argv) {
  constexpr int64_t kBatch = 64;
  constexpr int kSteps = 100;
  std::vector<Device> devices(argv + 1, argv + argc);
  if (devices.empty()) devices = {"cpu:0", "cpu:1"};

  manual_seed(1);
  const nn::Sequential net(nn::Linear(4, 32), nn::BatchNorm(32), nn::GELU(), nn::Linear(32, 1));
  const Tensor inputs = randn({kSteps, kBatch, 4});
  const Tensor targets = inputs.square().mean(2, /*keepdim=*/true);

  run_replicas(devices, [&](Communicator& group) {
    const auto model = nn::replicate(net, group);
    optim::AdamW optimizer(model->named_parameters(), {.lr = 0.02});
    nn::GradientReducer reducer(*model, group);
    const nn::SyncBatchNormGuard sync(*model, group);

    const int64_t first = kBatch * group.rank() / group.size();
    const int64_t end = kBatch * (group.rank() + 1) / group.size();
    for (int step = 0; step < kSteps; ++step) {
      const Tensor x = inputs[step].slice(0, first, end).to(group.device());
      const Tensor y = targets[step].slice(0, first, end).to(group.device());
      // Gradients are summed, so each replica divides by the size of the whole batch.
      const Tensor loss = mse_loss(model->forward(x), y, Reduction::Sum) / kBatch;
      reducer.backward(loss);
      optimizer.step();
      optimizer.zero_grad();

      if (step % 33 != 0) continue;
      group.all_reduce(loss);
      if (group.rank() == 0) std::printf("step %d: loss %.4f\n", step, loss.item<double>());
    }
  });
}
