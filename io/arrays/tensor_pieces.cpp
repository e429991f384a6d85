#include <ramet/core/compressed.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/io/files/mapped_file.h>

namespace ramet::io {
namespace {

constexpr int64_t kPieceElements = int64_t{1} << 20;

void add_pieces(const Tensor& tensor, std::vector<Tensor>& pieces) {
  if (tensor.numel() <= kPieceElements) return pieces.push_back(tensor);
  const int64_t rows = tensor.size(0);
  const int64_t rows_in_piece = kPieceElements / (tensor.numel() / rows);
  if (rows_in_piece == 0) {
    for (int64_t row = 0; row < rows; ++row) add_pieces(tensor[row], pieces);
    return;
  }
  for (int64_t row = 0; row < rows; row += rows_in_piece)
    pieces.push_back(tensor.narrow(0, row, std::min(rows_in_piece, rows - row)));
}

}  // namespace

std::vector<Tensor> pieces_of(const Tensor& tensor) {
  std::vector<Tensor> pieces;
  add_pieces(tensor.detach(), pieces);
  return pieces;
}

void release_pages(const Tensor& tensor) {
  if (!tensor.is_cpu() || tensor.numel() == 0) return;
  if (is_compressed(tensor)) return release_pages(compressed_matrix(tensor)->blocks);
  int64_t span = 1;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) span += (tensor.size(dim) - 1) * tensor.strides()[dim];
  release_pages({static_cast<const char*>(tensor.data_ptr()),
                 static_cast<size_t>(span * element_size(tensor.dtype()))});
}

void copy_in_pieces(const Tensor& target, const Tensor& source) {
  if (is_compressed(target))
    return write_compressed(target, source, [](const Tensor& piece) { release_pages(piece); });
  const std::vector<Tensor> targets = pieces_of(target);
  const std::vector<Tensor> sources = pieces_of(source);
  for (size_t i = 0; i < targets.size(); ++i) {
    targets[i].copy_(sources[i]);
    release_pages(sources[i]);
  }
}

}  // namespace ramet::io
