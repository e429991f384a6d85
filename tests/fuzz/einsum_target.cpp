#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/einsum_equation.h>

#include "fuzz/targets.h"

namespace ramet::fuzz {
namespace {

std::vector<std::string> einsum_seeds() {
  return {"bij,bjk->bik", "...qd, ...Kd -> ...qK", "iji", "bi,oij,bj->bo", "j,,i...", "ab,ba->"};
}

/// Every dimension has size 2, and an ellipsis covers one.
void read_einsum(std::string_view bytes) {
  std::vector<Tensor> operands;
  for (const std::string& input : parse_einsum(bytes).inputs)
    operands.push_back(empty(Dims::filled(std::min(input.size(), Dims::kCapacity), 2), kMeta));
  const Tensor result = einsum(bytes, operands);
  RAMET_CHECK(result.sizes() == Dims::filled(result.dim(), 2), "the result has sizes {}", result.sizes());
}

}  // namespace

const Target kEinsum{"einsum", einsum_seeds, read_einsum};

}  // namespace ramet::fuzz
