# Most of a source's compile time goes into headers and the templates that its neighbours also use. So the sources of
# a folder are compiled a few at a time as one unit, and their private names must differ. CMake's own UNITY_BUILD
# cannot join sources that have options of their own.

set(RAMET_BUILD_ALONE "" CACHE STRING "A regular expression for the sources that get a compiler call of their own")

# These are precompiled. Our own headers stay out, since a change to one would rebuild everything.
set(RAMET_COMMON_HEADERS
  <algorithm> <any> <array> <atomic> <charconv> <chrono> <cmath> <condition_variable> <deque> <filesystem> <functional>
  <map> <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <sstream> <string> <thread> <unordered_map>
  <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

# Sets `result` to a key that the sources of one unit share, or to nothing for a source that is compiled alone.
function(ramet_unit_key source result)
  set(kind plain)
  set(${result} "" PARENT_SCOPE)
  if(NOT source MATCHES "\\.cpp$" OR (RAMET_BUILD_ALONE AND source MATCHES "${RAMET_BUILD_ALONE}"))
    return()
  endif()
  # A macro that stays defined would change the sources after it. Highway's kernels all have the same one.
  file(STRINGS "${source}" directives REGEX "^#(define|undef) ")
  if(directives MATCHES "#define HWY_TARGET_INCLUDE [^#]*$")
    set(kind highway)
  elseif(directives MATCHES "#define [^#]*$")
    return()
  endif()
  foreach(property COMPILE_DEFINITIONS SKIP_PRECOMPILE_HEADERS SKIP_UNITY_BUILD_INCLUSION)
    get_source_file_property(value "${source}" ${property})
    if(value)
      return()
    endif()
  endforeach()
  cmake_path(GET source PARENT_PATH folder)
  get_source_file_property(options "${source}" COMPILE_OPTIONS)
  string(MD5 key "${folder} ${options}")
  set(${result} ${kind}${key} PARENT_SCOPE)
endfunction()

# Writes the unit that includes `sources`, and sets `result` to its path. It is named after the first of them.
function(ramet_write_unit target key sources result)
  list(GET sources 0 first)
  cmake_path(RELATIVE_PATH first OUTPUT_VARIABLE name)
  set(unit "${CMAKE_CURRENT_BINARY_DIR}/units/${target}/${name}")
  cmake_path(GET unit PARENT_PATH folder)
  # GCC takes an included source for a header, where a type of an anonymous namespace would be a fault.
  set(text "#ifndef __clang__\n#pragma GCC diagnostic ignored \"-Wsubobject-linkage\"\n#endif\n")
  # Highway includes a file again for each instruction set. Here that is the unit, whatever its sources say.
  set(again "")
  if(key MATCHES "^highway")
    set(again "#undef HWY_TARGET_INCLUDE\n#define HWY_TARGET_INCLUDE \"units/${target}/${name}\"\n")
    string(APPEND text "${again}#include <hwy/foreach_target.h>\n")
    target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  foreach(source IN LISTS sources)
    # With relative paths, checkouts share the compiler's cache.
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${folder}")
    string(APPEND text "#include \"${source}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT "${unit}" CONTENT "${text}${again}" @ONLY)
  get_source_file_property(options "${first}" COMPILE_OPTIONS)
  if(options)
    set_source_files_properties("${unit}" PROPERTIES COMPILE_OPTIONS "${options}")
  endif()
  set(${result} "${unit}" PARENT_SCOPE)
endfunction()

function(ramet_join_sources target)
  set(most_in_a_unit 24)
  set(most_kernels_in_a_unit 7)
  set(fewest_to_precompile 4)

  get_target_property(sources ${target} SOURCES)
  set(keys "")
  set(compiled "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    ramet_unit_key("${source}" key)
    if(key)
      list(APPEND keys ${key})
      list(APPEND sources_${key} "${source}")
    else()
      list(APPEND compiled "${source}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES keys)

  foreach(key IN LISTS keys)
    list(SORT sources_${key})
    list(LENGTH sources_${key} count)
    set(most ${most_in_a_unit})
    if(key MATCHES "^highway")
      set(most ${most_kernels_in_a_unit})
    endif()
    math(EXPR units "(${count} - 1) / ${most} + 1")
    math(EXPR size "(${count} - 1) / ${units} + 1")
    math(EXPR last "${count} - 1")
    foreach(first RANGE 0 ${last} ${size})
      list(SUBLIST sources_${key} ${first} ${size} unit)
      if(unit MATCHES ";")
        ramet_write_unit(${target} ${key} "${unit}" unit)
      endif()
      list(APPEND compiled "${unit}")
    endforeach()
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${compiled})

  list(FILTER compiled INCLUDE REGEX "\\.cpp$")
  list(LENGTH compiled count)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  get_target_property(shares_headers ${target} PRECOMPILE_HEADERS_REUSE_FROM)
  if(count GREATER_EQUAL fewest_to_precompile AND "fmt::fmt" IN_LIST libraries AND NOT shares_headers)
    target_precompile_headers(${target} PRIVATE ${RAMET_COMMON_HEADERS})
  endif()
endfunction()

# It waits for the end of the folder, by when the target has all its sources, and they their options.
function(ramet_build_in_units target)
  cmake_language(EVAL CODE "cmake_language(DEFER CALL ramet_join_sources ${target})")
endfunction()
