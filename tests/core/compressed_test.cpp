// Compressed matrices in products and in copies, against float64 on their widened values.
// tests/python/test_frozen_dtype.py decodes the bytes on its own.

#include <ramet/core/compressed.h>
#include <ramet/core/guards.h>
#include <ramet/core/memory.h>
#include <ramet/core/ops/adapted_head.h>
#include <ramet/core/ops/feed_forward.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/random.h>

#include "support/assertions.h"

namespace ramet {
namespace {

constexpr Compression kFormats[] = {Compression::BFloat16, Compression::Int8, Compression::Int4};

Tensor exact_values(const Tensor& x) { return x.detach().to(kCPU, kFloat64); }

/// By the formula for one value, which no product on the CPU uses.
Tensor value_by_value(const Tensor& compressed) {
  const CompressedMatrix& matrix = *compressed_matrix(compressed);
  if (!kernels::has_blocks(matrix.format)) return exact_values(matrix.blocks);
  const Tensor blocks = matrix.blocks.cpu();
  Tensor values = empty(compressed.sizes(), {kFloat64, kCPU});
  for (int64_t i = 0; i < values.numel(); ++i) {
    const int64_t column = i % matrix.columns;
    const uint8_t* block = blocks.data_ptr<uint8_t>() + i / matrix.columns * blocks.size(1) +
                           column / kernels::kBlockValues * kernels::block_bytes(matrix.format);
    values.data_ptr<double>()[i] = kernels::block_value(matrix.format, block, column % kernels::kBlockValues);
  }
  return values;
}

/// The same function of the compressed weight and of `plain`, with the gradient of its input.
template <class Function>
void expect_alike(const Function& function, const Tensor& input, const Tensor& weight, const Tensor& plain,
                  double tolerance) {
  const Tensor x = input.detach().set_requires_grad();
  const Tensor reference = exact_values(input).set_requires_grad();
  const Tensor y = function(x, weight);
  const Tensor expected = function(reference, plain);
  const Tensor grad = randn(y.sizes()).to(kBFloat16);
  y.backward(grad.to(y.dtype()));
  expected.backward(exact_values(grad));
  EXPECT_CLOSE(y, expected, tolerance);
  EXPECT_CLOSE(x.grad(), reference.grad(), tolerance);
}

TEST(Compressed, ProductsMatchFloat64AcrossTheBordersOfBlocks) {
  manual_seed(0);
  for (const Dims& sizes : {Dims{1, 1, 1}, Dims{1, 1061, 7}, Dims{1, 70, 45}, Dims{2, 32, 33},
                            Dims{13, 535, 19}, Dims{7, 47, 531}, Dims{50, 272, 80}}) {
    for (const Compression format : kFormats) {
      const Tensor weight = compress(randn({sizes[2], sizes[1]}) / 32, format);
      const Tensor bias = randn({sizes[2]}).to(kBFloat16).to(kFloat32);
      const auto layer = [&](const Tensor& x, const Tensor& matrix) {
        return linear(x, matrix, bias.to(x.device(), x.dtype()));
      };
      for (const bool narrow : {false, true}) {
        SCOPED_TRACE(sizes.str() + std::string(compression_name(format)) + (narrow ? " in bf16" : ""));
        const AutocastGuard autocast(narrow);
        const Tensor x = randn({sizes[0], sizes[1]}).to(kBFloat16).to(kFloat32);
        const Tensor plain = value_by_value(weight);
        expect_alike(layer, x, weight, narrow ? exact_values(plain.to(kBFloat16)) : plain,
                     narrow ? 5e-3 : 1e-5);
      }
    }
  }
}

TEST(Compressed, FusedOpsTakeItWithAndWithoutAnUpdate) {
  manual_seed(1);
  const Tensor targets = randint(0, 37, {9});
  const Tensor left = randn({37, 3}) / 4;
  const Tensor right = randn({3, 37}) / 4;
  for (const Compression format : kFormats) {
    const Tensor base = compress(randn({37, 37}) / 8, format);
    for (const bool updated : {false, true}) {
      SCOPED_TRACE(std::string(compression_name(format)) + (updated ? " updated" : ""));
      const Tensor weight = updated ? with_update(base, {left, right}) : base;
      const Tensor plain = value_by_value(base) + matmul(exact_values(left), exact_values(right)) * updated;
      const auto check = [&](const auto& function) {
        expect_alike(function, randn({9, 37}), weight, plain, 2e-5);
      };
      check([](const Tensor& x, const Tensor& w) {
        return feed_forward(x, {{w, {}, Activation::Gelu}, {w.t()}});
      });
      check([](const Tensor& x, const Tensor& w) {
        return feed_forward(x[0], {{w, {}, Activation::Gelu}, {w}});
      });
      check([&](const Tensor& x, const Tensor& w) {
        return linear_class_scores(x, w, {}, targets.to(x.device()), {}, 4).loss_sum;
      });
      // Both factors of the adapter's term come from the input, so its gradient checks theirs.
      check([&](const Tensor& x, const Tensor& w) {
        const LowRank term{x.narrow(1, 0, 2), x.narrow(0, 3, 2)};
        const Tensor labels = targets.to(x.device());
        return is_compressed(w) ? adapted_class_scores(x, w, {}, term, labels, {}, 4).loss_sum
                                : class_scores(linear(x, w) + matmul(term.left, term.right), labels).loss_sum;
      });
      check([](const Tensor& x, const Tensor& w) { return linear(x, w.narrow(0, 5, 20)); });
      check([](const Tensor& x, const Tensor& w) { return matmul(x, w) * w.narrow(0, 2, 9); });
      check([&](const Tensor& x, const Tensor& w) { return x * embedding(targets.to(x.device()), w); });
      EXPECT_CLOSE(weight.t().slice(0, 3, 30, 2).slice(1, 4).contiguous(),
                   plain.t().slice(0, 3, 30, 2).slice(1, 4));
    }
  }
}

TEST(Compressed, PanelsAreItsStoredRows) {
  for (const Compression format : kFormats) {
    const Tensor weight = compress(randn({150, 141}), format);
    EXPECT_CLOSE(widen_panel(weight, 128, kFloat32), value_by_value(weight).slice(0, 128), 0);
    EXPECT_CLOSE(widen_panel(weight.t(), 128, kFloat32), value_by_value(weight).t().slice(1, 128), 0);
  }
}

TEST(Compressed, TheErrorIsSmallAtAnyScale) {
  manual_seed(2);
  const Tensor normal = randn({64, 256}, kCPU);
  for (const auto& [format, share] :
       {std::pair(Compression::Int8, 4e-5), std::pair(Compression::Int4, 0.005)}) {
    for (const double scale : {1e-30, 0.02, 1e30}) {
      const Tensor error = exact_values(compress(normal * scale, format)) / scale - normal;
      EXPECT_LT(error.square().mean().item<double>(), share) << scale;
    }
    const Tensor odd = zeros({3, 40}, kCPU);
    odd[1][3].fill_(INFINITY);
    odd[2][35].fill_(-5);
    const Tensor widened = compress(odd, format).clone();
    EXPECT_CLOSE(widened[0], odd[0], 0);
    EXPECT_TRUE(isnan(widened[1][3]).item<bool>());
    EXPECT_CLOSE(widened[2], odd[2], 5e-3);
  }
}

TEST(Compressed, ACopySharesItsBlocksUntilOneIsWritten) {
  const Tensor weight = compress(randn({64, 64}), Compression::Int4);
  EXPECT_EQ(held_bytes(weight), 64 * 64 * 5 / 8);
  const Tensor before = weight.clone();
  const int64_t allocated = memory_stats(weight.device()).allocated_bytes;
  const Tensor copy = copy_as_held(weight, weight.device());
  EXPECT_EQ(memory_stats(weight.device()).allocated_bytes, allocated);
  copy.copy_(zeros({}));
  EXPECT_CLOSE(copy, zeros({64, 64}), 0);
  EXPECT_CLOSE(weight, before, 0);

  EXPECT_ERROR(weight[0].copy_(before[0]), "int4", "only as a whole");
  EXPECT_ERROR(weight.mul_(2), "held as int4", "clone()");
  EXPECT_ERROR(make_compressed({Compression::Int8, 2, 2}, false, weight.options()).clone(), "not been given");
}

}  // namespace
}  // namespace ramet
