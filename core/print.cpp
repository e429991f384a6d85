#include <ramet/core/check.h>
#include <ramet/core/ops.h>

#include <algorithm>
#include <cmath>
#include <ostream>

namespace ramet {
namespace {

constexpr int64_t kSummariseAbove = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 80;
constexpr std::string_view kOpening = "tensor(";

/// The elements as text, in one style and one width.
std::vector<std::string> format_elements(const Tensor& tensor) {
  std::vector<std::string> cells;
  if (tensor.is_floating_point()) {
    const std::vector<double> values = tensor.to_vector<double>();
    bool whole = true;
    double largest = 0;
    double smallest = std::numeric_limits<double>::infinity();
    for (const double value : values) {
      if (!std::isfinite(value) || value == 0) continue;
      whole = whole && value == std::floor(value);
      largest = std::max(largest, std::abs(value));
      smallest = std::min(smallest, std::abs(value));
    }
    const bool scientific = largest / smallest > 1000 || largest > 1e8 || smallest < 1e-4;
    const std::string_view style = scientific ? "{:.4e}" : (whole ? "{:.0f}." : "{:.4f}");
    for (const double value : values) {
      cells.push_back(std::isnan(value) ? "nan"
                                        : fmt::format(fmt::runtime(std::isinf(value) ? "{}" : style), value));
    }
  } else {
    for (const int64_t value : tensor.to_vector<int64_t>()) {
      cells.push_back(tensor.dtype() == kBool ? fmt::to_string(value != 0) : fmt::to_string(value));
    }
  }
  size_t width = 0;
  for (const std::string& cell : cells) width = std::max(width, cell.size());
  for (std::string& cell : cells) cell.insert(0, width - cell.size(), ' ');
  return cells;
}

/// Lays the elements out in nested brackets.
class Printer {
 public:
  explicit Printer(const Tensor& tensor) : sizes_(tensor.sizes()) {
    Tensor shown = tensor.detach();
    for (int64_t dim = 0; dim < tensor.dim() && tensor.numel() > kSummariseAbove; ++dim) {
      if (tensor.size(dim) <= 2 * kEdgeItems) continue;
      shown = cat({shown.slice(dim, 0, kEdgeItems), shown.slice(dim, -kEdgeItems)}, dim);
    }
    shown_sizes_ = shown.sizes();
    cells_ = format_elements(shown);
  }

  std::string print(size_t dim, size_t indent) {
    if (dim == sizes_.size()) return cells_[next_cell_++];
    const size_t inner_dims = sizes_.size() - dim - 1;
    const size_t room = kLineWidth - std::min(indent, kLineWidth);
    const size_t per_line = inner_dims > 0 ? 1 : std::max<size_t>(1, room / (cells_[0].size() + 2));
    const std::string line_break =
        fmt::format(",{:\n<{}}{:{}}", "", std::max<size_t>(inner_dims, 1), "", indent + 1);
    std::string text = "[";
    size_t items = 0;
    const auto append = [&](const std::string& item) {
      if (items > 0) text += items % per_line == 0 ? line_break : ", ";
      text += item;
      ++items;
    };
    for (int64_t i = 0; i < shown_sizes_[dim]; ++i) {
      if (i == kEdgeItems && shown_sizes_[dim] < sizes_[dim]) append("...");
      append(print(dim + 1, indent + 1));
    }
    return text + "]";
  }

 private:
  Dims sizes_;
  Dims shown_sizes_;
  std::vector<std::string> cells_;
  size_t next_cell_ = 0;
};

std::string format_contents(const Tensor& tensor, size_t indent) {
  if (tensor.is_meta()) return fmt::format("..., size={}", tensor.sizes());
  if (tensor.is_sparse()) {
    return fmt::format("indices={},\n{:{}}values={},\n{:{}}size={}, nnz={}, layout=sparse_coo",
                       format_contents(tensor.indices(), indent + 8), "", indent,
                       format_contents(tensor.values(), indent + 7), "", indent, tensor.sizes(),
                       tensor.nnz());
  }
  if (tensor.numel() == 0) return fmt::format("[], size={}", tensor.sizes());
  return Printer(tensor).print(0, indent);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << kOpening << "undefined)";
  out << kOpening << format_contents(tensor, kOpening.size());
  if (tensor.device() != Device(kCPU)) out << ", device=" << tensor.device();
  const DType dtype = tensor.dtype();
  if (dtype != kFloat32 && dtype != kInt64 && dtype != kBool) out << ", dtype=" << dtype;
  if (!tensor.is_leaf()) {
    out << ", grad_fn=" << tensor.grad_fn_name();
  } else if (tensor.requires_grad()) {
    out << ", requires_grad=true";
  }
  return out << ")";
}

}  // namespace ramet
