rocefuzz_add_test(wire_oracle SOURCES saboteur.c test_oracle.c
                  LIBRARIES rocefuzz_test_support rocefuzz_oracles_checked)
