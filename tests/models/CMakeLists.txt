ramet_add_tests(models SOURCES generation_test.cpp models_test.cpp second_order_test.cpp subclass_test.cpp
                       LIBRARIES ramet::models)

# Run by tests/python/test_models.py.
ramet_add_test_program(run_model SOURCES run_model.cpp LIBRARIES ramet::models ramet::io)
