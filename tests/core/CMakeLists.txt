add_library(op_table OBJECT op_table.cpp op_table_elementwise.cpp op_table_layers.cpp op_table_shapes.cpp)
ramet_configure_target(op_table)
target_compile_options(op_table PRIVATE -O0)
target_include_directories(op_table PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(op_table PUBLIC ramet::core)

ramet_add_tests(core
  SOURCES op_table_test.cpp
  LIBRARIES op_table)
