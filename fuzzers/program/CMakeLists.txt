file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(rocefuzz_program STATIC ${sources})
target_link_libraries(rocefuzz_program PUBLIC rocefuzz_sim rocefuzz_proto)
