# Looks for what the CUDA back end needs. If all is there, it enables the CUDA language, sets RAMET_WITH_CUDA
# and defines NVIDIA::cuBLASLt, NVIDIA::cuDNN and, if found, NVIDIA::NCCL.

set(RAMET_CUDA "" CACHE STRING "The CUDA back end: ON requires it, OFF leaves it out, empty builds it if it can")
option(RAMET_CUDA_LOCAL "Compile kernels only for this machine's GPUs, or for Hopper if it has none" OFF)

# ramet_find_nvidia_library(<name> <header> <wheel folders> <library names>...)
#
# Looks in <name>_ROOT, the toolkit and the system, then in the `nvidia` package of python3, where wheels put
# their libraries without unversioned links.
function(ramet_find_nvidia_library name header wheel_folders)
  execute_process(COMMAND python3 -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
                  OUTPUT_VARIABLE packages ERROR_QUIET)
  set(wheels "")
  foreach(package IN LISTS packages)
    list(TRANSFORM wheel_folders PREPEND "${package}/" OUTPUT_VARIABLE folders)
    list(APPEND wheels ${folders})
  endforeach()
  find_path(${name}_INCLUDE_DIR ${header}
            HINTS ${${name}_ROOT} ${CUDAToolkit_INCLUDE_DIRS} PATHS ${wheels} PATH_SUFFIXES include)
  find_library(${name}_LIBRARY NAMES ${ARGN} NAMES_PER_DIR
               HINTS ${${name}_ROOT} ${CUDAToolkit_LIBRARY_DIR} PATHS ${wheels} PATH_SUFFIXES lib lib64)
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(NVIDIA::${name} SHARED IMPORTED)
    set_target_properties(NVIDIA::${name} PROPERTIES
      IMPORTED_LOCATION "${${name}_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
  endif()
endfunction()

# A plain number also embeds PTX, which the driver compiles for any later GPU.
function(ramet_default_cuda_architectures result)
  if(RAMET_CUDA_LOCAL)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE listing RESULT_VARIABLE status ERROR_QUIET)
    set(architectures 90)
    if(status EQUAL 0 AND listing MATCHES "^[0-9]")
      string(REPLACE "." "" listing "${listing}")
      string(REGEX MATCHALL "[0-9]+" architectures "${listing}")
      list(REMOVE_DUPLICATES architectures)
    endif()
  elseif(CUDAToolkit_VERSION VERSION_LESS 12.8)
    set(architectures 75-real 80-real 90)
  else()
    set(architectures 75-real 80-real 90-real 100-real 120)
  endif()
  set(${result} "${architectures}" PARENT_SCOPE)
endfunction()

macro(ramet_do_without_cuda reason)
  ramet_leave_out(core/cuda tests/cuda)
  if(RAMET_CUDA)
    message(FATAL_ERROR "RAMET_CUDA is ${RAMET_CUDA}, but ${reason}. See docs/gpu.md.")
  endif()
  # The presets set these, and CMake warns about settings that nothing reads.
  set(unused "${CMAKE_CUDA_COMPILER_LAUNCHER}${RAMET_CUDA_LOCAL}")
  message(NOTICE "Building without the CUDA back end: ${reason}.")
  return()
endmacro()

if(NOT RAMET_CUDA STREQUAL "" AND NOT RAMET_CUDA)
  ramet_do_without_cuda("RAMET_CUDA is ${RAMET_CUDA}")
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  ramet_do_without_cuda("the CUDA Toolkit, 12 or later, was not found (set CUDAToolkit_ROOT)")
endif()

set(cuda_major ${CUDAToolkit_VERSION_MAJOR})
ramet_find_nvidia_library(cuBLASLt cublasLt.h "cu${cuda_major};cublas" cublasLt libcublasLt.so.${cuda_major})
ramet_find_nvidia_library(cuDNN cudnn_graph.h cudnn cudnn libcudnn.so.9)
ramet_find_nvidia_library(NCCL nccl.h nccl nccl libnccl.so.2)
if(NOT TARGET NVIDIA::cuBLASLt)
  ramet_do_without_cuda("cuBLASLt was not found (set cuBLASLt_ROOT)")
elseif(NOT TARGET NVIDIA::cuDNN)
  ramet_do_without_cuda("cuDNN 9 was not found (set cuDNN_ROOT)")
endif()

file(STRINGS "${cuDNN_INCLUDE_DIR}/cudnn_version.h" cudnn_numbers REGEX "^#define CUDNN_M(AJ|IN)OR ")
string(REGEX REPLACE "[^0-9]+([0-9]+)[^0-9]+([0-9]+).*" "\\1.\\2" cudnn_version "${cudnn_numbers}")
if(cudnn_version VERSION_LESS 9.8)
  set(reason "the cuDNN in ${cuDNN_INCLUDE_DIR} is ${cudnn_version}, and 9.8 is needed (set cuDNN_ROOT)")
  unset(cuDNN_INCLUDE_DIR CACHE)
  unset(cuDNN_LIBRARY CACHE)
  ramet_do_without_cuda("${reason}")
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  ramet_default_cuda_architectures(architectures)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile kernels for")
endif()

if(NOT CMAKE_CUDA_COMPILER)
  # nvcc refuses host compilers that are newer than itself, which must not stop a build for the CPU.
  unset(CMAKE_CUDA_COMPILER CACHE)
  if(NOT DEFINED ENV{CUDACXX})
    set(ENV{CUDACXX} "${CUDAToolkit_NVCC_EXECUTABLE}")
  endif()
  if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
    set(ENV{CUDAHOSTCXX} "${CMAKE_CXX_COMPILER}")
  endif()
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    ramet_do_without_cuda("$ENV{CUDACXX} does not work with this C++ compiler (set CUDAHOSTCXX to another)")
  endif()
endif()
enable_language(CUDA)
set(RAMET_WITH_CUDA ON)
