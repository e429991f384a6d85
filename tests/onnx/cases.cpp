// Exports the op table or some modules into the working folder, for tests/python/test_onnx_ops.py. In
// cases.safetensors, "FILE/RUN/PORT" is an input or our output, and the metadata names each case.

#include <fmt/format.h>
#include <ramet/io/safetensors.h>
#include <ramet/nn/nn.h>
#include <ramet/onnx/export.h>

#include <cmath>
#include <set>

#include "core/op_table.h"

namespace ramet::testing {
namespace {

using Dynamic = std::map<int64_t, std::string>;

io::Safetensors recorded;

void record_run(const std::string& file, int run, const NamedTensors& ports) {
  for (const auto& [name, tensor] : ports)
    recorded.tensors.push_back({fmt::format("{}/{}/{}", file, run, name), tensor});
}

struct Stateless final : nn::Cloneable<Stateless> {};

/// The inputs, in float32, and then the output.
NamedTensors run_case(const OpCase& op) {
  Tensors inputs = op.make_inputs();
  NamedTensors ports;
  for (Tensor& input : inputs) {
    if (input.is_floating_point()) input = input.to(kFloat32);
    ports.push_back({std::string(1, static_cast<char>('a' + ports.size())), input});
  }
  ports.push_back({"output", op.run(inputs)});
  return ports;
}

/// The dimensions of size `free` are dynamic, and the case also runs with them larger, if the op allows it.
void export_case(const OpCase& op, std::optional<int64_t> free) {
  std::vector<NamedTensors> runs{run_case(op)};
  OpCase larger = op;
  std::vector<OnnxInput> inputs;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    inputs.push_back({runs[0][i].name, runs[0][i].tensor, {}});
    for (size_t dim = 0; dim < op.inputs[i].sizes.size(); ++dim) {
      if (op.inputs[i].sizes[dim] != free) continue;
      inputs.back().dynamic[dim] = "n";
      larger.inputs[i].sizes[dim] = 2 * *free + 5;
    }
  }
  try {
    if (free) runs.push_back(run_case(larger));
  } catch (const Error&) {
    return;
  }
  const std::string file = std::to_string(recorded.metadata.size());
  std::string& description = recorded.metadata[file] = op.name();
  if (free) description += fmt::format(" with {} dynamic", *free);
  try {
    export_onnx(
        Stateless(), [&](Stateless&, const Tensors& tensors) { return op.run(tensors); }, inputs,
        file + ".onnx");
  } catch (const OnnxError& error) {
    description += fmt::format("\n{}", error.what());
    return;
  }
  for (size_t run = 0; run < runs.size(); ++run) record_run(file, run, runs[run]);
}

void export_op_table() {
  constexpr int64_t kMostElements = 1500;
  std::set<std::string> varied;
  for (const OpCase& op : op_cases()) {
    std::set<int64_t> sizes;
    bool is_plain = true;
    for (const OpInput& input : op.inputs) {
      sizes.insert(input.sizes.begin(), input.sizes.end());
      is_plain = is_plain && input.sizes.product() > 0 && input.sizes.product() <= kMostElements;
    }
    if (!is_plain) continue;
    export_case(op, std::nullopt);
    sizes.erase(1);
    if (sizes.empty() || !varied.insert(op.code).second) continue;
    for (const int64_t size : sizes) export_case(op, size);
  }
}

/// A module as a user might write it: tied weights, a buffer, ops in place, two inputs and three outputs.
struct Tagger final : nn::Cloneable<Tagger> {
  nn::Child<nn::Embedding> embed{50, 16};
  nn::Child<nn::MultiheadAttention> attend{16, 2, nn::MultiheadAttentionOptions{.batch_first = true}};
  nn::Child<nn::Dropout> dropout{0.5};
  nn::Child<nn::Linear> head{16, 50};
  nn::Buffer positions{randn({20, 16})};

  Tagger() { head->weight = embed->weight; }
  void fields(nn::Visitor& v) override {
    v("embed", embed);
    v("attend", attend);
    v("dropout", dropout);
    v("head", head);
    v("positions", positions);
  }
  Tensors forward(const Tensor& ids, const Tensor& padding) {
    const Tensor x = embed(ids) * 0.25;
    x.add_(positions.narrow(0, 0, ids.size(1))).relu_();
    const Tensor logits = head(dropout(attend->forward(x, x, x, {.key_padding_mask = padding})));
    return {logits, logits.argmax(-1), ids};
  }
};

/// Records `run(batch, length)` at sizes that no trace had.
void record_runs(const std::string& file, const std::function<NamedTensors(int64_t, int64_t)>& run) {
  recorded.metadata[file] = file;
  int count = 0;
  for (const int64_t batch : {1, 7}) {
    for (const int64_t length : {9, 14}) record_run(file, count++, run(batch, length));
  }
}

void export_tagger(const std::string& file, OnnxOptions options) {
  Tagger tagger;
  const Dynamic dynamic{{0, "batch"}, {-1, "sequence"}};
  options.output_names = {"logits", "tags", "echo"};
  options.metadata = {{"author", "Zoë"}};
  export_onnx(
      tagger, [](Tagger& model, const Tensors& x) { return model.forward(x[0], x[1]); },
      {{"ids", zeros({1, 6}, kInt64), dynamic}, {"padding", zeros({1, 6}, kBool), dynamic}}, file + ".onnx",
      options);
  tagger.eval();
  if (options.weight_dtype) {
    tagger.to(*options.weight_dtype);
    tagger.to(kFloat32);
  }
  record_runs(file, [&](int64_t batch, int64_t length) {
    const Tensor ids = randint(0, 50, {batch, length});
    // The last of seven samples is all padding.
    const Tensor padding = arange(length) >= (6 - arange(batch).unsqueeze(1)) * 2;
    const Tensors y = tagger.forward(ids, padding);
    return NamedTensors{{"ids", ids}, {"padding", padding}, {"logits", y[0]}, {"tags", y[1]}, {"echo", y[2]}};
  });
}

/// Functions of [b, t, 4], whose numbers the export must find formulas for.
using SizedFunction = Tensor (*)(const Tensor& x, int64_t b, int64_t t);
#define SIZED(...) \
  {#__VA_ARGS__,   \
   [](const Tensor& x, [[maybe_unused]] int64_t b, [[maybe_unused]] int64_t t) { return __VA_ARGS__; }}

const std::map<std::string, SizedFunction> kSizedFunctions = {
    SIZED(x.reshape({b * t, 4}).view({t, b, 4})),
    SIZED(x.flatten() + arange(b * t * 4)),
    SIZED(x.narrow(1, t - 1, 1) + x.select(1, t / 2).unsqueeze(1)),
    SIZED(x.slice(1, 0, (t + 2) / 3).sum(1) + t % 4),
    SIZED(pad(x, {0, 0, 0, (8 - t % 8) % 8}).view({b, -1, 8, 4})),
    SIZED(x / std::sqrt(static_cast<float>(t)) + x * (1.0 / static_cast<double>(b)) + 0.3 * t),
    SIZED(x.sum() / (b * t) + (b + t) - x.mean() * (t - b)),
    SIZED(matmul(x, x.transpose(1, 2)).masked_fill(triu(ones({t, t}, kBool), 1), -HUGE_VAL).softmax(-1)),
    SIZED(x.masked_fill(arange(t).unsqueeze(1) > 2, -HUGE_VAL).softmax(-1)),
    SIZED(x* tensor({1.5, 2.0, -1.0, 0.0}, x.options()) + linspace(0, 1, t).unsqueeze(1)),
    SIZED(cat({x, x.slice(1, 1)}, 1) + arange(2 * t - 1).unsqueeze(1)),
    SIZED([&] {
      const Tensor y =
          max_pool1d(max_pool1d(x.transpose(1, 2), 3, {.stride = 2, .padding = 1}), 1, {.stride = 3});
      return y + arange(y.size(2)) + zeros({b * y.size(2)}).view({b, 1, -1});
    }()),
    SIZED(interpolate(x.transpose(1, 2), {.size = 2 * t + 1, .mode = InterpolateMode::Linear})),
    SIZED(interpolate(x.unsqueeze(1), {.scale_factor = {1.05}, .mode = InterpolateMode::Bicubic})),
    SIZED(roll(x, {t / 2, -5}, {1, 0}) + repeat_interleave(x.narrow(1, 0, 1), t, 1) +
          topk(x, t - 1, 1).values.sum()),
    SIZED(argsort(where(x > 1, HUGE_VAL, log(x)), 1) * 100 + argsort(log(floor(x)), 1, /*descending=*/true)),
    SIZED([&] {
      const Tensor y = zeros({b, t + 1, 4});
      const Tensor last = y.select(1, -1);
      y.slice(1, 1).slice(2, 0, 4, 2).copy_(sin(x.slice(2, 2)));
      y.detach().select(2, 1).add_(1);
      y.mul_(2);
      return y + last.unsqueeze(1);
    }()),
    SIZED(floor_divide(x, -HUGE_VAL) + floor_divide(x, 0.3)),
    SIZED(max_pool1d(x.transpose(1, 2), 2, {.stride = 3, .padding = 1, .dilation = 2, .ceil_mode = true})),
    SIZED(avg_pool1d(x.transpose(1, 2), 4, {.stride = 3, .padding = 1, .ceil_mode = true})),
};

void export_modules() {
  export_tagger("tagger", {});
  export_tagger("external", {.max_file_bytes = 1000});
  export_tagger("float16", {.weight_dtype = kFloat16});
  export_tagger("bfloat16", {.weight_dtype = kBFloat16});
  const auto export_function = [](const std::string& file, const std::function<Tensor(const Tensor&)>& call) {
    export_onnx(
        Stateless(), [&](Stateless&, const Tensors& x) { return call(x[0]); },
        {{"x", empty({2, 6, 4}), {{0, "b"}, {1, "t"}}}}, file + ".onnx");
  };
  for (const auto& [code, function] : kSizedFunctions) {
    const std::string file = std::to_string(recorded.metadata.size());
    const auto call = [sized = function](const Tensor& x) { return sized(x, x.size(0), x.size(1)); };
    export_function(file, call);
    record_runs(file, [&](int64_t batch, int64_t length) {
      const Tensor x = randn({batch, length, 4});
      return NamedTensors{{"x", x}, {"output", call(x)}};
    });
    recorded.metadata[file] = code;
  }
  export_function("draws", [](const Tensor& x) {
    const Tensor weights = x.flatten(0, 1);
    return cat(
        {bernoulli(weights).to(kInt64), empty_like(weights, kInt64).bernoulli_(0.25), multinomial(weights, 2),
         multinomial(weights, 1, /*replacement=*/true), multinomial(weights, 1, /*replacement=*/true)},
        1);
  });
  export_function("random", [](const Tensor& x) {
    return stack({randn_like(x) - randn(x.sizes()), rand_like(x), empty_like(x).uniform_(2, 8),
                  empty_like(x).normal_(3, 2), dropout(ones_like(x), 0.2)});
  });
}

}  // namespace
}  // namespace ramet::testing

int main(int argc, char** argv) {
  using namespace ramet;
  if (argc != 2) return 2;
  const NoGradGuard no_grad;
  manual_seed(1);
  std::string_view(argv[1]) == "ops" ? testing::export_op_table() : testing::export_modules();
  io::write_safetensors("cases.safetensors", testing::recorded.tensors, testing::recorded.metadata);
  return 0;
}
