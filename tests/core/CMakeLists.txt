add_library(op_table OBJECT op_table.cpp op_table_attention.cpp op_table_elementwise.cpp op_table_layers.cpp
                            op_table_resizing.cpp op_table_shapes.cpp op_table_transformer.cpp
                            op_table_views.cpp op_table_ordering.cpp op_table_composed.cpp op_table_volumes.cpp
                            op_table_recurrent.cpp)
ramet_configure_target(op_table)
target_compile_options(op_table PRIVATE -O0)
target_include_directories(op_table PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(op_table PUBLIC ramet::core)

ramet_add_tests(core
  SOURCES autograd_test.cpp copy_test.cpp dispatch_test.cpp function_test.cpp numerics_test.cpp
          observer_test.cpp op_table_test.cpp print_test.cpp random_test.cpp runtime_test.cpp sparse_test.cpp
          attention_sequences_test.cpp attention_test.cpp chain_test.cpp checkpoint_test.cpp conv_test.cpp matmul_test.cpp tensor_test.cpp
          compressed_test.cpp thin_matmul_test.cpp
          grad_test.cpp op_table_second_order_test.cpp
          fusion_test.cpp ordering_test.cpp
          indexing_test.cpp view_write_test.cpp
          composed_test.cpp dlpack_test.cpp
          thread_independence_test.cpp transformer_test.cpp
  LIBRARIES dlpack::dlpack op_table)

# The kernels of lesser processors. Under AVX2, bfloat16 products take the path that widens to float32.
foreach(isa AVX2 SSE41)
  add_test(NAME core.kernels_for_${isa} COMMAND core_tests --gtest_filter=OpTable.*Float*Matches*:Numerics.*:Random.Dropout*:Compressed.*:Conv.*:Matmul.*:Linear.*:FeedForward.*:*ThreadIndependence.*Large*)
  set_tests_properties(core.kernels_for_${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
endforeach()

# For tests/python/test_indexing.py.
ramet_add_test_program(record_indexing SOURCES record_indexing.cpp LIBRARIES ramet::io)

# For tests/python/bridge.py.
add_library(dlpack_bridge MODULE dlpack_bridge.cpp)
ramet_configure_target(dlpack_bridge)
set_target_properties(dlpack_bridge PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
target_compile_options(dlpack_bridge PRIVATE -O0)
target_link_libraries(dlpack_bridge PRIVATE ramet::core)

# For tests/python/test_ops.py.
ramet_add_test_program(record_op_table SOURCES record_op_table.cpp LIBRARIES op_table ramet::io)
