find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# A test executable of the current folder, kept out of build/bin and cheap to compile.
function(ramet_add_test_program target)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${target} ${test_SOURCES})
  ramet_configure_target(${target})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${target} PRIVATE fmt::fmt ${test_LIBRARIES})
endfunction()

add_library(test_main OBJECT support/main.cpp)
ramet_configure_target(test_main)
target_include_directories(test_main PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(test_main PUBLIC GTest::gmock GTest::gtest ramet::core)

# ramet_add_tests(<name> SOURCES ... LIBRARIES ...) makes the GoogleTest suite <name>_tests.
function(ramet_add_tests name)
  ramet_add_test_program(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE test_main)
  gtest_discover_tests(${name}_tests TEST_PREFIX "${name}." DISCOVERY_MODE PRE_TEST)
endfunction()

# Its program is built only against the installed tree, and no new rule of the linter may change it.
ramet_leave_out(tests/fixtures/release-0.1)

add_subdirectory(core)
add_subdirectory(nn)
add_subdirectory(optim)
add_subdirectory(models)
add_subdirectory(io)
add_subdirectory(onnx)
add_subdirectory(data)
add_subdirectory(train)
add_subdirectory(distributed)
add_subdirectory(fuzz)
if(RAMET_WITH_CUDA)
  add_subdirectory(cuda)
endif()
