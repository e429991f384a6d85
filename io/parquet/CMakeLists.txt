# libramet_parquet.so, which the layer io loads for the first Parquet file.

# Arrow's package takes a version to mean that major one alone.
find_package(Parquet CONFIG QUIET)
if(NOT Parquet_FOUND OR Parquet_VERSION VERSION_LESS 22)
  message(STATUS "Apache Arrow 22 or later was not found, so Parquet files cannot be read")
  ramet_leave_out(io/parquet/pandas.cpp io/parquet/parquet.cpp io/parquet/values.cpp)
  return()
endif()

add_library(ramet_parquet MODULE pandas.cpp parquet.cpp values.cpp)
ramet_configure_layer(ramet_parquet)
target_precompile_headers(ramet_parquet REUSE_FROM ramet_common_headers)
# Arrow does the heavy work, and optimising harder only lengthens the build.
target_compile_options(ramet_parquet PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(ramet_parquet PRIVATE ramet::io nlohmann_json::nlohmann_json Parquet::parquet_shared)
add_dependencies(ramet_program ramet_parquet)

set_target_properties(ramet_parquet PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/ramet")
install(TARGETS ramet_parquet RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
if(NOT RAMET_RUNTIME_FOLDER)
  set_target_properties(ramet_parquet PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
