# The fuzz targets on their seeds, without libFuzzer. `make fuzz` builds them in instrumented/.
ramet_add_tests(fuzzing
  SOURCES array_targets.cpp entry_points.cpp run_targets.cpp seeds_test.cpp text_targets.cpp
          chat_targets.cpp hub_targets.cpp image_targets.cpp
          einsum_target.cpp packed_targets.cpp
  LIBRARIES ramet::train TIFF::TIFF WebP::webp ZLIB::ZLIB miniz::miniz zstd::libzstd_shared)
if(TARGET ramet_parquet)
  add_dependencies(fuzzing_tests ramet_parquet)
endif()
