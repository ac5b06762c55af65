# The program schema: rocefuzz_proto for C, and program.desc for the rocefuzz command.

find_program(PROTOC protoc REQUIRED)
find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)
# The packaged static library: an instrumented decoder would fill the corpus with noise.
find_library(PROTOBUF_C_LIBRARY NAMES libprotobuf-c.a protobuf-c REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
set(generated)
foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME_WE)
  list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c.c
                        ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c.h)
endforeach()

set(share ${PROJECT_BINARY_DIR}/share/rocefuzz)
add_custom_command(
  OUTPUT ${generated} ${share}/program.desc
  COMMAND ${CMAKE_COMMAND} -E make_directory ${share}
  COMMAND ${PROTOC} --plugin=protoc-gen-c=${PROTOC_GEN_C} -I${CMAKE_CURRENT_SOURCE_DIR}
          --c_out=${CMAKE_CURRENT_BINARY_DIR} --include_imports
          --descriptor_set_out=${share}/program.desc ${schemas}
  DEPENDS ${schemas}
  COMMENT "Compiling the program schema"
  VERBATIM)
add_custom_target(rocefuzz_generated DEPENDS ${generated} ${share}/program.desc)

add_library(rocefuzz_proto STATIC ${generated})
add_dependencies(rocefuzz_proto rocefuzz_generated)
target_include_directories(rocefuzz_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rocefuzz_proto PUBLIC ${PROTOBUF_C_LIBRARY})
# Generated code only copies default values, and every decoded message pays for that.
target_compile_options(rocefuzz_proto PRIVATE -fno-sanitize=address,undefined)
