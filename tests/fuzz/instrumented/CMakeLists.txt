# The fuzzer, built by clang beside the ordinary build. Only the parsers are compiled again, with coverage and
# sanitizers. They take the place of their twins in the ordinary libraries, which supply all else.
cmake_minimum_required(VERSION 3.28)
project(ramet_fuzzer LANGUAGES CXX)

cmake_path(SET root NORMALIZE "${PROJECT_SOURCE_DIR}/../../../")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

set(sources
  core/ops/einsum core/ops/einsum_equation tests/fuzz/einsum_target
  io/arrays/float8 io/arrays/idx io/arrays/npy io/arrays/npy_header io/arrays/safetensors io/arrays/safetensors_header
  io/arrays/stored_array io/files/gzip io/files/input_file io/text/converter io/text/csv io/text/csv_layout
  io/text/csv_records io/text/json_limits io/text/number_text io/text/text io/text/unicode
  io/text/characters data/jinja/budget data/jinja/expression_parser data/jinja/filters data/jinja/lexer data/jinja/methods
  data/jinja/operators data/jinja/printing data/jinja/statement_parser data/jinja/template data/jinja/text data/jinja/value
  data/chat/chat_template data/chat/chat_text data/chat/conversation data/chat/json_lines data/chat/line_forms
  data/chat/sample_encoder data/chat/samples data/chat/scored_turns tests/fuzz/chat_targets
  io/images/image io/images/png io/images/tiff io/images/webp data/images/label_table data/images/labels
  data/images/pairing tests/fuzz/image_targets
  data/table/label_columns data/texts/framing data/texts/text_dataset data/texts/text_rows
  data/texts/text_targets data/tokenizer/bert_characters data/tokenizer/word_piece
  io/arrays/npz io/files/unpack io/text/other_formats data/table/json_table data/table/table_file tests/fuzz/packed_targets
  data/key_counts data/overlap data/table/cells data/table/dataset data/table/fit data/tokenizer/added_tokens
  data/tokenizer/assembly data/tokenizer/bpe data/tokenizer/byte_spellings data/tokenizer/parts data/tokenizer/pattern
  data/tokenizer/splitter data/tokenizer/tokenizer data/tokenizer/tokenizer_json
  train/config/container_types train/config/json train/config/json_text train/config/registry train/config/scalar_types
  train/config/sources train/experiment/experiment train/experiment/sample_layout train/hugging_face/files train/hugging_face/tokenizer_settings
  train/hub/address train/hub/listing train/hugging_face/adapter_config tests/fuzz/hub_targets
  train/hugging_face/image_processor train/hugging_face/labels
  train/run/checkpoint train/run/export_metadata train/run/sample_record train/run/scores
  tests/fuzz/array_targets tests/fuzz/entry_points tests/fuzz/run_targets tests/fuzz/text_targets)
list(TRANSFORM sources REPLACE ".+" "${root}\\0.cpp")
add_executable(fuzzer ${sources})

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_features(fuzzer PRIVATE cxx_std_20)
target_compile_definitions(fuzzer PRIVATE _GLIBCXX_ASSERTIONS FMT_SHARED)
target_compile_options(fuzzer PRIVATE -O1 -gline-tables-only -fno-omit-frame-pointer ${sanitizers})
target_precompile_headers(fuzzer PRIVATE <algorithm> <filesystem> <functional> <memory> <fmt/ranges.h>)
# The system's C library, which the ordinary libraries need, may be newer than the one that clang comes with.
target_link_options(fuzzer PRIVATE ${sanitizers} LINKER:--allow-shlib-undefined)
target_include_directories(fuzzer PRIVATE "${root}tests")
target_include_directories(fuzzer SYSTEM PRIVATE "${root}.env/build/include" "${root}.env/build/include/miniz")
target_link_directories(fuzzer PRIVATE "${root}build/lib" "${root}.env/build/lib")
foreach(layer train data onnx models optim nn io core)
  target_include_directories(fuzzer PRIVATE "${root}build/include/${layer}")
  target_link_libraries(fuzzer PRIVATE ramet_${layer})
endforeach()
target_link_libraries(fuzzer PRIVATE fmt iconv onig png tiff utf8proc webp webpdemux z miniz zstd)

# Optimising instrumented JSON code takes several times as long as compiling it.
list(FILTER sources INCLUDE REGEX "/(data/tokenizer|train/|tests/)")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
