ramet_add_tests(nn
  SOURCES child_test.cpp clone_test.cpp clone_misuse_test.cpp clone_property_test.cpp feed_forward_test.cpp layers_test.cpp module_test.cpp state_dict_test.cpp
          functional_test.cpp module_dict_test.cpp more_layers_test.cpp transformer_test.cpp
          anomaly_test.cpp
          attention_test.cpp checkpointed_test.cpp lora_test.cpp
          recurrent_test.cpp
          fused_batch_norm_test.cpp field_audit_test.cpp subclass_test.cpp
  LIBRARIES ramet::nn)

# Run by tests/python/test_recurrent.py.
ramet_add_test_program(recurrent_cases SOURCES recurrent_cases.cpp LIBRARIES ramet::onnx ramet::optim)

# Run by tests/python/test_second_order.py.
ramet_add_test_program(second_order_training SOURCES second_order_training.cpp LIBRARIES ramet::nn ramet::optim ramet::io)

# Run by tests/python/test_modules.py.
ramet_add_test_program(module_cases SOURCES module_cases.cpp LIBRARIES ramet::nn ramet::io)
