# The target ramet::ramet, and the installed tree. Include it after all layers and the program.

include(CMakePackageConfigHelpers)

get_property(layers GLOBAL PROPERTY RAMET_LAYERS)
add_library(ramet_library INTERFACE)
add_library(ramet::ramet ALIAS ramet_library)
set_target_properties(ramet_library PROPERTIES EXPORT_NAME ramet)
target_link_libraries(ramet_library INTERFACE ${layers})
target_include_directories(ramet_library INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/ramet")
set(bundle_folder "${CMAKE_INSTALL_LIBDIR}/ramet")

# Relative search paths let the tree be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY "${CMAKE_INSTALL_FULL_BINDIR}"
           OUTPUT_VARIABLE bin_to_lib)
set_target_properties(${layers} PROPERTIES
  INSTALL_RPATH "$ORIGIN;$ORIGIN/ramet"
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(ramet_program PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/${bin_to_lib}/ramet")

install(TARGETS ${layers} ramet_library EXPORT ramet RUNTIME_DEPENDENCY_SET needed)
install(TARGETS ramet_program RUNTIME_DEPENDENCY_SET needed)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT ramet NAMESPACE ramet:: FILE ramet-targets.cmake DESTINATION "${package_folder}")

if(RAMET_RUNTIME_FOLDER)
  # The environment may be gone when the installed tree is used, so take along what comes from it.
  string(REGEX REPLACE "[][+.*()^$?|\\\\]" "\\\\\\0" folder_pattern "${RAMET_RUNTIME_FOLDER}")
  # Some of libcurl's libraries give their search path with a doubled slash.
  install(CODE "if(POLICY CMP0207)\n  cmake_policy(SET CMP0207 NEW)\nendif()")
  install(RUNTIME_DEPENDENCY_SET needed DESTINATION "${bundle_folder}"
          POST_INCLUDE_REGEXES "^${folder_pattern}/" POST_EXCLUDE_REGEXES ".")
  file(REAL_PATH "${RAMET_RUNTIME_FOLDER}/libstdc++.so" runtime)
  cmake_path(GET runtime FILENAME bundled_runtime)
else()
  set_target_properties(${layers} ramet_program PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

configure_package_config_file(cmake/ramet-config.cmake.in ramet-config.cmake
                              INSTALL_DESTINATION "${package_folder}" PATH_VARS bundle_folder)
write_basic_package_version_file(ramet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/ramet-config.cmake" "${PROJECT_BINARY_DIR}/ramet-config-version.cmake"
        DESTINATION "${package_folder}")

install(DIRECTORY configs examples docs DESTINATION "${CMAKE_INSTALL_DATADIR}/ramet")
install(FILES README.md DESTINATION "${CMAKE_INSTALL_DATADIR}/ramet")
install(CODE "execute_process(COMMAND \"$<TARGET_FILE:ramet_program>\" schema
                              OUTPUT_FILE \"${PROJECT_BINARY_DIR}/config.schema.json\" COMMAND_ERROR_IS_FATAL ANY)
              execute_process(COMMAND \"$<TARGET_FILE:ramet_program>\" completion bash
                              OUTPUT_FILE \"${PROJECT_BINARY_DIR}/completion.bash\" COMMAND_ERROR_IS_FATAL ANY)")
install(FILES "${PROJECT_BINARY_DIR}/config.schema.json" DESTINATION "${CMAKE_INSTALL_DATADIR}/ramet")
install(FILES "${PROJECT_BINARY_DIR}/completion.bash" RENAME ramet
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "ramet-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
  include(CPack)
endif()
