#include <ramet/core/compressed.h>
#include <ramet/core/cpu/quantize.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/strides.h>

#include <algorithm>

namespace ramet {
namespace {

using kernels::has_blocks;

constexpr std::pair<Compression, std::string_view> kCompressionNames[] = {
    {Compression::BFloat16, "bfloat16"}, {Compression::Int8, "int8"}, {Compression::Int4, "int4"}};

constexpr int64_t kPieceElements = int64_t{1} << 20;
/// Enough for any layer of an 8B model but its head.
constexpr int64_t kPanelElements = int64_t{64} << 20;

bool shows(const Tensor& tensor, const Dims& sizes, const Dims& strides) {
  return tensor.sizes() == sizes && tensor.storage_offset() == 0 &&
         same_strides(sizes, tensor.strides(), strides);
}

bool shows_rows(const Tensor& tensor) {
  const CompressedMatrix& matrix = *compressed_matrix(tensor);
  return shows(tensor, {matrix.rows, matrix.columns}, {matrix.columns, 1});
}

const CompressedMatrix& filled_matrix(const Tensor& tensor) {
  const CompressedMatrix& matrix = *compressed_matrix(tensor);
  RAMET_CHECK(matrix.blocks.defined(), "the compressed matrix {} has not been given its values yet",
              tensor.sizes());
  return matrix;
}

/// `out` is contiguous, and float32 or bfloat16 where the format has blocks.
void widen_into(const Tensor& out, const Tensor& blocks, Compression format) {
  has_blocks(format) ? kernels::widen_blocks(out, blocks, format) : kernels::copy(out.device(), out, blocks);
}

/// Some rows with their update. They are rounded to `wanted` only if that costs no second rounding.
Tensor widened_rows(const CompressedMatrix& matrix, int64_t first, int64_t count, DType wanted) {
  const bool is_updated = matrix.left.defined();
  DType dtype = is_updated ? matrix.left.dtype() : matrix.blocks.dtype();
  if (has_blocks(matrix.format)) dtype = wanted == kBFloat16 && !is_updated ? kBFloat16 : kFloat32;
  Tensor rows = empty({count, matrix.columns}, {dtype, matrix.blocks.device()});
  widen_into(rows, matrix.blocks.narrow(0, first, count), matrix.format);
  if (!is_updated) return rows;
  const AutocastGuard full_precision(false);
  return rows.to(matrix.left.dtype()).add_(matmul(matrix.left.narrow(0, first, count), matrix.right));
}

/// A file that is mapped may change or go, so its bytes are never shared.
bool can_share(const Tensor& part, Device device) {
  return part.device() == device && !part.impl().storage->is_borrowed();
}

void copy_rows(const Tensor& target, const Tensor& source, Compression format,
               const std::function<void(const Tensor&)>& on_read) {
  const int64_t step = std::max<int64_t>(kPieceElements / source.size(1), 1);
  for (int64_t first = 0; first < source.size(0) && !target.is_meta(); first += step) {
    const Tensor piece = source.slice(0, first, first + step);
    // Rounding is the host's work, so that every device gets the same bytes.
    target.slice(0, first, first + step)
        .copy_(has_blocks(format) ? cpu::quantize(piece.cpu().to(kFloat32).contiguous(), format) : piece);
    if (on_read) on_read(piece);
  }
}

}  // namespace

Dims CompressedMatrix::stored_sizes() const {
  return {rows, has_blocks(format) ? kernels::blocks_in(columns) * kernels::block_bytes(format) : columns};
}

std::string_view compression_name(Compression format) {
  const auto* found =
      std::ranges::find(kCompressionNames, format, &std::pair<Compression, std::string_view>::first);
  return found != std::end(kCompressionNames) ? found->second : "a sum of two terms";
}

std::optional<Compression> compression_named(std::string_view name) {
  const auto* found =
      std::ranges::find(kCompressionNames, name, &std::pair<Compression, std::string_view>::second);
  return found != std::end(kCompressionNames) ? std::optional(found->first) : std::nullopt;
}

const CompressedMatrix* compressed_matrix(const Tensor& tensor) {
  return tensor.defined() && !tensor.is_sparse() ? tensor.impl().storage->compressed.get() : nullptr;
}

bool is_whole_matrix(const Tensor& tensor) {
  return shows_rows(tensor) || (tensor.dim() == 2 && is_transposed_matrix(tensor));
}

bool is_transposed_matrix(const Tensor& tensor) {
  const CompressedMatrix& matrix = *compressed_matrix(tensor);
  return !shows_rows(tensor) && shows(tensor, {matrix.columns, matrix.rows}, {1, matrix.columns});
}

int64_t held_bytes(const Tensor& tensor) {
  const CompressedMatrix* matrix = compressed_matrix(tensor);
  if (matrix == nullptr) return tensor.defined() ? tensor.nbytes() : 0;
  return held_bytes(matrix->blocks) + held_bytes(matrix->left) + held_bytes(matrix->right);
}

Tensor make_compressed(CompressedMatrix matrix, bool transposed, const TensorOptions& options) {
  RAMET_CHECK(matrix.rows > 0 && matrix.columns > 0, "a compressed matrix cannot be empty");
  if (options.device().is_meta() && !matrix.blocks.defined())
    matrix.blocks = empty(matrix.stored_sizes(), {matrix.stored_dtype(), kMeta});
  const Dims sizes = transposed ? Dims{matrix.columns, matrix.rows} : Dims{matrix.rows, matrix.columns};
  const Dims strides = transposed ? Dims{1, matrix.columns} : Dims{matrix.columns, 1};
  auto storage = std::make_shared<detail::Storage>(nullptr, 0, nullptr);
  storage->compressed = std::make_shared<const CompressedMatrix>(std::move(matrix));
  return make_dense(std::move(storage), sizes, strides, {options.dtype(), options.device()});
}

Tensor compress(const Tensor& matrix, Compression format) {
  RAMET_CHECK(matrix.dim() == 2 && matrix.is_floating_point(),
              "compress: expected a matrix of real numbers, got {} {}", matrix.dtype(), matrix.sizes());
  Tensor result = make_compressed({format, matrix.size(0), matrix.size(1)}, false, matrix.options());
  write_compressed(result, matrix);
  return result;
}

Tensor as_compressed(const Tensor& matrix) {
  return make_compressed({Compression::None, matrix.size(0), matrix.size(1), matrix.detach()}, false,
                         matrix.options());
}

Tensor decompressed(const Tensor& tensor) { return is_compressed(tensor) ? tensor.clone() : tensor; }

Tensor with_matrix(const Tensor& tensor, CompressedMatrix matrix, const TensorOptions& options) {
  return alias(make_compressed(std::move(matrix), false, options), tensor.sizes(), tensor.strides(),
               tensor.storage_offset());
}

Tensor copy_as_held(const Tensor& tensor, const TensorOptions& options) {
  if (!is_compressed(tensor)) return tensor.detach().to(options, /*copy=*/true);
  const Device device = options.has_device() ? options.device() : tensor.device();
  CompressedMatrix matrix = *compressed_matrix(tensor);
  for (Tensor* part : {&matrix.blocks, &matrix.left, &matrix.right}) {
    if (part->defined()) *part = part->to(device);
  }
  return with_matrix(tensor, std::move(matrix),
                     {options.has_dtype() ? options.dtype() : tensor.dtype(), device});
}

Tensor with_update(const Tensor& base, const LowRank& update) {
  RAMET_CHECK(is_whole_matrix(base) && update.left.dim() == 2 && update.right.dim() == 2 &&
                  update.left.size(1) == update.right.size(0) &&
                  base.sizes() == (Dims{update.left.size(0), update.right.size(1)}),
              "an update of {} times {} does not fit the matrix {}", update.left.sizes(),
              update.right.sizes(), base.sizes());
  const bool transposed = is_transposed_matrix(base);
  const DType dtype = kernels::compute_dtype(base.dtype());
  CompressedMatrix sum = *compressed_matrix(base);
  const Tensor left = (transposed ? update.right.t() : update.left).detach().to(dtype);
  const Tensor right = (transposed ? update.left.t() : update.right).detach().to(dtype);
  sum.left = (sum.left.defined() ? cat({sum.left.to(dtype), left}, 1) : left.clone()).contiguous();
  sum.right = (sum.right.defined() ? cat({sum.right.to(dtype), right}, 0) : right.clone()).contiguous();
  return with_matrix(base, std::move(sum), base.options());
}

std::optional<LowRank> update_of(const Tensor& tensor) {
  const CompressedMatrix* matrix = compressed_matrix(tensor);
  if (matrix == nullptr || !matrix->left.defined() || !is_whole_matrix(tensor)) return std::nullopt;
  return is_transposed_matrix(tensor) ? LowRank{matrix->right.t(), matrix->left.t()}
                                      : LowRank{matrix->left, matrix->right};
}

Tensor without_update(const Tensor& tensor) {
  const CompressedMatrix& matrix = *compressed_matrix(tensor);
  return with_matrix(tensor, {matrix.format, matrix.rows, matrix.columns, matrix.blocks}, tensor.options());
}

void read_compressed(const Tensor& out, const Tensor& source) {
  if (out.is_meta() || source.numel() == 0) return;
  const CompressedMatrix& matrix = filled_matrix(source);
  int64_t last = source.storage_offset();
  for (int64_t dim = 0; dim < source.dim(); ++dim) last += (source.size(dim) - 1) * source.stride(dim);
  const int64_t first = source.storage_offset() / matrix.columns;
  const int64_t count = last / matrix.columns - first + 1;
  const int64_t offset = source.storage_offset() - first * matrix.columns;

  const bool goes_straight = (out.dtype() == kFloat32 || out.dtype() == kBFloat16) &&
                             (source.dtype() == out.dtype() || element_size(source.dtype()) > 2) &&
                             !matrix.left.defined() && out.device() == source.device() &&
                             out.sizes() == source.sizes() && out.numel() == count * matrix.columns &&
                             is_dense(out) && same_strides(out.sizes(), out.strides(), source.strides());
  if (goes_straight) {
    return widen_into(alias(out, {count, matrix.columns}, {matrix.columns, 1}, out.storage_offset()),
                      matrix.blocks.narrow(0, first, count), matrix.format);
  }
  const Tensor rows = widened_rows(matrix, first, count, source.dtype()).to(source.dtype());
  out.detach().copy_(alias(rows, source.sizes(), source.strides(), offset));
}

void write_compressed(const Tensor& target, const Tensor& source,
                      const std::function<void(const Tensor&)>& on_read) {
  const CompressedMatrix& own = *compressed_matrix(target);
  RAMET_CHECK(is_whole_matrix(target) && own.format != Compression::None,
              "copy_: a matrix that is held as {} can be written to only as a whole",
              compression_name(own.format));
  const Device device = target.device();
  Tensor rows = source.detach().expand(target.sizes());
  if (is_transposed_matrix(target)) rows = rows.t();
  if (rows.is_alias_of(target) && shows_rows(rows)) return;

  CompressedMatrix written{own.format, own.rows, own.columns};
  if (const std::optional<LowRank> update = update_of(rows)) {
    const auto own_copy = [&](const Tensor& part) {
      return part.to(device, kernels::compute_dtype(target.dtype()), !can_share(part, device)).contiguous();
    };
    written.left = own_copy(update->left);
    written.right = own_copy(update->right);
    rows = without_update(rows);
  }
  const bool is_same_form =
      is_compressed(rows) && shows_rows(rows) && filled_matrix(rows).format == own.format;
  if (is_same_form) rows = Tensor(filled_matrix(rows).blocks);
  if (is_same_form && can_share(rows, device)) {
    written.blocks = rows;
  } else {
    written.blocks = empty(written.stored_sizes(), {written.stored_dtype(), device});
    copy_rows(written.blocks, rows, is_same_form ? Compression::None : own.format, on_read);
  }
  target.impl().storage->compressed = std::make_shared<const CompressedMatrix>(std::move(written));
  mark_written(target);
}

Tensor widen_rows(const Tensor& matrix, const Tensor& indices) {
  CompressedMatrix chosen = filled_matrix(matrix);
  chosen.rows = indices.numel();
  if (chosen.rows == 0) return empty({0, chosen.columns}, matrix.options());
  chosen.blocks = chosen.blocks.index_select(0, indices);
  if (chosen.left.defined()) chosen.left = chosen.left.index_select(0, indices);
  return make_compressed(std::move(chosen), false, matrix.options()).clone();
}

int64_t panel_rows(const CompressedMatrix& matrix) {
  constexpr int64_t kStep = 128;
  const int64_t panels = (matrix.rows * matrix.columns + kPanelElements - 1) / kPanelElements;
  return (matrix.rows + panels * kStep - 1) / (panels * kStep) * kStep;
}

Tensor widen_panel(const Tensor& factor, int64_t first, DType dtype) {
  const CompressedMatrix& matrix = filled_matrix(factor);
  const Tensor blocks = matrix.blocks.slice(0, first, first + panel_rows(matrix));
  const Tensor panel = empty({blocks.size(0), matrix.columns}, {dtype, factor.device()});
  widen_into(panel, blocks, matrix.format);
  return is_transposed_matrix(factor) ? panel.t() : panel;
}

}  // namespace ramet
