# libramet_cuda.so, which the core loads on first use. The simulator in tests/cuda links the same host objects
# and compiles the same kernels with the C++ compiler.

set(sources
  batch_norm.cu convert.cu cross_entropy.cu cross_entropy_totals.cu elementwise.cu indexing.cu layer_norm.cu pooling.cu
  random.cu reductions.cu softmax.cu sort.cu update.cu
  attention/attention.cpp attention/attention_staging.cu attention/attention_weights.cu attention/flash_attention.cpp
  attention/flash_limits.cpp attention/flash_parts.cpp attention/tiled_attention.cpp
  gating.cu rotation.cu
  ordering_positions.cu scan.cu
  conv/conv.cpp conv/direct_conv.cu
  widen_blocks.cu
  recurrent.cu
  dnn/attention_graph.cpp dnn/conv_graph.cpp dnn/descriptor.cpp dnn/graph.cpp dnn/nvrtc.cpp dnn/plan.cpp dnn/session.cpp
  matmul/activations.cu matmul/matmul.cpp matmul/product.cpp
  runtime/backend.cpp runtime/capture.cpp runtime/index_errors.cpp runtime/library_report.cpp runtime/queue.cpp
  runtime/transfer.cpp runtime/uploader.cpp)
# The loader searches their folders in this order, and that of cuBLASLt may hold other copies of the rest.
set(nvidia_libraries NVIDIA::cuDNN NVIDIA::cuBLASLt)
if(TARGET NVIDIA::NCCL)
  list(INSERT nvidia_libraries 1 NVIDIA::NCCL)
  list(APPEND sources runtime/nccl.cpp)
  ramet_leave_out(core/cuda/runtime/without_nccl.cpp)
else()
  list(APPEND sources runtime/without_nccl.cpp)
  ramet_leave_out(core/cuda/runtime/nccl.cpp)
endif()

list(TRANSFORM sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
set(kernels ${sources})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
list(FILTER sources EXCLUDE REGEX "\\.cu$")

set(search_path "$ORIGIN" "$ORIGIN/ramet")
foreach(library IN LISTS nvidia_libraries)
  get_target_property(file ${library} IMPORTED_LOCATION)
  cmake_path(GET file PARENT_PATH folder)
  list(APPEND search_path "${folder}")
endforeach()

add_library(ramet_cuda_host OBJECT ${sources})
ramet_configure_target(ramet_cuda_host)
# A test links the rest of these two folders without a GPU's queue.
set_source_files_properties(dnn/session.cpp matmul/matmul.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(ramet_cuda_host PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(ramet_cuda_host PUBLIC ramet::core fmt::fmt ramet_cuda_headers ${CMAKE_DL_LIBS})

# The driver is never linked: the runtime finds it, so the library also loads where there is none.
add_library(ramet_cuda MODULE ${kernels})
target_compile_features(ramet_cuda PRIVATE cuda_std_20)
target_compile_options(ramet_cuda PRIVATE --expt-relaxed-constexpr $<$<BOOL:${RAMET_WERROR}>:--Werror=all-warnings>)
# nvcc may fuse other multiplications for a group of lanes than for a single element, and an update must not depend on
# where a tensor is cut. These kernels wait for memory anyway.
set_source_files_properties(update.cu PROPERTIES COMPILE_OPTIONS $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
# A rotation gives the bits of its separate ops.
set_source_files_properties(rotation.cu PROPERTIES COMPILE_OPTIONS $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
target_link_libraries(ramet_cuda PRIVATE ramet_cuda_host ${nvidia_libraries})
target_link_options(ramet_cuda PRIVATE LINKER:--no-undefined LINKER:--as-needed)
set_target_properties(ramet_cuda PROPERTIES
  CUDA_EXTENSIONS OFF CUDA_RUNTIME_LIBRARY Static VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH "${search_path}")
install(TARGETS ramet_cuda DESTINATION "${CMAKE_INSTALL_LIBDIR}")
