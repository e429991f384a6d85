ramet_add_tests(io
  SOURCES atomic_test.cpp csv_test.cpp damaged_files_test.cpp disk_faults.cpp files_test.cpp idx_test.cpp npy_test.cpp
          mapped_file_test.cpp safetensors_test.cpp
  LIBRARIES ramet::io ZLIB::ZLIB)

# For tests/python/test_formats.py.
ramet_add_test_program(convert_file SOURCES convert_file.cpp LIBRARIES ramet::io)

# For tests/python/test_run_folder.py.
add_library(no_symlinks MODULE no_symlinks.cpp)
ramet_configure_target(no_symlinks)
set_target_properties(no_symlinks PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/lib")
