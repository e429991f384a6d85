# A project of its own, against an installed Ramet:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build-examples
cmake_minimum_required(VERSION 3.16)
project(ramet_examples LANGUAGES CXX)

if(NOT TARGET ramet::ramet)
  find_package(ramet REQUIRED)
endif()

foreach(example tiny_lm data_parallel spirals gan listings predict)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE ramet::ramet)
endforeach()
