include(GNUInstallDirs)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

include(RametUnity)

# Settings for every target of our own.
function(ramet_configure_target target)
  ramet_build_in_units(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${RAMET_WERROR}>:-Werror>)
  # GCC would spend a twentieth of its time on collecting garbage. scripts/jobs.sh leaves room for this heap.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=786432>)
  if(RAMET_RUNTIME_FOLDER)
    target_link_directories(${target} PUBLIC "$<BUILD_INTERFACE:${RAMET_RUNTIME_FOLDER}>")
  endif()
endfunction()

# The layers share one precompiled header, so they must all have its settings.
function(ramet_configure_layer target)
  ramet_configure_target(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -fno-math-errno $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # GCC would clear each `Dims` with `rep stos`, which takes longer to start than the C library to finish.
    target_compile_options(${target} PRIVATE -mstringop-strategy=libcall)
  endif()
  target_compile_options(${target} PRIVATE -fno-plt)
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads)
endfunction()

add_library(ramet_common_headers OBJECT "${CMAKE_CURRENT_LIST_DIR}/common_headers.cpp")
ramet_configure_layer(ramet_common_headers)
target_precompile_headers(ramet_common_headers PRIVATE ${RAMET_COMMON_HEADERS})

# ramet_add_layer(<name> SOURCES ... [HEADERS installed...] [USES layers...] [LIBRARIES private...])
#
# Makes the library ramet::<name> from the current folder. Its include folder links ramet/<name> to that folder
# and nothing else, so including a layer that is not in USES fails to compile.
function(ramet_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;HEADERS;USES;LIBRARIES")
  set(target ramet_${name})
  set(include_folder "${PROJECT_BINARY_DIR}/include/${name}")
  file(MAKE_DIRECTORY "${include_folder}/ramet")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${include_folder}/ramet/${name}" SYMBOLIC)

  add_library(${target} SHARED ${layer_SOURCES})
  add_library(ramet::${name} ALIAS ${target})
  ramet_configure_layer(${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_precompile_headers(${target} REUSE_FROM ramet_common_headers)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${include_folder}>"
                                              "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  list(TRANSFORM layer_USES PREPEND ramet::)
  target_link_libraries(${target} PUBLIC ${layer_USES} PRIVATE ${layer_LIBRARIES})

  foreach(header IN LISTS layer_HEADERS)
    cmake_path(GET header PARENT_PATH subfolder)
    install(FILES ${header} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/ramet/${name}/${subfolder}")
  endforeach()
  set_property(GLOBAL APPEND PROPERTY RAMET_LAYERS ${target})
endfunction()

# ramet_leave_out(<files or folders, from the project's root>...) tells the linter that an optional part is not
# built here, so that it does not take those sources for forgotten ones.
file(WRITE "${PROJECT_BINARY_DIR}/left_out.txt" "")
function(ramet_leave_out)
  list(JOIN ARGN "\n" lines)
  file(APPEND "${PROJECT_BINARY_DIR}/left_out.txt" "${lines}\n")
endfunction()
