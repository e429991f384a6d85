#pragma once

// Where the rest of the core tells a tape (core/fusion/tape.h) that its calls cannot wait any longer.

#include <ramet/core/guards.h>
#include <ramet/core/tensor.h>

namespace ramet::fusion {

class Tape;

/// The tape that takes this thread's calls. It is null inside an op.
Tape*& recording_tape();

/// Runs the calls that wait on this thread. It comes before anything that could change what they read.
void run_deferred();
/// The same, but only if one of them reads the memory of `tensor`.
void before_write(const Tensor& tensor);
/// Before an op reads `input` at once, which a waiting call may have yet to update.
void before_read(Tape& tape, const Tensor& input);
/// Before code outside any op gets a pointer, through which it may write at any later time.
void before_pointer(Tape& tape, const Tensor& tensor);

}  // namespace ramet::fusion
