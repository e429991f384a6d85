ramet_add_layer(io
  SOURCES
    arrays/float8.cpp arrays/idx.cpp arrays/npy.cpp arrays/npy_header.cpp arrays/safetensors.cpp
    arrays/safetensors_header.cpp arrays/stored_array.cpp arrays/tensor_pieces.cpp
    files/atomic.cpp files/buffered_folder.cpp files/cache.cpp files/checksum.cpp files/folder_lock.cpp files/gzip.cpp
    files/input_file.cpp files/mapped_file.cpp files/posix.cpp files/unfinished.cpp files/walk.cpp
    gguf/blocks.cpp gguf/writer.cpp
    images/image.cpp images/jpeg.cpp images/png.cpp
    images/png_writer.cpp images/tiff.cpp images/webp.cpp
    arrays/npz.cpp files/part_library.cpp files/unpack.cpp text/other_formats.cpp
    net/load.cpp parquet/load.cpp
    proto/event_log.cpp proto/onnx.cpp
    text/characters.cpp
    text/date_text.cpp
    text/converter.cpp text/csv.cpp text/csv_layout.cpp text/csv_records.cpp text/json_limits.cpp text/number_text.cpp
    text/text.cpp text/unicode.cpp
  HEADERS atomic.h checksum.h csv.h files.h folder_lock.h idx.h image.h npy.h safetensors.h
  USES core
  LIBRARIES
    Crc32c::crc32c FastFloat::fast_float JPEG::JPEG miniz::miniz nlohmann_json::nlohmann_json PNG::PNG ramet_iconv
    TIFF::TIFF WebP::webpdemux
    utf8proc::utf8proc ZLIB::ZLIB zstd::libzstd_shared ${CMAKE_DL_LIBS})
target_include_directories(ramet_io SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
set_source_files_properties(proto/onnx.cpp PROPERTIES COMPILE_DEFINITIONS RAMET_VERSION="${PROJECT_VERSION}")
set_source_files_properties(gguf/blocks.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)
