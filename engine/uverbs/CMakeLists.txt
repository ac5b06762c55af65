file(GLOB uverbs_sources CONFIGURE_DEPENDS *.c ../shim/profiles.c)

function(rocefuzz_add_uverbs name core)
  add_library(${name} STATIC ${ARGN} ${uverbs_sources})
  target_include_directories(${name} PUBLIC ..)
  target_link_libraries(${name} PUBLIC ${core})
endfunction()

rocefuzz_add_uverbs(roce_uverbs roce)
rocefuzz_under_test(roce_uverbs)

rocefuzz_add_uverbs(roce_uverbs_plain roce_plain EXCLUDE_FROM_ALL)
rocefuzz_plain(roce_uverbs_plain)
