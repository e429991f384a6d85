ramet_add_tests(
  distributed
  SOURCES communicator_test.cpp data_parallel_test.cpp team_test.cpp
  LIBRARIES ramet::train)
