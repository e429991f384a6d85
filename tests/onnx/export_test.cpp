// What the export refuses. ONNX Runtime judges what it writes, in tests/python/test_onnx*.py.

#include <ramet/nn/nn.h>
#include <ramet/onnx/export.h>

#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet {
namespace {

using Names = std::vector<std::string>;

struct Net final : nn::Cloneable<Net> {
  nn::Child<nn::Linear> mix{4, 4};
  nn::Buffer calls{zeros({})};
  Tensor table;

  void fields(nn::Visitor& v) override {
    v("mix", mix);
    v("calls", calls);
    v("table", table);
  }
};

class OnnxExport : public ::testing::Test {
 protected:
  /// Exports `function` of what `mix` gives for [batch, time, 4].
  OnnxSummary write(const std::function<Tensor(Net&, const Tensor&)>& function,
                    const OnnxOptions& options = {}) {
    return export_onnx(
        net, [&](Net& copy, const std::vector<Tensor>& x) { return function(copy, copy.mix(x[0])); },
        {{"x", empty({1, 6, 4}), {{0, "batch"}, {1, "time"}}}}, folder / "net.onnx", options);
  }

  Net net;
  testing::TempFolder folder;
};

#define FORWARD(...) []([[maybe_unused]] Net& self, const Tensor& x) -> Tensor { __VA_ARGS__; }

TEST_F(OnnxExport, NamesTheSizesOfItsPorts) {
  const OnnxSummary summary = write(FORWARD(return x.transpose(0, 1).slice(0, 1)));
  EXPECT_EQ(summary.inputs, Names{"x: float32 [batch, time, 4]"});
  EXPECT_EQ(summary.outputs, Names{"output: float32 [output_dim0, batch, 4]"});
  EXPECT_EQ(folder.names(), Names{"net.onnx"});
}

TEST_F(OnnxExport, TakesAForwardThatKeepsATableForLaterCalls) {
  const OnnxSummary summary =
      write(FORWARD(if (!self.table.defined()) self.table = arange(4); return x + self.table));
  EXPECT_EQ(summary.outputs, Names{"output: float32 [batch, time, 4]"});
}

TEST_F(OnnxExport, LeavesTheModuleAsItIs) {
  nn::BatchNorm norm(4);
  norm.to(kFloat64);
  EXPECT_EQ(export_onnx(norm, {"x", empty({3, 4}, kFloat64)}, folder / "norm.onnx").outputs,
            Names{"output: float32 [batch, 4]"});
  EXPECT_TRUE(norm.is_training());
  EXPECT_EQ(norm.weight.dtype(), kFloat64);
  EXPECT_EQ(norm.num_batches_tracked.item<int>(), 0);
}

TEST_F(OnnxExport, NamesAnOpWithoutAMappingAndKeepsTheOldFile) {
  const std::filesystem::path file = folder.write("net.onnx", "old");
  EXPECT_INPUT_ERROR(write(FORWARD(return x.index_select(1, randperm(x.size(1))))), "Net", "randperm",
                     "after mix.weight", "no mapping");
  EXPECT_EQ(std::filesystem::file_size(file), 3U);
  EXPECT_EQ(folder.names(), Names{"net.onnx"});
}

TEST_F(OnnxExport, RefusesOtherOpsAtOtherSizes) {
  EXPECT_ERROR(write(FORWARD(return x.size(1) > 500 ? relu(x) : tanh(x))), "time = 1024",
               "relu runs in place of tanh");
  EXPECT_ERROR(write(FORWARD(return stack(x.unbind(1)))), "one graph cannot serve", "split");
}

TEST_F(OnnxExport, FollowsTheGeneralPathAtSizeOne) {
  EXPECT_EQ(write(FORWARD(return x.squeeze(0))).outputs, Names{"output: float32 [batch, time, 4]"});
}

TEST_F(OnnxExport, RefusesNumbersWithoutAFormula) {
  EXPECT_ERROR(write(FORWARD(return x * std::min<int64_t>(x.size(1), 100))), "mul", "no formula");
  EXPECT_ERROR(write(FORWARD(return x * (x.size(1) > 100 ? 2 : 3))), "mul", "no formula");
  EXPECT_ERROR(write(FORWARD(return avg_pool1d(x.transpose(1, 2), x.size(1)))), "avg_pool1d",
               "kernel_size varies");
  EXPECT_ERROR(write(FORWARD(return x + tensor({x.size(1)}, x.options()))), "on the host");
}

TEST_F(OnnxExport, RefusesADimensionThatTheForwardFixes) {
  EXPECT_ERROR(write(FORWARD(return x.reshape({x.size(0), 24}))), "\"time\" cannot be dynamic", "reshape");
}

TEST_F(OnnxExport, RefusesWhatATraceCannotFollow) {
  EXPECT_ERROR(write(FORWARD(return x * x.sum().item<float>())), "trace on meta", "no values");
  EXPECT_ERROR(write(FORWARD(return x * *x.data_ptr<float>())), "data_ptr");
  EXPECT_ERROR(write(FORWARD(self.calls.unsqueeze(0).add_(1); return x)), "changes calls");
  EXPECT_ERROR(write(FORWARD(self.calls.add_(1); return x)), "changes calls");
  const Tensor stranger = ones(4, kMeta);
  EXPECT_ERROR(write([&](Net&, const Tensor& x) { return x + stranger; }), "add reads", "neither");
}

TEST_F(OnnxExport, ChecksItsArguments) {
  const nn::Linear layer(4, 2);
  const std::filesystem::path file = folder / "layer.onnx";
  const OnnxInput input{"x", empty({3, 4})};
  EXPECT_ERROR(export_onnx(layer, {"x", Tensor()}, file), "undefined");
  EXPECT_ERROR(export_onnx(layer, {"x", input.example, {{2, "n"}}}, file), "no dimension 2");
  EXPECT_ERROR(export_onnx(layer, {"x", input.example, {{0, "n"}, {1, "n"}}}, file), "two sizes, 3 and 4");
  EXPECT_ERROR(export_onnx(layer, {"x", empty({3, 5})}, file), "batch = 3", "4");
  EXPECT_ERROR(export_onnx(layer, input, file, {.output_names = {"x"}}), "name of its own");
  EXPECT_ERROR(export_onnx(layer, input, file, {.output_names = Names{"a", "b"}}), "2 output names");
  EXPECT_ERROR(export_onnx(layer, input, file, {.weight_dtype = kInt32}), "weight_dtype");
  EXPECT_ERROR(export_onnx(*layer.clone(kMeta), input, file), "weight is on meta");
  layer.weight.detach().fill_(1e6);
  EXPECT_ERROR(export_onnx(layer, input, file, {.weight_dtype = kFloat16}), "weight",
               "too large for float16");
  EXPECT_EQ(folder.names(), Names());
}

}  // namespace
}  // namespace ramet
