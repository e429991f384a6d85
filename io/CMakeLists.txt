ramet_add_layer(io
  SOURCES
    atomic.cpp cache.cpp checksum.cpp csv.cpp csv_layout.cpp csv_records.cpp event_log.cpp float8.cpp
    folder_lock.cpp gzip.cpp idx.cpp image.cpp input_file.cpp jpeg.cpp npy.cpp npy_header.cpp number_text.cpp
    onnx.cpp png.cpp posix.cpp safetensors.cpp safetensors_header.cpp stored_array.cpp text.cpp unicode.cpp
    json_limits.cpp walk.cpp buffered_folder.cpp mapped_file.cpp tensor_pieces.cpp unfinished.cpp
  HEADERS atomic.h checksum.h csv.h files.h folder_lock.h idx.h image.h npy.h safetensors.h
  USES core
  LIBRARIES
    Crc32c::crc32c FastFloat::fast_float JPEG::JPEG nlohmann_json::nlohmann_json PNG::PNG ramet_iconv
    utf8proc::utf8proc ZLIB::ZLIB)
target_include_directories(ramet_io SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
set_source_files_properties(onnx.cpp PROPERTIES COMPILE_DEFINITIONS RAMET_VERSION="${PROJECT_VERSION}")
