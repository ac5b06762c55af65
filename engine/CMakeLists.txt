find_library(DEFLATE_LIBRARY NAMES libdeflate.a deflate REQUIRED)
find_library(DEFLATE_SHARED_LIBRARY deflate REQUIRED)

file(GLOB core_sources CONFIGURE_DEPENDS
     base/*.c wire/*.c objects/*.c transport/*.c cm/*.c device/*.c)

function(rocefuzz_add_core name deflate)
  add_library(${name} STATIC ${core_sources})
  target_include_directories(${name} PUBLIC include PRIVATE .)
  target_link_libraries(${name} PUBLIC ${deflate})
endfunction()

rocefuzz_add_core(roce ${DEFLATE_LIBRARY})
rocefuzz_under_test(roce)

# Tracing comparisons is a quarter of a run. Only the parsers compare raw bytes; programs name all
# other values by reference, so the fuzzer could do nothing with the hints.
if(ROCEFUZZ_FEEDBACK)
  file(GLOB untraced_sources base/*.c objects/*.c transport/*.c cm/*.c device/*.c)
  set_source_files_properties(${untraced_sources} PROPERTIES COMPILE_OPTIONS
    "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,roce>:-fno-sanitize-coverage=trace-cmp,indirect-calls>")
endif()

# For libraries that are loaded into programs which have no sanitizer runtime, or their own.
rocefuzz_add_core(roce_plain ${DEFLATE_SHARED_LIBRARY})
rocefuzz_plain(roce_plain)
rocefuzz_install(roce_plain)
add_library(rocefuzz::roce ALIAS roce_plain)

add_subdirectory(uverbs)
add_subdirectory(exec)
