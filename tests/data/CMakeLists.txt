ramet_add_tests(data
  SOURCES arrays_test.cpp augment_test.cpp dataset_test.cpp loader_test.cpp sampler_test.cpp
          images_test.cpp workers_test.cpp
  LIBRARIES ramet::data JPEG::JPEG)

# For tests/python/test_tokenizer.py.
ramet_add_test_program(tokenize SOURCES tokenize.cpp LIBRARIES ramet::data)
# For tests/python/test_jinja.py.
ramet_add_test_program(render SOURCES render.cpp LIBRARIES ramet::data)
