ramet_add_layer(core SOURCES check.cpp)
