file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(rocefuzz_sim STATIC ${sources})
target_link_libraries(rocefuzz_sim PUBLIC rocefuzz_headers roce ${CMAKE_DL_LIBS})
rocefuzz_keep_real_stack(rocefuzz_sim)
