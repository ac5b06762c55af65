foreach(suite base codec operations posting recovery lossy_link responder_errors completer_errors
        qp_table qp_states unreliable port regions windows queues allocation leftovers checks)
  rocefuzz_add_test(engine_${suite} SOURCES test_${suite}.c LIBRARIES rocefuzz_test_support)
endforeach()
foreach(suite base leftovers checks)
  target_include_directories(test_engine_${suite} PRIVATE ${PROJECT_SOURCE_DIR}/engine)
endforeach()

# It needs 4 GiB of memory.
rocefuzz_add_test(engine_largest_message SOURCES test_largest_message.c
                  LIBRARIES rocefuzz_test_support LONG)
