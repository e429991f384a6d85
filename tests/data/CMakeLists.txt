ramet_add_tests(data
  SOURCES arrays_test.cpp dataset_test.cpp loader_test.cpp sampler_test.cpp
  LIBRARIES ramet::data)
