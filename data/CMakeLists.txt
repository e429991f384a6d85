ramet_add_layer(data
  SOURCES
    array_dataset.cpp arrays.cpp batch.cpp column.cpp dataset.cpp loader.cpp sampler.cpp split.cpp synthetic.cpp
  HEADERS arrays.h batch.h dataset.h loader.h sampler.h split.h synthetic.h
  USES core io
  LIBRARIES Threads::Threads)
