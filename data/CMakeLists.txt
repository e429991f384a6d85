ramet_add_layer(data
  SOURCES
    array_dataset.cpp arrays.cpp batch.cpp column.cpp corpus.cpp dataset.cpp loader.cpp sampler.cpp split.cpp
    synthetic.cpp text.cpp tokenizer.cpp
    tokenizer/added_tokens.cpp tokenizer/bpe.cpp tokenizer/splitter.cpp tokenizer/tokenizer_json.cpp
  HEADERS arrays.h batch.h dataset.h loader.h sampler.h split.h synthetic.h text.h tokenizer.h
  USES core io
  LIBRARIES nlohmann_json::nlohmann_json PCRE2::8BIT Threads::Threads)
