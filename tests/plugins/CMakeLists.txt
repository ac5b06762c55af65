foreach(name storage rpc)
  rocefuzz_add_test(${name} SOURCES test_${name}.c workload.c
                    LIBRARIES rocefuzz_${name} rocefuzz_ulp rocefuzz_test_support)
endforeach()

# The example is compiled here for its warnings and the lint; test_example.py builds it as users do.
add_library(example_ring OBJECT ${PROJECT_SOURCE_DIR}/examples/ring/ring.c)
target_link_libraries(example_ring PRIVATE rocefuzz_headers)
