ramet_add_tests(
  train
  SOURCES checkpoint_test.cpp config_test.cpp hugging_face_test.cpp held_out_test.cpp json_test.cpp replica_test.cpp
  LIBRARIES ramet::train)
