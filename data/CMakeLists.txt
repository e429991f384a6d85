ramet_add_layer(data
  SOURCES
    batch.cpp byte_inputs.cpp checks.cpp dataset.cpp key_counts.cpp loader.cpp overlap.cpp sampler.cpp split.cpp
    synthetic.cpp workers.cpp
    arrays/array_dataset.cpp arrays/arrays.cpp arrays/column.cpp
    images/augment.cpp images/image_folder.cpp images/listing.cpp images/suggest.cpp images/transform.cpp
    images/verify.cpp
    table/categories.cpp table/cells.cpp table/dataset.cpp table/fit.cpp table/suggest.cpp
    text/completions.cpp text/corpus.cpp text/passages.cpp text/text.cpp
    tokenizer/added_tokens.cpp tokenizer/assembly.cpp tokenizer/bpe.cpp tokenizer/byte_spellings.cpp tokenizer/parts.cpp
    tokenizer/decoder.cpp tokenizer/stages_json.cpp
    tokenizer/pattern.cpp tokenizer/splitter.cpp tokenizer/tokenizer.cpp tokenizer/tokenizer_json.cpp
  HEADERS
    arrays.h augment.h batch.h completions.h dataset.h image_folder.h loader.h sampler.h split.h synthetic.h table.h text.h
    tokenizer.h
  USES core io
  LIBRARIES nlohmann_json::nlohmann_json ramet_oniguruma Threads::Threads)
