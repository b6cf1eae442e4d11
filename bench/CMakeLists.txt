find_package(benchmark CONFIG REQUIRED)

add_executable(microbenchmarks microbenchmarks.cpp)
target_link_libraries(microbenchmarks PRIVATE blocq_internal benchmark::benchmark)

add_executable(saturating_baseline saturating_baseline.cpp)
target_link_libraries(saturating_baseline PRIVATE blocq_internal blocq_onednn)

add_executable(peak peak.cpp)
target_link_libraries(peak PRIVATE blocq_internal)

add_executable(bandwidth bandwidth.cpp)
target_link_libraries(bandwidth PRIVATE blocq_base)

target_compile_options(microbenchmarks PRIVATE -O1)
target_compile_options(saturating_baseline PRIVATE -O1)
