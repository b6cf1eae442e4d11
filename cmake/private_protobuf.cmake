# Gives libblocq its own copies of ONNX's and protobuf's shared libraries, in which every symbol has another name.
#
# Other packages, such as PyTorch, bring other versions of these libraries into the process. The loader would bind
# the two versions to each other wherever a symbol is global or "unique", and the later one would crash.
# Static libraries need none of this, since exports.map hides their symbols.

set(shared_libraries "")
foreach(target IN ITEMS protobuf::libprotobuf ONNX::onnx_proto ONNX::onnx)
  if(TARGET ${target})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "SHARED_LIBRARY")
      get_target_property(file ${target} LOCATION)
      list(APPEND shared_libraries "${file}")
    endif()
  endif()
endforeach()
if(NOT shared_libraries)
  return()
endif()

function(blocq_patchelf_can_rename result program)
  execute_process(COMMAND "${program}" --help OUTPUT_VARIABLE help ERROR_VARIABLE help)
  if(NOT help MATCHES "--rename-dynamic-symbols")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(BLOCQ_PATCHELF patchelf VALIDATOR blocq_patchelf_can_rename)
if(NOT BLOCQ_PATCHELF)
  message(WARNING "Without patchelf 0.18 or newer, Blocq may crash in a process that has another version of protobuf")
  return()
endif()

function(blocq_output_of result)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

set(new_names "")
set(new_needs "")
set(search_path "$ORIGIN")
foreach(library IN LISTS shared_libraries)
  blocq_output_of(symbols "${CMAKE_NM}" --dynamic --defined-only "${library}")
  string(REGEX REPLACE "@[^\n]*" "" symbols "${symbols}")
  string(REGEX MATCHALL "[^ \n]+\n" symbols "${symbols}\n")
  list(FILTER symbols INCLUDE REGEX "google|onnx|2pb")
  list(TRANSFORM symbols REPLACE "(.*)\n" "\\1 \\1.blocq\n")
  list(APPEND new_names ${symbols})
  blocq_output_of(soname "${BLOCQ_PATCHELF}" --print-soname "${library}")
  list(APPEND new_needs --replace-needed "${soname}" "libblocq-${soname}")
  # The copies still need the libraries that the originals had beside them.
  cmake_path(GET library PARENT_PATH folder)
  string(APPEND search_path ":${folder}")
endforeach()
list(REMOVE_DUPLICATES new_names)
list(JOIN new_names "" new_names)
set(names_file "${PROJECT_BINARY_DIR}/private_protobuf_names.txt")
file(CONFIGURE OUTPUT "${names_file}" CONTENT "${new_names}" @ONLY)

set(copies "")
foreach(library IN LISTS shared_libraries)
  blocq_output_of(soname "${BLOCQ_PATCHELF}" --print-soname "${library}")
  set(copy "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/blocq/libblocq-${soname}")
  add_custom_command(OUTPUT "${copy}" DEPENDS "${library}" "${names_file}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/blocq"
    COMMAND "${BLOCQ_PATCHELF}" --rename-dynamic-symbols "${names_file}" --output "${copy}" "${library}"
    COMMAND "${BLOCQ_PATCHELF}" ${new_needs} "${copy}"
    COMMAND "${BLOCQ_PATCHELF}" --set-soname "libblocq-${soname}" "${copy}"
    COMMAND "${BLOCQ_PATCHELF}" --force-rpath --set-rpath "${search_path}" "${copy}")
  list(APPEND copies "${copy}")
endforeach()
add_custom_target(blocq_private_protobuf DEPENDS ${copies})
add_dependencies(blocq blocq_private_protobuf)

add_custom_command(TARGET blocq POST_BUILD VERBATIM
  COMMAND "${BLOCQ_PATCHELF}" --rename-dynamic-symbols "${names_file}" "$<TARGET_FILE:blocq>"
  COMMAND "${BLOCQ_PATCHELF}" ${new_needs} "$<TARGET_FILE:blocq>")
set_property(TARGET blocq APPEND PROPERTY LINK_DEPENDS "${names_file}")
set_property(TARGET blocq APPEND PROPERTY BUILD_RPATH "$ORIGIN/blocq")
set_property(TARGET blocq APPEND PROPERTY INSTALL_RPATH "$ORIGIN/blocq")

install(FILES ${copies} DESTINATION "${CMAKE_INSTALL_LIBDIR}/blocq" COMPONENT cpp)
install(FILES ${copies} DESTINATION blocq/lib/blocq COMPONENT python EXCLUDE_FROM_ALL)
