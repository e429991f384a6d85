// Copies between the host and a GPU, and between GPUs.

#include <ramet/core/check.h>
#include <ramet/core/cuda/convert.h>
#include <ramet/core/cuda/runtime/capture.h>
#include <ramet/core/cuda/runtime/queue.h>
#include <ramet/core/cuda/runtime/uploader.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/strides.h>
#include <ramet/core/tensor_making.h>

namespace ramet::cuda {
namespace {

void between_gpus(const Tensor& out, const Tensor& source) {
  Queue& from = Queue::of(source.device());
  const void* bytes = from.use(source);
  Queue& to = Queue::of(out.device());
  RAMET_CHECK(from.capture() == nullptr && to.capture() == nullptr, "a CUDA graph cannot span two GPUs");
  void* place = to.use(out);
  to.wait_for(from);
  RAMET_CUDA(cudaMemcpyPeerAsync, place, out.device().index(), bytes, source.device().index(), out.nbytes(),
             to.stream());
  to.submitted();
  from.wait_for(to);  // Else the source could be changed, or freed and reused, during the copy.
}

/// Both are dense, with the same dtype and strides.
void copy_bytes(const Tensor& out, const Tensor& source) {
  if (out.is_cuda() && source.is_cuda() && out.device() != source.device()) return between_gpus(out, source);
  Queue& queue = Queue::of(out.is_cuda() ? out.device() : source.device());
  if (source.is_cpu() && queue.capture() != nullptr) {
    copy_bytes(out, queue.capture()->constant(source));
  } else if (source.is_cpu()) {
    queue.resource<Uploader>().upload(queue.use<std::byte>(out),
                                      static_cast<const std::byte*>(source.data_ptr()), out.nbytes());
  } else if (out.is_cpu()) {
    RAMET_CUDA(cudaMemcpyAsync, out.data_ptr(), queue.use(source), out.nbytes(), cudaMemcpyDeviceToHost,
               queue.stream());
    queue.synchronize();
  } else if (out.data_ptr() != source.data_ptr()) {
    RAMET_CUDA(cudaMemcpyAsync, queue.use(out), queue.use(source), out.nbytes(), cudaMemcpyDeviceToDevice,
               queue.stream());
    queue.submitted();
  }
}

bool same_form(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() && is_dense(a) &&
         same_strides(a.sizes(), a.strides(), b.strides());
}

void copy(Device /*owner*/, const Tensor& out, const Tensor& source) {
  if (out.numel() == 0) return;
  if (same_form(out, source)) return copy_bytes(out, source);
  if (out.device() == source.device()) return convert_on_gpu(out, source);

  // Only dense blocks travel. The GPU's side does the rearranging, wherever it can.
  const bool uploading = source.is_cpu();
  const Tensor& form = uploading ? source : out;
  const auto dense_on = [&](const Tensor& side) {
    const Dims strides = dense_strides_like(form);
    const bool fits = side.dtype() == form.dtype() && side.sizes() == form.sizes() &&
                      same_strides(form.sizes(), side.strides(), strides);
    return fits ? side : empty_strided(form.sizes(), strides, {form.dtype(), side.device()});
  };
  const Tensor sent = dense_on(source);
  const Tensor received = dense_on(out);
  if (!sent.is_same(source)) kernels::copy(source.device(), sent, source);
  copy_bytes(received, sent);
  if (!received.is_same(out)) kernels::copy(out.device(), out, received);
}

RAMET_REGISTER_KERNEL(copy, CUDA, copy);

}  // namespace
}  // namespace ramet::cuda
