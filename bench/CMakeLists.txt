add_executable(bench_clone clone.cpp)
ramet_configure_target(bench_clone)
target_link_libraries(bench_clone PRIVATE ramet::ramet fmt::fmt)
