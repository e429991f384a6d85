option(RAMET_BUILD_SIMULATOR "Test the CUDA back end on simulated GPUs" ON)
option(RAMET_TEST_ON_GPU "Test the CUDA back end on this machine's GPUs" OFF)

if(RAMET_BUILD_SIMULATOR)
  add_subdirectory(simulator)
else()
  ramet_leave_out(core/cuda tests/cuda)
endif()

# ramet_run_on_simulator(<name> <program> [arguments...]) adds simulator.<name>.forward and .reverse: one test
# for each order of threads and blocks.
function(ramet_run_on_simulator name program)
  add_dependencies(${program} ramet_cuda_simulated)
  foreach(order forward reverse)
    add_test(NAME simulator.${name}.${order} COMMAND ${program} ${ARGN})
    set_tests_properties(simulator.${name}.${order} PROPERTIES LABELS simulator ENVIRONMENT
      "RAMET_CUDA_LIBRARY=$<TARGET_FILE:ramet_cuda_simulated>;RAMET_SIMULATOR_ORDER=${order}")
  endforeach()
endfunction()

# ramet_run_on_gpus(<name> <program> [arguments...]) runs a program that does not link the simulator: on
# simulated GPUs and, with RAMET_TEST_ON_GPU, as gpu.<name> on real ones, of which there may be only one.
function(ramet_run_on_gpus name program)
  if(RAMET_BUILD_SIMULATOR)
    ramet_run_on_simulator(${name} ${program} ${ARGN})
  endif()
  if(RAMET_TEST_ON_GPU)
    add_dependencies(${program} ramet_cuda)
    add_dependencies(ramet_gpu_tests ${program})
    add_test(NAME gpu.${name} COMMAND ${program} ${ARGN})
    set_tests_properties(gpu.${name} PROPERTIES LABELS gpu)
  endif()
endfunction()
add_custom_target(ramet_gpu_tests)

# ramet_add_gpu_tests(<name> [SIMULATOR_ONLY] SOURCES ... LIBRARIES ...) makes and runs the GoogleTest suite
# <name>_tests. Only a SIMULATOR_ONLY suite may use simulator/control.h.
function(ramet_add_gpu_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 suite SIMULATOR_ONLY "" "")
  if(suite_SIMULATOR_ONLY AND NOT RAMET_BUILD_SIMULATOR)
    return()
  endif()
  ramet_add_test_program(${name}_tests ${suite_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_tests PRIVATE GTest::gmock GTest::gtest GTest::gtest_main)
  # The back end must fill the same kernel tables that a test calls directly.
  target_link_options(${name}_tests PRIVATE LINKER:--export-dynamic)
  if(suite_SIMULATOR_ONLY)
    target_link_libraries(${name}_tests PRIVATE ramet_simulator)
    ramet_run_on_simulator(${name} ${name}_tests)
  else()
    ramet_run_on_gpus(${name} ${name}_tests)
  endif()
endfunction()

ramet_add_gpu_tests(queue SOURCES queue_test.cpp LIBRARIES ramet::core)
ramet_add_gpu_tests(driver SIMULATOR_ONLY SOURCES driver_test.cpp LIBRARIES ramet::core)
if(RAMET_BUILD_SIMULATOR)
  ramet_add_gpu_tests(self SIMULATOR_ONLY LIBRARIES ramet::core)
  ramet_simulate_kernels(self_tests simulator_test.cu)
endif()

# The CPU's own suites, with their tensors on GPUs. kernels_test.cpp has shorter sums, and late index errors.
ramet_run_on_gpus(op_table core_tests --on-gpu --gtest_filter=OpTable.*Float*)
ramet_run_on_gpus(second_order core_tests --on-gpu --gtest_filter=SecondOrder.Float32*)
ramet_run_on_gpus(core core_tests --on-gpu
  --gtest_filter=Compressed.*:Numerics.*:CopyBackward.T*:CopyBackward.P*:Sparse.*:Transformer.*:Large.*-*.LongSums*:Sparse.Refuses*)
ramet_run_on_gpus(ordering core_tests --on-gpu --gtest_filter=Ordering.*)
ramet_run_on_gpus(dlpack core_tests --on-gpu --gtest_filter=Dlpack.ALoan*)
ramet_run_on_gpus(indexing core_tests --on-gpu --gtest_filter=Subscripts.*:Scatter.*)
ramet_run_on_gpus(clone nn_tests --on-gpu --gtest_filter=Clone.*)
ramet_run_on_gpus(optim optim_tests --on-gpu --gtest_filter=Slices.*:NoWeightCopies.Gives*)

ramet_add_gpu_tests(kernels SOURCES kernels_test.cpp update_test.cpp LIBRARIES ramet::optim)
ramet_add_gpu_tests(graph SOURCES graph_test.cpp LIBRARIES ramet::train Threads::Threads)

ramet_add_gpu_tests(products SOURCES products_test.cpp LIBRARIES ramet::core)
ramet_add_gpu_tests(attention SOURCES attention_test.cpp LIBRARIES ramet::core)
ramet_add_gpu_tests(slow_paths SIMULATOR_ONLY SOURCES slow_paths_test.cpp LIBRARIES ramet::core)
ramet_add_gpu_tests(libraries SIMULATOR_ONLY SOURCES libraries_test.cpp LIBRARIES ramet::core)
if(TARGET NVIDIA::NCCL)
  ramet_add_gpu_tests(nccl SOURCES nccl_test.cpp LIBRARIES ramet::core Threads::Threads)
  ramet_add_gpu_tests(nccl_processes SOURCES nccl_processes_test.cpp LIBRARIES ramet::core Threads::Threads)
  ramet_add_gpu_tests(nccl_faults SIMULATOR_ONLY SOURCES nccl_faults_test.cpp LIBRARIES ramet::core Threads::Threads)
else()
  ramet_leave_out(tests/cuda/nccl_test.cpp tests/cuda/nccl_faults_test.cpp tests/cuda/nccl_processes_test.cpp
                  tests/cuda/replica_threads.h)
endif()

# The parts of the back end that describe work to cuDNN and cuBLASLt, with the real libraries. One process runs
# all its tests, as loading them takes a second.
ramet_add_test_program(real_libraries_tests
  SOURCES real_attention_test.cpp real_libraries_test.cpp
  LIBRARIES "$<FILTER:$<TARGET_OBJECTS:ramet_cuda_host>,INCLUDE,/(descriptor|[a-z_]*graph|nvrtc|plan|product)\\.cpp\\.o$>"
            ramet::core fmt::fmt ramet_cuda_headers NVIDIA::cuBLASLt NVIDIA::cuDNN GTest::gtest GTest::gtest_main ${CMAKE_DL_LIBS})
add_dependencies(real_libraries_tests ramet_cuda_host)
target_compile_definitions(real_libraries_tests PRIVATE RAMET_DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")
add_test(NAME cuda.real_libraries COMMAND real_libraries_tests)
# NVIDIA's libraries never free what they load.
set_tests_properties(cuda.real_libraries PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
