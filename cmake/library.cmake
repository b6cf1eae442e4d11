# Vector code is compiled for the baseline, for AVX2 and for AVX-512, and picked at run time.
add_library(blocq_highway INTERFACE)
target_link_libraries(blocq_highway INTERFACE hwy::hwy)
target_compile_definitions(blocq_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE)")

# Layers that run once per model are optimized less, which halves their build time.
blocq_add_layer(base src/base OPTIMIZE -O2 USES Threads::Threads blocq_highway)
blocq_add_layer(cpu src/cpu OPTIMIZE -O1 DEPENDS base)
blocq_add_layer(ir src/ir OPTIMIZE -O1 DEPENDS base)
blocq_add_layer(layout src/layout OPTIMIZE -O2 DEPENDS base)
blocq_add_layer(simd src/simd OPTIMIZE -O2 DEPENDS base USES blocq_highway)
blocq_add_layer(ops src/ops OPTIMIZE -O2 DEPENDS ir layout simd)
blocq_add_layer(import src/import OPTIMIZE -O1 DEPENDS ops USES ONNX::onnx protobuf::libprotobuf)
# Under the thread sanitizer, protobuf's headers give each message a member that the prebuilt libonnx lacks.
target_compile_options(blocq_import PRIVATE -fno-sanitize=thread)
blocq_add_layer(io src/io OPTIMIZE -O1 DEPENDS import USES "${LIBZIP_LIBRARY}")
target_include_directories(blocq_io SYSTEM PRIVATE "${LIBZIP_INCLUDE_DIR}")
blocq_add_layer(rewrite src/rewrite OPTIMIZE -O1 DEPENDS ops)
blocq_add_layer(simplify src/simplify OPTIMIZE -O1 DEPENDS rewrite)
blocq_add_layer(partition partition OPTIMIZE -O1 DEPENDS simplify)
blocq_add_layer(step runtime/step OPTIMIZE -O2 DEPENDS partition)
blocq_add_layer(micro runtime/micro OPTIMIZE -O2 DEPENDS cpu step USES blocq_highway)
blocq_add_layer(kernels runtime/kernels OPTIMIZE -O2 DEPENDS micro USES blocq_highway)
blocq_add_layer(dnnl runtime/dnnl OPTIMIZE -O2 DEPENDS kernels USES blocq_onednn)
blocq_add_layer(fallback runtime/fallback OPTIMIZE -O2 DEPENDS step)
blocq_add_layer(plan runtime/plan OPTIMIZE -O2 DEPENDS dnnl fallback)
blocq_add_layer(report runtime/report OPTIMIZE -O1 DEPENDS plan USES nlohmann_json::nlohmann_json)
blocq_add_layer(compiled runtime/compiled OPTIMIZE -O2 DEPENDS partition)
blocq_add_layer(session runtime/session OPTIMIZE -O2 DEPENDS report compiled io USES blocq_highway)
blocq_add_layer(compare runtime/compare OPTIMIZE -O2 DEPENDS session)
blocq_add_layer(c_api hosts/c OPTIMIZE -O1 DEPENDS base)
target_include_directories(blocq_compiled SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
set_source_files_properties(runtime/session/info.cpp PROPERTIES COMPILE_DEFINITIONS BLOCQ_VERSION="${PROJECT_VERSION}")
get_property(layers DIRECTORY PROPERTY BLOCQ_LAYERS)

add_library(blocq SHARED)
add_library(blocq::blocq ALIAS blocq)
target_link_libraries(blocq PRIVATE ${layers})
target_include_directories(blocq PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_compile_features(blocq PUBLIC cxx_std_20)
# Workers outlive every session, so the code that they run must stay when a host unloads the library.
target_link_options(blocq PRIVATE "LINKER:-z,nodelete" "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map")
set_target_properties(blocq PROPERTIES LINK_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/exports.map")

# Every layer's headers and objects, for tests and microbenchmarks. Operators register themselves, so the objects
# are linked whole.
add_library(blocq_internal INTERFACE)
target_link_libraries(blocq_internal INTERFACE ${layers})
foreach(layer IN LISTS layers)
  target_link_libraries(blocq_internal INTERFACE $<TARGET_OBJECTS:${layer}>)
endforeach()
