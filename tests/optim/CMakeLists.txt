ramet_add_tests(optim
  SOURCES clip_test.cpp muon_test.cpp no_weight_copies_test.cpp optimizer_test.cpp bf16_weight_cache_test.cpp
          rule_test.cpp schedule_test.cpp slices_test.cpp sparse_test.cpp state_test.cpp
  LIBRARIES ramet::optim ramet::nn)
add_test(NAME optim.bf16_weight_cache_for_AVX2 COMMAND optim_tests --gtest_filter=Bf16WeightCache.*)
set_tests_properties(optim.bf16_weight_cache_for_AVX2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)

# Run by tests/python/test_optimizers.py.
ramet_add_test_program(optimizer_cases SOURCES optimizer_cases.cpp LIBRARIES ramet::optim ramet::io)
