ramet_add_layer(core
  SOURCES
    allocator.cpp check.cpp cuda_loader.cpp device.cpp dims.cpp dtype.cpp guards.cpp message_text.cpp meta.cpp op.cpp
    print.cpp random.cpp rounded_copies.cpp strides.cpp tensor.cpp tensor_making.cpp tensor_methods.cpp warning.cpp
    autograd/checkpoint.cpp autograd/engine.cpp autograd/function.cpp autograd/node.cpp autograd/variable.cpp
    ops/class_rows.cpp ops/linear_class_scores.cpp cpu/cross_entropy.cpp
    distributed/batch_span.cpp distributed/communicator.cpp distributed/host_transport.cpp distributed/layout.cpp
    distributed/member.cpp distributed/rendezvous.cpp distributed/run_replicas.cpp distributed/supervisor.cpp
    distributed/world.cpp
    kernels/dispatch.cpp profile/recorder.cpp profile/work.cpp
    ops/arithmetic.cpp ops/arrange.cpp ops/batch_norm.cpp ops/comparison.cpp ops/conv.cpp ops/copy.cpp ops/factories.cpp
    ops/functor_op.cpp ops/gather.cpp ops/losses.cpp ops/matmul.cpp ops/layer_norm.cpp ops/pooling.cpp
    ops/random.cpp ops/reductions.cpp ops/softmax.cpp ops/sparse.cpp ops/unary.cpp ops/views.cpp
    ops/attention.cpp ops/attention_mask.cpp ops/conv_transpose.cpp ops/interpolate.cpp cpu/attention.cpp
    cpu/backend.cpp cpu/batch_norm.cpp cpu/convert.cpp cpu/elementwise.cpp cpu/extremes.cpp
    cpu/indexing.cpp cpu/layer_norm.cpp cpu/onednn.cpp cpu/plain_products.cpp cpu/pooling.cpp
    cpu/random.cpp cpu/softmax.cpp cpu/sum.cpp cpu/thread_pool.cpp cpu/threads.cpp
    cpu/library_report.cpp cpu/transpose.cpp cpu/update.cpp
    ops/factors.cpp ops/linear.cpp cpu/epilogue.cpp cpu/matmul.cpp cpu/onednn_matmul.cpp cpu/packed_matmul.cpp
    cpu/conv.cpp cpu/patch_conv.cpp cpu/pointwise_conv.cpp cpu/staged_plan.cpp cpu/staged_product.cpp
    cpu/thin_conv.cpp cpu/onednn_conv.cpp cpu/winograd.cpp
  HEADERS
    backend.h cuda.h device.h dims.h dtype.h error.h guards.h half.h memory.h observer.h ops.h random.h scalar.h
    tensor.h tensor_impl.h tensor_options.h threads.h autograd/checkpoint.h autograd/function.h
    communicator.h processes.h ops/feed_forward.h
    ops/attention.h ops/elementwise.h ops/factories.h ops/indexing.h ops/layers.h ops/losses.h ops/reductions.h
    ops/transformer.h
  LIBRARIES DNNL::dnnl hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})

# Every instruction set multiplies the kernels' compile time. These are the ones that pay: the baseline, AVX2
# and AVX-512 on x86, and NEON on Arm.
target_compile_definitions(ramet_core PRIVATE
  "HWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR)")
# Functors take packs by value and are always inlined, so GCC's notes on calling conventions do not apply.
target_compile_options(ramet_core PRIVATE -fno-math-errno -Wno-psabi)
