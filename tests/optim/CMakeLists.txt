ramet_add_tests(optim
  SOURCES clip_test.cpp optimizer_test.cpp rounded_copies_test.cpp schedule_test.cpp sparse_test.cpp state_test.cpp
  LIBRARIES ramet::optim ramet::nn)

# Run by tests/python/test_optimizers.py.
ramet_add_test_program(optimizer_cases SOURCES optimizer_cases.cpp LIBRARIES ramet::optim ramet::io)
