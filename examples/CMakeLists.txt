# A project of its own, against an installed Ramet:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build-examples
cmake_minimum_required(VERSION 3.16)
project(ramet_examples LANGUAGES CXX)

if(NOT TARGET ramet::ramet)
  find_package(ramet REQUIRED)
endif()

add_executable(tiny_lm tiny_lm.cpp)
target_link_libraries(tiny_lm PRIVATE ramet::ramet)

add_executable(data_parallel data_parallel.cpp)
target_link_libraries(data_parallel PRIVATE ramet::ramet)

add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE ramet::ramet)

add_executable(lion lion.cpp)
target_link_libraries(lion PRIVATE ramet::ramet)
