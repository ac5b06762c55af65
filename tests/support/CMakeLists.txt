# What the C tests share: #include "support/fixture.h".
add_library(rocefuzz_test_support STATIC fixture.c traffic.c)
target_include_directories(rocefuzz_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rocefuzz_test_support PUBLIC rocefuzz_sim ${CMOCKA_LIBRARY})
