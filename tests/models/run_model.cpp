// run_model NAME WEIGHTS BATCH OUT: runs a model on the "input" of the file BATCH, and writes its float32
// output in eval mode, then its output, its gradients for "output_grad" and its buffers in float64 and train
// mode. tests/python/test_models.py does the same with torchvision and Transformers.

#include <ramet/io/safetensors.h>
#include <ramet/models/gpt2.h>
#include <ramet/models/resnet.h>

#include <algorithm>

namespace ramet {
namespace {

std::shared_ptr<nn::Module> make_model(const std::string& name) {
  if (name == "gpt2") {
    return std::make_shared<models::GPT2>(models::GPT2Options{
        .vocab_size = 101, .n_positions = 128, .n_embd = 24, .n_layer = 3, .n_head = 2, .n_inner = 40});
  }
  return std::make_shared<models::ResNet>(models::ResNetOptions{
      .depth = std::stoi(name.substr(std::string_view("resnet").size())), .num_classes = 7});
}

NamedTensors run(nn::Module& model, const NamedTensors& batch) {
  const auto given = [&](std::string_view name) {
    return std::ranges::find(batch, name, &NamedTensor::name)->tensor;
  };
  const Tensor input = given("input");
  model.eval();
  NamedTensors results{{"eval", model(input).detach()}};

  model.train();
  model.to(kFloat64);
  const Tensor output = model(input.is_floating_point() ? input.to(kFloat64) : input);
  output.backward(given("output_grad"));
  results.push_back({"train", output.detach()});
  for (const auto& [name, parameter] : model.named_parameters())
    results.push_back({"grad/" + name, parameter.grad()});
  for (const auto& [name, buffer] : model.named_buffers()) results.push_back({"buffer/" + name, buffer});
  return results;
}

}  // namespace
}  // namespace ramet

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const auto model = ramet::make_model(argv[1]);
  model->load_state_dict(ramet::io::read_safetensors(argv[2]).tensors);
  ramet::io::write_safetensors(argv[4], ramet::run(*model, ramet::io::read_safetensors(argv[3]).tensors));
}
