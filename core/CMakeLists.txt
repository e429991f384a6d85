ramet_add_layer(core
  SOURCES
    check.cpp device.cpp dims.cpp dtype.cpp message_text.cpp op.cpp print.cpp strides.cpp tensor.cpp tensor_making.cpp
    tensor_methods.cpp
    compressed.cpp cpu/matmul/compressed_factor.cpp cpu/quantize.cpp
    autograd/checkpoint.cpp autograd/engine.cpp autograd/function.cpp autograd/node.cpp autograd/variable.cpp
    autograd/anomaly.cpp autograd/grad.cpp autograd/second_order.cpp
    ops/functor_formulas.cpp ops/second_order_conv.cpp
    cpu/batch_norm.cpp cpu/convert.cpp cpu/cross_entropy.cpp cpu/elementwise.cpp cpu/extremes.cpp cpu/indexing.cpp
    cpu/layer_norm.cpp cpu/pooling.cpp cpu/random.cpp cpu/softmax.cpp cpu/sum.cpp cpu/transpose.cpp cpu/update.cpp
    autograd/view_nodes.cpp autograd/views.cpp ops/subscripts.cpp
    cpu/attention/attention.cpp cpu/attention/single_query.cpp cpu/matmul/thin_matmul.cpp
    cpu/conv/conv.cpp cpu/conv/onednn_conv.cpp cpu/conv/patch_conv.cpp cpu/conv/pointwise_conv.cpp
    cpu/conv/staged_plan.cpp cpu/conv/staged_product.cpp cpu/conv/thin_conv.cpp cpu/conv/winograd.cpp
    cpu/matmul/epilogue.cpp cpu/matmul/matmul.cpp cpu/matmul/onednn_matmul.cpp cpu/matmul/packed_matmul.cpp
    cpu/matmul/plain_products.cpp
    cpu/runtime/backend.cpp cpu/runtime/library_report.cpp cpu/runtime/onednn.cpp cpu/runtime/thread_pool.cpp
    cpu/runtime/threads.cpp
    distributed/batch_span.cpp distributed/communicator.cpp distributed/host_transfers.cpp
    distributed/host_transport.cpp distributed/layout.cpp distributed/member.cpp distributed/rendezvous.cpp
    distributed/run_replicas.cpp distributed/supervisor.cpp distributed/world.cpp
    fusion/attention_pattern.cpp fusion/call.cpp fusion/layer_patterns.cpp fusion/patterns.cpp fusion/tape.cpp
    kernels/dispatch.cpp
    ops/arithmetic.cpp ops/arrange.cpp ops/attention.cpp ops/attention_mask.cpp ops/batch_norm.cpp ops/class_rows.cpp
    ops/comparison.cpp ops/conv.cpp ops/conv_transpose.cpp ops/copy.cpp ops/factories.cpp ops/factors.cpp
    ops/functor_op.cpp ops/gather.cpp ops/interpolate.cpp ops/layer_norm.cpp ops/linear.cpp ops/linear_class_scores.cpp
    ops/losses.cpp ops/matmul.cpp ops/pooling.cpp ops/random.cpp ops/reductions.cpp ops/softmax.cpp ops/sparse.cpp
    ops/unary.cpp ops/views.cpp
    ops/patches.cpp ops/volumes.cpp
    packed_samples.cpp cpu/gating.cpp cpu/rotation.cpp ops/gating.cpp ops/rotation.cpp
    cpu/dropout.cpp
    cpu/recurrent.cpp ops/recurrent.cpp
    cpu/ordering_positions.cpp cpu/scan.cpp cpu/sort.cpp
    ops/draws.cpp ops/masking.cpp ops/ordering_support.cpp ops/repeating.cpp ops/scan.cpp ops/sort.cpp
    dlpack.cpp ops/composed_elementwise.cpp ops/einsum.cpp ops/einsum_equation.cpp ops/nested_lists.cpp ops/norms.cpp
    ops/products.cpp
    profile/recorder.cpp profile/work.cpp
    random/random.cpp
    runtime/allocator.cpp runtime/bf16_weight_cache.cpp runtime/cuda_loader.cpp runtime/guards.cpp runtime/meta.cpp
    runtime/warning.cpp
  HEADERS
    backend.h cuda.h device.h dims.h dtype.h error.h guards.h half.h memory.h observer.h ops.h random.h scalar.h
    tensor.h tensor_impl.h tensor_options.h threads.h autograd/checkpoint.h autograd/function.h
    autograd/grad.h
    dlpack.h
    communicator.h packed_samples.h processes.h ops/feed_forward.h
    ops/attention.h ops/elementwise.h ops/factories.h ops/indexing.h ops/layers.h ops/losses.h ops/reductions.h
    ops/transformer.h
  LIBRARIES dlpack::dlpack DNNL::dnnl hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})

# Every instruction set multiplies the kernels' compile time. These are the ones that pay: the baseline, AVX2
# and AVX-512 on x86, and NEON on Arm.
set(instruction_sets "-DHWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR)")
set(own_instruction_set "")
option(RAMET_CPU_LOCAL "Compile the kernels only for this machine's instruction set" OFF)
if(RAMET_CPU_LOCAL AND EXISTS /proc/cpuinfo)
  file(STRINGS /proc/cpuinfo has_avx2 REGEX "^flags.* aes .* avx2 " LIMIT_COUNT 1)
  file(STRINGS /proc/cpuinfo has_avx512 REGEX "^flags.* avx512vl" LIMIT_COUNT 1)
  if(has_avx2)
    set(target "$<IF:$<BOOL:${has_avx512}>,HWY_AVX3,HWY_AVX2>")
    set(instruction_sets "-DHWY_DISABLED_TARGETS=~(HWY_SSE2|${target})")
    set(own_instruction_set -DHWY_BASELINE_TARGETS=${target} -DHWY_COMPILE_ONLY_STATIC)
  endif()
endif()
file(GLOB_RECURSE cpu_sources cpu/*.cpp)
set_property(SOURCE ${cpu_sources} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> ${instruction_sets})
# Elementwise ops in float64 use the baseline on every processor, and must give the same bits in every build.
list(FILTER cpu_sources EXCLUDE REGEX "/cpu/elementwise\\.cpp$")
set_property(SOURCE ${cpu_sources} APPEND PROPERTY COMPILE_OPTIONS ${own_instruction_set})
# The only other inner loops are the replicas' sums.
file(GLOB distributed_sources distributed/*.cpp)
set_property(SOURCE ${distributed_sources} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_compile_options(ramet_core PRIVATE $<$<CONFIG:Release>:-O2>)
# Functors take packs by value and are always inlined, so GCC's notes on calling conventions do not apply.
target_compile_options(ramet_core PRIVATE -Wno-psabi)
# A rotation gives the bits of its separate ops.
set_property(SOURCE cpu/rotation.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
set_property(SOURCE cpu/rotation.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
