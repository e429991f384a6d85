// Trains a WGAN-GP and MAML as a user of LibTorch would write them, and records their data, their losses and
// their weights for tests/python/test_second_order.py.

#include <ramet/core/autograd/grad.h>
#include <ramet/core/ops.h>
#include <ramet/core/random.h>
#include <ramet/io/safetensors.h>
#include <ramet/nn/nn.h>
#include <ramet/optim/optim.h>

using namespace ramet;

namespace {

constexpr int kSteps = 20;

class Recording {
 public:
  Tensor keep(const std::string& name, const Tensor& value) {
    tensors_.push_back({name, value.detach().clone()});
    return value;
  }
  void keep(const std::string& folder, const nn::Module& module) {
    for (const auto& [name, value] : module.state_dict())
      keep(std::string(folder).append("/").append(name), value);
  }
  const NamedTensors& tensors() const { return tensors_; }

 private:
  NamedTensors tensors_;
};

Tensor gradient_penalty(nn::Module& critic, const Tensor& real, const Tensor& fake, const Tensor& share) {
  const Tensor mixed = (share * real + (1 - share) * fake).requires_grad_();
  const Tensor scores = critic(mixed);
  const Tensor slope =
      autograd::grad({scores}, {mixed}, {.grad_outputs = {ones_like(scores)}, .create_graph = true})[0];
  return (vector_norm(slope.view({real.size(0), -1}), 1) - 1).pow(2).mean();
}

void train_wgan(Recording& recording) {
  nn::Sequential generator(nn::ConvTranspose2d(3, 6, 4, {.bias = false}), nn::BatchNorm(6), nn::ReLU(),
                           nn::ConvTranspose2d(6, 2, 4, {.stride = 2, .padding = 1}), nn::Tanh());
  nn::Sequential critic(nn::Conv2d(2, 4, 4, {.stride = 2, .padding = 1}), nn::LeakyReLU(0.2),
                        nn::Conv2d(4, 6, 3, {.padding = 1}), nn::GroupNorm(1, 6), nn::LeakyReLU(0.2),
                        nn::MaxPool2d(2), nn::Flatten(), nn::Linear(24, 8), nn::GELU(),
                        nn::Linear(8, 1, {.bias = false}));
  generator.to(kFloat64);
  critic.to(kFloat64);
  recording.keep("wgan/generator/start", generator);
  recording.keep("wgan/critic/start", critic);
  optim::Adam generator_optimizer(generator.named_parameters(), {.lr = 1e-2, .betas = {0.5, 0.9}});
  optim::Adam critic_optimizer(critic.named_parameters(), {.lr = 1e-2, .betas = {0.5, 0.9}});
  const Tensor images = recording.keep("wgan/images", rand({kSteps, 5, 2, 8, 8}, kFloat64));
  const Tensor noise = recording.keep("wgan/noise", randn({kSteps, 5, 3, 1, 1}, kFloat64));
  const Tensor shares = recording.keep("wgan/shares", rand({kSteps, 5, 1, 1, 1}, kFloat64));

  std::vector<Tensor> losses;
  for (int step = 0; step < kSteps; ++step) {
    const Tensor real = images[step];
    const Tensor fake = generator(noise[step]);
    const Tensor penalty = gradient_penalty(critic, real, fake.detach(), shares[step]);
    const Tensor critic_loss = critic(fake.detach()).mean() - critic(real).mean() + 10 * penalty;
    critic_optimizer.zero_grad();
    critic_loss.backward();
    critic_optimizer.step();

    const Tensor generator_loss = -critic(fake).mean();
    generator_optimizer.zero_grad();
    generator_loss.backward();
    generator_optimizer.step();
    losses.push_back(stack({penalty, critic_loss, generator_loss}).detach());
  }
  recording.keep("wgan/losses", stack(losses));
  recording.keep("wgan/generator/end", generator);
  recording.keep("wgan/critic/end", critic);
}

/// Two steps on the support set, and the loss on the query set after them.
Tensor adapted_loss(nn::Sequential& model, const Tensor& images, const Tensor& labels) {
  NamedTensors fast = model.named_parameters();
  for (int inner = 0; inner < 2; ++inner) {
    std::vector<Tensor> weights;
    for (const NamedTensor& parameter : fast) weights.push_back(parameter.tensor);
    const Tensor loss = cross_entropy(nn::functional_call(model, fast, images[0]), labels[0]);
    const std::vector<Tensor> gradients = autograd::grad({loss}, weights, {.create_graph = true});
    for (size_t i = 0; i < fast.size(); ++i) fast[i].tensor = weights[i] - 0.3 * gradients[i];
  }
  return cross_entropy(nn::functional_call(model, fast, images[1]), labels[1]);
}

void train_maml(Recording& recording) {
  constexpr int kTasks = 2;
  nn::Sequential model(nn::Conv2d(1, 4, 3, {.padding = 1, .bias = false}), nn::BatchNorm(4), nn::ReLU(),
                       nn::MaxPool2d(2), nn::Flatten(), nn::Linear(36, 10), nn::ReLU(), nn::Linear(10, 3));
  model.to(kFloat64);
  recording.keep("maml/start", model);
  optim::Adam optimizer(model.named_parameters(), {.lr = 1e-2});
  const Tensor images = recording.keep("maml/images", randn({kSteps, kTasks, 2, 6, 1, 6, 6}, kFloat64));
  const Tensor labels = recording.keep("maml/labels", randint(0, 3, {kSteps, kTasks, 2, 6}));

  std::vector<Tensor> losses;
  for (int step = 0; step < kSteps; ++step) {
    Tensor loss = zeros({}, kFloat64);
    for (int task = 0; task < kTasks; ++task)
      loss += adapted_loss(model, images[step][task], labels[step][task]) / kTasks;
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    losses.push_back(loss.detach());
  }
  recording.keep("maml/losses", stack(losses));
  recording.keep("maml/end", model);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  manual_seed(1);
  Recording recording;
  train_wgan(recording);
  train_maml(recording);
  io::write_safetensors(argv[1], recording.tensors());
}
