cmake_minimum_required(VERSION 3.28)
project(ramet VERSION 0.1.0 DESCRIPTION "A deep learning training framework" LANGUAGES CXX)

option(RAMET_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RAMET_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(RametDependencies)
include(RametTargets)
include(RametCuda)

add_subdirectory(core)
add_subdirectory(nn)
add_subdirectory(optim)
add_subdirectory(models)
add_subdirectory(io)
add_subdirectory(data)
add_subdirectory(train)
add_subdirectory(cli)
include(RametPackage)

# The program, with the libraries that it loads on first use.
add_custom_target(ramet_product)
add_dependencies(ramet_product ramet_program)
add_subdirectory(core/mpi)
if(RAMET_WITH_CUDA)
  add_subdirectory(core/cuda)
  add_dependencies(ramet_product ramet_cuda)
endif()

if(RAMET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
