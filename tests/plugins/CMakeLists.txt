foreach(name storage rpc)
  rocefuzz_add_test(${name} SOURCES test_${name}.c workload.c
                    LIBRARIES rocefuzz_${name} rocefuzz_ulp rocefuzz_test_support)
endforeach()
