ramet_add_layer(io
  SOURCES
    atomic.cpp cache.cpp checksum.cpp folder_lock.cpp gzip.cpp idx.cpp input_file.cpp npy.cpp npy_header.cpp
    onnx.cpp posix.cpp
    safetensors.cpp safetensors_header.cpp stored_array.cpp text.cpp unicode.cpp walk.cpp
  HEADERS atomic.h checksum.h files.h folder_lock.h idx.h npy.h safetensors.h
  USES core
  LIBRARIES nlohmann_json::nlohmann_json ramet_iconv utf8proc::utf8proc ZLIB::ZLIB)
target_include_directories(ramet_io SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
set_source_files_properties(onnx.cpp PROPERTIES COMPILE_DEFINITIONS RAMET_VERSION="${PROJECT_VERSION}")
