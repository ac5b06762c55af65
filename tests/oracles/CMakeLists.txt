rocefuzz_add_test(oracles SOURCES tamper.c scenarios.c test_checks.c
                  LIBRARIES rocefuzz_test_support rocefuzz_oracles_checked)
rocefuzz_add_test(oracles_cm SOURCES tamper.c test_cm.c
                  LIBRARIES rocefuzz_test_support rocefuzz_oracles_checked)
rocefuzz_add_test(oracles_silence SOURCES tamper.c test_silence.c
                  LIBRARIES rocefuzz_test_support rocefuzz_oracles_checked)
rocefuzz_add_test(oracles_many_nodes SOURCES test_many_nodes.c
                  LIBRARIES rocefuzz_test_support rocefuzz_oracles_checked)
