# The built-in mutator. docs/mutator.md says how another takes its place.

set(sources fields.c hints.c interruptions.c message.c mutate.c operations.c references.c schema.c
            steps.c related.c values.c)

# rocefuzz_mutate_checked is for its tests. The targets' copy goes without ASan and UBSan, which
# would double its cost, and see little inside its pool.
add_library(rocefuzz_mutate OBJECT ${sources})
add_library(rocefuzz_mutate_checked OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(rocefuzz_mutate PRIVATE -fno-sanitize=address,undefined)

foreach(library rocefuzz_mutate rocefuzz_mutate_checked)
  target_include_directories(${library} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${library} PUBLIC rocefuzz_headers rocefuzz_proto)
  add_dependencies(${library} rocefuzz_generated)
endforeach()
