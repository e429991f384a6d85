ramet_add_tests(onnx SOURCES export_test.cpp LIBRARIES ramet::onnx)

# For tests/python/test_onnx_ops.py.
ramet_add_test_program(onnx_cases SOURCES cases.cpp LIBRARIES op_table ramet::onnx)
