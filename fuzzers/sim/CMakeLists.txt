file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB busy_sources feedback.c host.c numbers.c run.c scheduler.c)
list(REMOVE_ITEM sources ${busy_sources})

# rocefuzz_sim is for the tests. In the targets, the files that run at each event and touch none of
# the engine's memory go without ASan and UBSan.
add_library(rocefuzz_sim_checked OBJECT ${sources})
add_library(rocefuzz_sim_busy OBJECT ${busy_sources})
add_library(rocefuzz_sim STATIC ${busy_sources} $<TARGET_OBJECTS:rocefuzz_sim_checked>)
target_compile_options(rocefuzz_sim_busy PRIVATE -fno-sanitize=address,undefined)
rocefuzz_keep_real_stack(rocefuzz_sim_checked)
rocefuzz_keep_real_stack(rocefuzz_sim)

foreach(library rocefuzz_sim_checked rocefuzz_sim_busy rocefuzz_sim)
  target_link_libraries(${library} PUBLIC rocefuzz_headers roce ${CMAKE_DL_LIBS})
endforeach()
