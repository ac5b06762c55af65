# The oracles are harness, not code under test: they get no coverage instrumentation.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# rocefuzz_oracles_checked is for their tests. The targets' copy goes without ASan and UBSan, which
# would double its cost, and check little but its own scratch memory.
add_library(rocefuzz_oracles OBJECT ${sources})
add_library(rocefuzz_oracles_checked OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(rocefuzz_oracles PRIVATE -fno-sanitize=address,undefined)
rocefuzz_keep_real_stack(rocefuzz_oracles_checked)

foreach(library rocefuzz_oracles rocefuzz_oracles_checked)
  target_link_libraries(${library} PUBLIC rocefuzz_headers)
endforeach()
