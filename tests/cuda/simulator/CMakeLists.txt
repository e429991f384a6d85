find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/lib")

# Stands in for the CUDA runtime and NVIDIA's libraries.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ramet_simulator SHARED ${sources})
ramet_configure_target(ramet_simulator)
target_compile_options(ramet_simulator PRIVATE -O2)
target_include_directories(ramet_simulator PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(ramet_simulator PUBLIC ramet_cuda_headers
                      PRIVATE ramet::core fmt::fmt Boost::context Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(ramet_simulator PRIVATE LINKER:--no-undefined)

# ramet_simulate_kernels(<target> <.cu files>...) has the C++ compiler build kernels for the simulator. A GPU
# faults on a misaligned access, and so must they.
function(ramet_simulate_kernels target)
  target_sources(${target} PRIVATE ${ARGN})
  set(options -include "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/device_code.h" -Og -fno-math-errno -fsanitize=alignment
              -fno-sanitize-recover=alignment -Wno-unknown-pragmas -Wno-maybe-uninitialized)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
  target_link_options(${target} PRIVATE -fsanitize=alignment)
endfunction()

# The back end, for RAMET_CUDA_LIBRARY.
add_library(ramet_cuda_simulated MODULE)
get_target_property(kernels ramet_cuda SOURCES)
ramet_simulate_kernels(ramet_cuda_simulated ${kernels})
ramet_configure_target(ramet_cuda_simulated)
set_target_properties(ramet_cuda_simulated PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(ramet_cuda_simulated PRIVATE ramet_cuda_host ramet_simulator)
target_link_options(ramet_cuda_simulated PRIVATE LINKER:--no-undefined)
