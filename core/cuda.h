#pragma once

// The CUDA back end is a library that is loaded when a `cuda:N` device is first used or asked about.

#include <ramet/core/device.h>

#include <string>

namespace ramet::cuda {

/// Whether this installation has the back end. It loads nothing.
bool is_built();
/// The GPUs that can be used: 0 without the back end or without a driver.
int device_count();
inline bool is_available() { return device_count() > 0; }
/// Why `device_count()` is 0: not built, no driver, no device, or a library that failed to load. Else empty.
std::string unavailable_reason();
/// Throws an `InputError` that says what was found, unless the GPU exists.
void require(Device device);

/// Ops on a GPU return before they have run. This waits for all that any thread has started on `device`, and
/// reports a bad index that one of them met. Reading a value, or copying to the host, does the same for what
/// that depends on. For other kinds of device it does nothing.
void synchronize(Device device);

/// On by default: a run repeats bit for bit. Off, convolutions may use faster engines that add in no fixed
/// order.
void set_deterministic(bool deterministic);
bool is_deterministic();

/// Off by default. On, float32 products and convolutions may round their factors to TF32's 10 bits of
/// mantissa, which lets tensor cores run them.
void set_allow_tf32(bool allow);
bool allows_tf32();

/// Off by default. On, attention with dropout may use flash attention, whose masks are cuDNN's own: they
/// repeat on one kind of GPU, but differ from the CPU's and depend on how the batch is shared out.
void set_allow_cudnn_dropout(bool allow);
bool allows_cudnn_dropout();

}  // namespace ramet::cuda
