# libramet_mpi.so, which the core loads under mpirun or srun. MPI_HOME chooses a cluster's own MPI.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "MPI was not found, so a run cannot span processes")
  ramet_leave_out(core/mpi)
  return()
endif()

add_library(ramet_mpi MODULE mpi.cpp)
ramet_configure_target(ramet_mpi)
target_link_libraries(ramet_mpi PRIVATE ramet::core fmt::fmt MPI::MPI_CXX)
add_dependencies(ramet_product ramet_mpi)

# MPI is not carried along: it has to be the one whose launcher starts the processes.
if(RAMET_RUNTIME_FOLDER)
  string(FIND "${MPI_CXX_LINK_FLAGS}" "${RAMET_RUNTIME_FOLDER}" names_environment)
  if(names_environment GREATER -1)
    # These flags would leave the environment's path in the installed library.
    set_property(TARGET MPI::MPI_CXX PROPERTY INTERFACE_LINK_OPTIONS "")
  endif()
endif()
set_target_properties(ramet_mpi PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/ramet")
install(TARGETS ramet_mpi LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
