set(jinja
  jinja/budget.cpp jinja/expression_parser.cpp jinja/filters.cpp jinja/lexer.cpp jinja/methods.cpp jinja/operators.cpp
  jinja/printing.cpp jinja/statement_parser.cpp jinja/template.cpp jinja/text.cpp jinja/value.cpp)

ramet_add_layer(data
  SOURCES
    batch.cpp byte_inputs.cpp checks.cpp dataset.cpp key_counts.cpp loader.cpp overlap.cpp sampler.cpp split.cpp
    synthetic.cpp workers.cpp
    arrays/array_dataset.cpp arrays/arrays.cpp arrays/column.cpp
    chat/chat_template.cpp chat/chat_text.cpp chat/conversation.cpp chat/json_lines.cpp chat/line_forms.cpp
    chat/remarks.cpp
    chat/sample_encoder.cpp chat/samples.cpp chat/scored_turns.cpp chat/sequences.cpp
    images/augment.cpp images/image_folder.cpp images/listing.cpp images/suggest.cpp images/transform.cpp
    images/verify.cpp
    ${jinja}
    images/effects.cpp images/label_table.cpp images/labels.cpp images/layout.cpp images/mask_encoding.cpp
    images/masks.cpp images/mixing.cpp images/pairing.cpp images/sources.cpp
    images/file_column.cpp images/likeliest.cpp images/quantities.cpp
    table/bins.cpp
    table/categories.cpp table/cells.cpp table/dataset.cpp table/fit.cpp table/suggest.cpp
    table/json_table.cpp table/table_file.cpp
    table/series.cpp table/window_dataset.cpp table/windows.cpp
    images/split_facts.cpp split_kinds.cpp table/split_column.cpp
    table/label_columns.cpp
    texts/framing.cpp texts/suggest.cpp
    texts/text_dataset.cpp texts/text_rows.cpp texts/text_targets.cpp
    table/date_parts.cpp table/dates.cpp table/words.cpp
    text/completions.cpp text/corpus.cpp text/passages.cpp text/text.cpp
    tokenizer/added_tokens.cpp tokenizer/assembly.cpp tokenizer/bpe.cpp tokenizer/byte_spellings.cpp tokenizer/parts.cpp
    tokenizer/bert_characters.cpp tokenizer/word_piece.cpp
    tokenizer/decoder.cpp tokenizer/gguf_vocabulary.cpp tokenizer/stages_json.cpp
    tokenizer/pattern.cpp tokenizer/splitter.cpp tokenizer/tokenizer.cpp tokenizer/tokenizer_json.cpp
  HEADERS
    arrays.h augment.h batch.h completions.h dataset.h image_folder.h loader.h sampler.h split.h synthetic.h table.h text.h
    tokenizer.h
  USES core io
  LIBRARIES nlohmann_json::nlohmann_json ramet_oniguruma Threads::Threads)

# Only the loops over pixels and arrays gain from the vectoriser.
target_compile_options(ramet_data PRIVATE $<$<CONFIG:Release>:-O2>)
file(GLOB vectorised arrays/*.cpp images/*.cpp)
set_source_files_properties(${vectorised} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# Tokenising takes most of a chat's time, and optimising these harder only lengthens the build.
file(GLOB chat chat/*.cpp)
set_source_files_properties(${chat} ${jinja} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
