add_library(fuzz_targets OBJECT targets.cpp)
target_link_libraries(fuzz_targets PRIVATE blocq_session)

add_executable(fuzz_replay_test replay_test.cpp)
target_link_libraries(fuzz_replay_test PRIVATE fuzz_targets blocq_internal GTest::gtest_main)
add_test(NAME fuzz_replay COMMAND fuzz_replay_test WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")

if(BLOCQ_BUILD_FUZZERS)
  foreach(target onnx compiled tensors layout)
    add_executable(fuzz_${target} entry.cpp)
    target_compile_definitions(fuzz_${target} PRIVATE BLOCQ_FUZZ_TARGET=${target})
    target_link_libraries(fuzz_${target} PRIVATE fuzz_targets blocq_internal)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
  endforeach()
  target_sources(fuzz_onnx PRIVATE onnx_mutator.cpp)
  target_link_libraries(fuzz_onnx PRIVATE ONNX::onnx protobuf::libprotobuf)
  # Coverage of the mutator would only mislead the fuzzer.
  set_source_files_properties(onnx_mutator.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
