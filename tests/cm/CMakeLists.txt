find_library(PCAP_LIBRARY pcap REQUIRED)

add_library(cm_test_scene STATIC scene.c)
target_link_libraries(cm_test_scene PUBLIC rocefuzz_test_support)

foreach(name addresses connections datagrams failures peers transitions)
  rocefuzz_add_test(cm_${name} SOURCES test_${name}.c LIBRARIES cm_test_scene)
endforeach()
rocefuzz_add_test(cm_codec SOURCES test_codec.c LIBRARIES cm_test_scene)
rocefuzz_add_test(cm_captures SOURCES test_captures.c LIBRARIES cm_test_scene ${PCAP_LIBRARY})
target_compile_definitions(test_cm_captures PRIVATE
                           CAPTURES="${PROJECT_SOURCE_DIR}/tests/conformance/captures")
