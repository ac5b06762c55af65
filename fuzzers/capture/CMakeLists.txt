# rocefuzz-capture, the program behind `rocefuzz pcap`. It judges by the wire rules alone.
find_path(PCAP_INCLUDE_DIR pcap/pcap.h)
find_library(PCAP_LIBRARY pcap)
if(NOT PCAP_INCLUDE_DIR OR NOT PCAP_LIBRARY)
  message(STATUS "libpcap was not found, so `rocefuzz pcap` will not work in this build")
  return()
endif()

file(GLOB rules CONFIGURE_DEPENDS ../oracles/wire/*.c)
add_library(rocefuzz_capture STATIC ${rules} check.c connection.c extents.c findings.c flows.c maps.c
            pairing.c reader.c)
target_include_directories(rocefuzz_capture PUBLIC ${PCAP_INCLUDE_DIR})
target_link_libraries(rocefuzz_capture PUBLIC rocefuzz_headers ${PCAP_LIBRARY} deflate)

add_executable(rocefuzz-capture json.c main.c)
target_link_libraries(rocefuzz-capture PRIVATE rocefuzz_capture roce_plain)
rocefuzz_install(rocefuzz-capture)

# libpcap is not instrumented, so MSan would take all that it reads for uninitialized.
target_compile_options(rocefuzz_capture PUBLIC -fno-sanitize=memory)
target_link_options(rocefuzz_capture PUBLIC -fno-sanitize=memory)
