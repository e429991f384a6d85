ramet_add_layer(
  onnx
  SOURCES call.cpp
          export.cpp
          formulas.cpp
          graph.cpp
          mappings/elementwise.cpp
          mappings/layers.cpp
          mappings/recurrent.cpp
          mappings/ordering.cpp
          mappings/reductions.cpp
          mappings/shapes.cpp
          mappings/spatial.cpp
          probes.cpp
          text.cpp
          trace.cpp
  HEADERS export.h
  USES core nn io)

# No inner loop lives here, and optimising harder only lengthens the build.
target_compile_options(ramet_onnx PRIVATE $<$<CONFIG:Release>:-Og>)
