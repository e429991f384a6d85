ramet_add_tests(
  distributed
  SOURCES communicator_test.cpp data_parallel_test.cpp sharded_optimizer_test.cpp team_test.cpp
  LIBRARIES ramet::train)

ramet_add_test_program(between_processes SOURCES between_processes.cpp LIBRARIES test_main ramet::train)
