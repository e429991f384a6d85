find_package(Threads REQUIRED)
find_package(dnnl 3 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(CLI11 2 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(zstd CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)
find_package(Crc32c CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG 1.6.32 REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(WebP CONFIG REQUIRED)
find_package(FastFloat CONFIG REQUIRED)
find_package(dlpack CONFIG REQUIRED)  # Its package says 0.6 whatever the release.
find_package(utf8proc CONFIG REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Oniguruma comes with no CMake package.
find_path(ONIGURUMA_INCLUDE_DIR oniguruma.h REQUIRED)
find_library(ONIGURUMA_LIBRARY onig REQUIRED)
add_library(ramet_oniguruma UNKNOWN IMPORTED)
set_target_properties(ramet_oniguruma PROPERTIES IMPORTED_LOCATION "${ONIGURUMA_LIBRARY}"
                                                 INTERFACE_INCLUDE_DIRECTORIES "${ONIGURUMA_INCLUDE_DIR}")

# iconv is part of the C library, but where GNU libiconv is installed its header hides that one.
find_library(ICONV_LIBRARY iconv)
add_library(ramet_iconv INTERFACE IMPORTED)
if(ICONV_LIBRARY)
  target_link_libraries(ramet_iconv INTERFACE "${ICONV_LIBRARY}")
endif()

# Libraries from conda-forge need the C++ runtime that lies beside them, which is newer than most compilers'.
get_target_property(dnnl_library DNNL::dnnl LOCATION)
cmake_path(GET dnnl_library PARENT_PATH dnnl_folder)
if(EXISTS "${dnnl_folder}/libstdc++.so")
  set(RAMET_RUNTIME_FOLDER "${dnnl_folder}")
endif()
