rocefuzz_add_test(oracles SOURCES tamper.c scenarios.c test_checks.c
                  LIBRARIES rocefuzz_test_support rocefuzz_oracles)
