// The same program with and without a tape. The separate ops are the reference, and the op table judges
// those.

#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/autograd/grad.h>
#include <ramet/core/fusion/scope.h>
#include <ramet/core/memory.h>
#include <ramet/core/profile/recorder.h>
#include <ramet/core/random.h>

#include <future>

#include "support/assertions.h"

namespace ramet {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

using Names = std::vector<std::string>;

/// Makes a program's weights and buffers, so that they can be compared afterwards.
class ProgramState {
 public:
  explicit ProgramState(DType dtype) : dtype_(dtype) {}

  Tensor weight(const Dims& sizes) { return kept_.emplace_back(randn(sizes, dtype_).set_requires_grad()); }
  Tensor buffer(const Dims& sizes) { return kept_.emplace_back(rand(sizes, dtype_) + 0.5); }

  Tensor layer(const Tensor& x, int64_t outputs) {
    return linear(x, weight({outputs, x.size(-1)}) * 0.3, weight(outputs));
  }
  Tensor norm(const Tensor& x) {
    const int64_t channels = x.size(1);
    const std::array tensors = {buffer(channels), buffer(channels), weight(channels), weight(channels)};
    return batch_norm(x, tensors[0], tensors[1], tensors[2], tensors[3], {.training = true});
  }

  const std::vector<Tensor>& tensors() const { return kept_; }

 private:
  DType dtype_;
  std::vector<Tensor> kept_;
};

using Program = std::function<Tensor(ProgramState&)>;

struct ProgramOutcome {
  /// The output, each buffer, each gradient and the next random number.
  std::vector<Tensor> tensors;
  Names fused;
};

ProgramOutcome outcome_of(const Program& program, bool fuses, DType dtype = kFloat64, bool autocast = false) {
  manual_seed(5);
  ProgramState state(dtype);
  const profile::Recorder recorder(kCPU);
  const Tensor out = [&] {
    const AutocastGuard precision(autocast);
    return fusion::fused_if(fuses, [&] { return program(state); });
  }();
  ProgramOutcome outcome{{out.detach(), rand({1})}, {}};
  for (const profile::Event& event : recorder.events()) {
    if (event.kind == profile::Kind::Deferred && !event.name.empty()) outcome.fused.push_back(event.name);
  }
  (out * randn(out.sizes(), out.dtype())).sum().backward();
  for (const Tensor& tensor : state.tensors())
    outcome.tensors.push_back(tensor.grad().defined() ? tensor.grad() : tensor.detach());
  return outcome;
}

/// Checks that a tape changes no result, and returns what it has fused.
Names fused_in(const Program& program) {
  const ProgramOutcome plain = outcome_of(program, false);
  const ProgramOutcome fused = outcome_of(program, true);
  EXPECT_EQ(fused.tensors[0].strides(), plain.tensors[0].strides());
  for (size_t i = 0; i < plain.tensors.size(); ++i)
    EXPECT_CLOSE(fused.tensors[i], plain.tensors[i], 1e-9) << i;
  return fused.fused;
}

Tensor split_into_heads(const Tensor& x) { return x.view({2, 5, 3, 4}).transpose(1, 2); }

/// `weigh` turns the scores into the weights.
Program attention_with(const std::function<Tensor(const Tensor&)>& weigh) {
  return [weigh](ProgramState& s) {
    const std::vector<Tensor> thirds = s.layer(s.weight({2, 5, 6}), 36).chunk(3, -1);
    const Tensor scores = matmul(split_into_heads(thirds[0]), split_into_heads(thirds[1]).transpose(-2, -1));
    return s.layer(matmul(weigh(scores), split_into_heads(thirds[2])).transpose(1, 2).reshape({2, 5, 12}), 3);
  };
}

Tensor later_positions() { return ones({5, 5}, kBool).triu(1); }

TEST(Fusion, JoinsBatchNormWithWhatFollows) {
  EXPECT_EQ(fused_in([](ProgramState& s) { return max_pool2d(relu(s.norm(s.weight({4, 3, 6, 6}))), 2); }),
            Names{"batch_norm + relu + max_pool2d"});
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const Tensor x = s.weight({4, 3, 6, 6});
              Tensor out = s.norm(conv2d(relu(s.norm(x)), s.weight({3, 3, 1, 1})));
              out += s.norm(x);
              return out.relu_();
            }),
            (Names{"batch_norm + relu", "batch_norm + add + relu"}));
}

TEST(Fusion, JoinsLinearLayersGatesAndNorms) {
  EXPECT_EQ(fused_in([](ProgramState& s) {
              return s.layer(relu(s.layer(gelu(s.layer(s.weight({5, 4}), 6)), 7)), 3);
            }),
            Names{"linear + gelu + linear + relu + linear"});
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const Tensor x = s.weight({5, 4});
              const Tensor gate = silu(s.layer(x, 6));
              return s.layer(x, 6) * gate;
            }),
            Names{"silu + mul"});
  EXPECT_EQ(fused_in([](ProgramState& s) {
              Tensor x = s.weight({2, 5, 4});
              x = x + s.layer(x, 4);
              x = x + s.layer(layer_norm(x, 4, s.weight(4)), 4);
              return rms_norm(x, 4, s.weight(4));
            }),
            (Names{"add + layer_norm", "add + rms_norm"}));
}

TEST(Fusion, JoinsAttentionWithItsMasksAndItsDropout) {
  EXPECT_EQ(fused_in(attention_with([](const Tensor& scores) {
              return dropout((scores / 2).masked_fill(later_positions(), kMinusInfinity).softmax(-1), 0.3);
            })),
            Names{"split + matmul + div + masked_fill + softmax + dropout + matmul + transpose + reshape"});
  EXPECT_EQ(fused_in(attention_with([](const Tensor& scores) {
              Tensor biased = 0.5 * scores + randn({3, 1, 5}, kFloat64);
              return biased.masked_fill_(later_positions(), kMinusInfinity).softmax(3);
            })),
            Names{"split + matmul + mul + add + masked_fill + softmax + matmul + transpose + reshape"});
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const std::vector<Tensor> parts =
                  s.layer(s.weight({2, 5, 6}), 36).view({2, 5, 3, 3, 4}).permute({2, 0, 3, 1, 4}).unbind();
              return scaled_dot_product_attention(parts[0], parts[1], parts[2],
                                                  {.dropout_p = 0.2, .is_causal = true});
            }),
            Names{"split + scaled_dot_product_attention"});
}

TEST(Fusion, LeavesAloneWhatOnlyLooksLikeAttention) {
  const std::vector<std::function<Tensor(const Tensor&)>> others = {
      [](const Tensor& x) { return x.softmax(-2); },
      [](const Tensor& x) { return x.masked_fill(~later_positions(), -1e9).softmax(-1); },
      [](const Tensor& x) { return ((x + randn({5, 5}, kFloat64)) * 0.5).softmax(-1); },
      [](const Tensor& x) { return (1 / x).softmax(-1); },
      [](const Tensor& x) { return (x + randn({5, 5}, kFloat64).set_requires_grad()).softmax(-1); }};
  for (const auto& weigh : others) EXPECT_EQ(fused_in(attention_with(weigh)), Names{});
}

TEST(Fusion, AQueryThatSeesNoKeyGivesWhatASoftmaxGives) {
  const Program unseeing = attention_with(
      [](const Tensor& x) { return x.masked_fill(~later_positions(), kMinusInfinity).softmax(-1); });
  EXPECT_EQ(fused_in(unseeing).size(), 1);
}

TEST(Fusion, AFiniteMaskIsFusedUnlessItCoversAWholeRow) {
  for (const double lowest : {-1e9, double{std::numeric_limits<float>::lowest()}}) {
    for (const bool covers_a_row : {false, true}) {
      const auto hidden = [&] { return covers_a_row ? ~later_positions() : later_positions(); };
      const auto added = [&](const Tensor& x) {
        return (x + where(hidden(), lowest, 0.0).to(x.dtype())).softmax(-1);
      };
      const auto filled = [&](const Tensor& x) { return x.masked_fill(hidden(), lowest).softmax(-1); };
      EXPECT_EQ(fused_in(attention_with(added)).size(), covers_a_row ? 0 : 1);
      EXPECT_EQ(fused_in(attention_with(filled)).size(), covers_a_row ? 0 : 1);
    }
  }
}

TEST(Fusion, JoinsAttentionWhoseSoftmaxIsInFloat32) {
  const Program program =
      attention_with([](const Tensor& x) { return x.to(kFloat32).softmax(-1).to(x.dtype()); });
  const ProgramOutcome plain = outcome_of(program, false, kFloat32, /*autocast=*/true);
  const ProgramOutcome fused = outcome_of(program, true, kFloat32, /*autocast=*/true);
  EXPECT_EQ(fused.fused, Names{"split + matmul + to + softmax + to + matmul + transpose + reshape"});
  EXPECT_CLOSE(fused.tensors[0], plain.tensors[0], 0.05);
  EXPECT_EQ(fused_in(program), Names{});  // In float64, that conversion loses digits.
}

TEST(Fusion, TheUsualLastOpsOfAnExpressionCutNoChain) {
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const Tensor x = s.weight({5, 4});
              return log_softmax(cat({relu(s.layer(x, 6)), x}, 1), -1).mean(0).sum();
            }),
            Names{"linear + relu"});
}

TEST(Fusion, AWriteToWhatBackwardNeedsStaysAnError) {
  const Program program = [](ProgramState& s) { return relu(s.layer(s.weight({5, 4}), 4)).add_(1); };
  EXPECT_ERROR(outcome_of(program, true), "changed in place after forward");
}

TEST(Fusion, UnderAutocastANormRoundsOnlyForProducts) {
  const auto block = [](bool returns_norm) -> Program {
    return [returns_norm](ProgramState& s) {
      const Tensor x = s.weight({6, 8});
      const Tensor rows = layer_norm(x + s.layer(x, 8), 8);
      return returns_norm ? rows + s.layer(rows, 8) : s.layer(rows, 8);
    };
  };
  for (const bool returns_norm : {false, true}) {
    const ProgramOutcome plain = outcome_of(block(returns_norm), false, kFloat32, /*autocast=*/true);
    const ProgramOutcome fused = outcome_of(block(returns_norm), true, kFloat32, /*autocast=*/true);
    EXPECT_EQ(fused.fused, returns_norm ? Names{} : Names{"add + layer_norm"});
    EXPECT_EQ(fused.tensors[0].dtype(), plain.tensors[0].dtype());
    for (size_t i = 0; i < plain.tensors.size(); ++i) EXPECT_CLOSE(fused.tensors[i], plain.tensors[i], 0.05);
  }
}

TEST(Fusion, ATensorThatTheProgramHoldsIsComputedAndGetsItsGradient) {
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const Tensor inner = s.layer(s.weight({5, 4}), 6);
              const Tensor out = s.layer(gelu(inner), 6);
              return out + autograd::grad({out.sum()}, {inner}, {.create_graph = true})[0];
            }),
            Names{});
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const Tensor x = s.weight({5, 4});
              const Tensor sum = x + s.layer(x, 4);
              const Tensor out = layer_norm(sum, 4) + sum;
              sum.register_hook([](const Tensor& grad) { return grad * 3; });
              return out;
            }),
            Names{});
}

TEST(Fusion, AFusedChainHasASecondDerivative) {
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const Tensor x = s.weight({5, 4});
              const Tensor out = s.layer(gelu(s.layer(relu(s.norm(x)), 6)), 1);
              return autograd::grad({out.square().sum()}, {x}, {.create_graph = true})[0];
            }),
            (Names{"batch_norm + relu", "linear + gelu + linear"}));
}

TEST(Fusion, ACallReadsItsInputsAsTheyWereWhenItWasMade) {
  const std::vector<std::function<void(const Tensor&)>> writes = {
      [](const Tensor& x) { x.mul_(2); }, [](const Tensor& x) { x[1].zero_(); },
      [](const Tensor& x) { x.set_data(x * 2); }, [](const Tensor& x) { *x.data_ptr<double>() = 7; }};
  for (const auto& write : writes) {
    fused_in([&](ProgramState& s) {
      const Tensor offset = s.buffer({5, 4});
      const Tensor first = s.weight({5, 4}) + offset;
      write(offset);
      return first + offset;
    });
  }
  fused_in([](ProgramState& s) {
    const Tensor offset = s.buffer({5, 4});
    auto* values = offset.data_ptr<double>();
    const Tensor first = s.weight({5, 4}) + offset;
    *values = 7;
    std::vector<double> own(20, 1);
    Tensor second = first + from_blob(own.data(), {5, 4}, kFloat64);
    own[0] = 9;
    return second;
  });
}

TEST(Fusion, AWriteToAnotherTensorCutsNoChain) {
  EXPECT_EQ(fused_in([](ProgramState& s) {
              Tensor x = s.layer(s.weight({5, 4}), 6);
              const Tensor count = s.buffer(1).add_(1);
              x = relu(x);
              return x * count.item<double>();
            }),
            Names{"linear + relu"});
}

TEST(Fusion, RunningStatisticsChangeInTheProgramsOrder) {
  fused_in([](ProgramState& s) {
    const Tensor mean = s.buffer(3);
    const Tensor variance = s.buffer(3);
    const auto norm = [&](bool training) {
      return batch_norm(s.weight({4, 3}), mean, variance, {}, {}, {.training = training});
    };
    const Tensor before = norm(false);
    const Tensor first = norm(true);
    const Tensor between = mean * 1;
    const Tensor second = norm(true);
    const Tensor later = relu(second) + mean;
    return later + relu(first) + relu(before) + between;
  });
}

TEST(Fusion, AProgramMayWriteToWhatAttentionHasReadOrMade) {
  EXPECT_EQ(fused_in([](ProgramState& s) {
              const Tensor memory = s.weight({2, 7, 3, 4}) * 1;
              const Tensor heads = memory.slice(1, 0, 5).transpose(1, 2);
              const Tensor mask = s.buffer({5, 5});
              const Tensor out = matmul((matmul(heads, heads.transpose(2, 3)) + mask).softmax(-1), heads)
                                     .transpose(1, 2)
                                     .contiguous();
              out[0].mul_(2);
              mask.zero_();
              memory.mul_(3);
              return out + memory.slice(1, 2);
            }).size(),
            1);
}

TEST(Fusion, ACheckpointMayReadATensorInOnlyOneOfItsCalls) {
  fused_in([](ProgramState& s) {
    const auto inner = [weight = s.weight({4, 4}), seen = s.buffer({5, 4})](const Tensor& x) {
      const Tensor hidden = linear(x, weight);
      Tensor out = dropout(gelu(hidden), 0.5);
      if (!is_recomputing()) seen.copy_(hidden.detach());
      return out;
    };
    return relu(checkpoint(inner, s.layer(s.weight({5, 4}), 4)));
  });
}

TEST(Fusion, AnotherThreadMayReadAResult) {
  fused_in([](ProgramState& s) {
    const Tensor x = relu(s.layer(s.weight({5, 4}), 6));
    return std::async(std::launch::async, [&] { return x.exp(); }).get();
  });
}

TEST(Fusion, AnErrorComesAtItsCallAndLeavesNoValueBehind) {
  Tensor kept;
  const Tensor x = randn({5, 4});
  const auto forward = [&] {
    kept = linear(x, randn({6, 4}));
    linear(kept, randn({3, 7}));
  };
  EXPECT_ERROR(fusion::run_fused(forward), "linear: the input has sizes [5, 6]");
  EXPECT_EQ(kept.to_vector<float>().size(), 30);

  const auto interrupted = [&] {
    kept = linear(x, randn({6, 4}));
    throw Error("stop");
  };
  EXPECT_ERROR(fusion::run_fused(interrupted), "stop");
  EXPECT_ERROR(kept.sum(), "never computed");
}

TEST(Fusion, ALongSumDoesNotHoldAllOfItsTerms) {
  constexpr int64_t kTermBytes = int64_t{64} << 20;
  const DeviceGuard placement(kMeta);
  reset_peak_memory_stats(kMeta);
  const int64_t before = memory_stats(kMeta).allocated_bytes;
  fusion::run_fused([] {
    Tensor total = zeros({kTermBytes / 16, 4}).set_requires_grad();
    for (int i = 0; i < 100; ++i) total = total + ones({kTermBytes / 16, 4});
  });
  EXPECT_LT(memory_stats(kMeta).peak_allocated_bytes - before, 12 * kTermBytes);
}

/// A program of random steps on a few tensors [2, 4, 4], some of which it lets go and some it writes to.
Tensor random_program(ProgramState& s, uint64_t seed) {
  Generator choose(seed);
  std::vector<Tensor> slots = {s.weight({2, 4, 4}) * 1, s.weight({2, 4, 4}) * 1, s.weight({2, 4, 4}) * 1};
  for (int step = 0; step < 24; ++step) {
    Tensor& x = slots[choose.below(4) % 3];
    const Tensor& y = slots[choose.below(3)];
    switch (choose.below(20)) {
      case 0:
      case 1: x = s.layer(x, 4); break;
      case 2: x = s.norm(x); break;
      case 3:
      case 4: x = relu(x); break;
      case 5: x = gelu(x); break;
      case 6: x = silu(x) * y; break;
      case 7: x = x + y; break;
      case 8: x = layer_norm(x, 4, s.weight(4)); break;
      case 9: x = matmul(matmul(x, y).softmax(-1), y); break;
      case 10: x = x.transpose(1, 2); break;
      case 11: x = x.contiguous(); break;
      case 12: x = dropout(x, 0.2); break;
      case 13: x = s.norm(x).add_(y).relu_(); break;
      case 14:
        x = s.layer(y, 4);
        x.transpose(0, 1)[1].mul_(0.5);
        break;
      case 15: x = sin(x); break;
      case 16: x = y; break;
      case 17: x = x - x.mean(-1, /*keepdim=*/true); break;
      case 18: x = cat({x, y}, 1).slice(1, 2, 6); break;
      default: x.register_hook([](const Tensor& grad) { return grad * 0.5; });
    }
  }
  return stack(slots);
}

TEST(Fusion, ChangesNoResultOfARandomProgram) {
  size_t fusions = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    fusions += fused_in([seed](ProgramState& s) { return random_program(s, seed); }).size();
  }
  EXPECT_GT(fusions, 250);
}

}  // namespace
}  // namespace ramet
