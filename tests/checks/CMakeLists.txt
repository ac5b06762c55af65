set(targets ${PROJECT_SOURCE_DIR}/fuzzers/targets)
rocefuzz_add_test(target_checks
  SOURCES test_targets.c ${targets}/packet.c ${targets}/uverbs_host.c
          ${PROJECT_SOURCE_DIR}/examples/ring/ring.c
  LIBRARIES rocefuzz_program rocefuzz_runtime roce_uverbs)
target_include_directories(test_target_checks PRIVATE ${PROJECT_SOURCE_DIR}/engine)

# The test plants its mistakes in these.
foreach(function roce_wire_decode roce_mad_decode roce_uverbs_write roce_uverbs_read roce_pd_dealloc
                 roce_post_send roce_cq_process roce_ah_attr_from_grh roce_yield
                 roce_mr_advance_key)
  target_link_options(test_target_checks PRIVATE LINKER:--wrap=${function})
endforeach()
