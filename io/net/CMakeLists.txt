# libramet_net.so, which the layer io loads for the first download.

find_package(CURL 7.85 QUIET)
find_package(OpenSSL 3 QUIET COMPONENTS Crypto)
if(NOT CURL_FOUND OR NOT OpenSSL_FOUND)
  message(STATUS "libcurl or OpenSSL was not found, so hf:// paths work only from the cache")
  ramet_leave_out(io/net/net.cpp)
  return()
endif()

add_library(ramet_net MODULE net.cpp)
ramet_configure_target(ramet_net)
target_compile_definitions(ramet_net PRIVATE RAMET_VERSION="${PROJECT_VERSION}")
target_link_libraries(ramet_net PRIVATE ramet::io fmt::fmt CURL::libcurl OpenSSL::Crypto)
add_dependencies(ramet_program ramet_net)

set_target_properties(ramet_net PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/ramet")
install(TARGETS ramet_net RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
if(NOT RAMET_RUNTIME_FOLDER)
  set_target_properties(ramet_net PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
elseif(EXISTS "${RAMET_RUNTIME_FOLDER}/../ssl/cacert.pem")
  # The libcurl that is carried along would look for these in the environment.
  file(REAL_PATH "${RAMET_RUNTIME_FOLDER}/../ssl/cacert.pem" certificates)
  install(FILES "${certificates}" RENAME cacert.pem DESTINATION "${CMAKE_INSTALL_LIBDIR}/ramet")
endif()
