rocefuzz_add_test(sim_link SOURCES test_link.c LIBRARIES rocefuzz_test_support)
rocefuzz_add_test(sim_run SOURCES test_run.c LIBRARIES rocefuzz_test_support)
