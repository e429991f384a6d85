#include <ramet/core/observer.h>

#include "support/assertions.h"

namespace ramet {
namespace {

/// Writes each call down as "name(inputs; attributes) -> outputs".
class Transcript final : public OpObserver {
 public:
  void after(const OpCall& call, std::span<const Tensor> outputs) override {
    std::string line = std::string(call.name).append("(");
    for (const Operand& input : call.inputs) {
      const Tensor* tensor = input.tensor();
      line += tensor == nullptr ? "number" : (tensor->defined() ? tensor->sizes().str() : "absent");
    }
    for (const OpAttribute& attribute : call.attributes) {
      if (const Dims* dims = std::get_if<Dims>(&attribute.value))
        line.append("; ").append(attribute.name).append(dims->str());
    }
    line += ") ";
    for (const Tensor& output : outputs) line += output.sizes().str();
    lines.push_back(line);
  }

  std::vector<std::string> lines;
};

TEST(Observer, SeesPublicOpsAndNotTheirParts) {
  const Tensor x = ones({2, 3, 9}).set_requires_grad();
  const Tensor weight = ones({4, 3, 2});
  Transcript transcript;
  {
    const OpObserverGuard guard(transcript);
    (var(conv1d(x, weight, {}, {.stride = 2}), 2) * 2).split(3, 1);
  }
  relu(x);
  EXPECT_EQ(transcript.lines,
            (std::vector<std::string>{
                "conv1d([2, 3, 9][4, 3, 2]absent; stride[2]; padding[0]; dilation[1]) [2, 4, 4]",
                "var([2, 4, 4]; dims[2]) [2, 4]", "mul([2, 4]number) [2, 4]", "split([2, 4]) [2, 3][2, 1]"}));
}

TEST(Observer, SurvivesAnOpThatFails) {
  const Tensor x = ones(2);
  Transcript transcript;
  const OpObserverGuard guard(transcript);
  EXPECT_ERROR(x.view(3), "view");
  x.add_(x);
  EXPECT_EQ(transcript.lines, std::vector<std::string>{"add_([2][2]) [2]"});
}

}  // namespace
}  // namespace ramet
