# The store as two programs, and as the target fuzz_kv of an installed rocefuzz.
cmake_minimum_required(VERSION 3.25)
project(kv C)

add_executable(kv_server server_main.c server.c link.c)
add_executable(kv_client client_main.c client.c link.c)
target_link_libraries(kv_server rdmacm ibverbs)
target_link_libraries(kv_client rdmacm ibverbs)

enable_testing()
find_package(rocefuzz REQUIRED)
rocefuzz_add_verbs_fuzzer(kv SOURCES fuzz.c client.c server.c link.c)
