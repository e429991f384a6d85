ramet_add_tests(
  train
  SOURCES checkpoint_test.cpp config_test.cpp hugging_face_test.cpp held_out_test.cpp json_test.cpp replica_test.cpp task_test.cpp
          optimizers_test.cpp
          packed_batch_test.cpp
  LIBRARIES ramet::train)

ramet_add_test_program(own_architecture SOURCES own_architecture.cpp LIBRARIES ramet::ramet)
ramet_add_test_program(training_batches SOURCES training_batches.cpp LIBRARIES ramet::train)
