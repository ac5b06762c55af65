# How a client and a server that call libibverbs become a fuzz target. As AddTarget.cmake does, this
# file serves the project itself, FetchContent and find_package alike.

# Gives rdma-core's static archives in the order of linking, or nothing if one is missing.
function(rocefuzz_find_rdma_core result)
  find_library(ROCEFUZZ_IBVERBS libibverbs.a)
  find_library(ROCEFUZZ_RDMACM librdmacm.a)
  find_library(ROCEFUZZ_NL libnl-3.a)
  find_library(ROCEFUZZ_NL_ROUTE libnl-route-3.a)
  cmake_path(GET ROCEFUZZ_IBVERBS PARENT_PATH folder)
  file(GLOB provider ${folder}/librxe-rdmav*.a)
  set(${result} "" PARENT_SCOPE)
  if(provider AND ROCEFUZZ_RDMACM AND ROCEFUZZ_NL AND ROCEFUZZ_NL_ROUTE)
    set(${result} ${ROCEFUZZ_RDMACM} ${provider} ${ROCEFUZZ_IBVERBS} ${ROCEFUZZ_NL_ROUTE}
        ${ROCEFUZZ_NL} PARENT_SCOPE)
  endif()
endfunction()

# Gives the file names of the static libraries that a target needs, directly or through others.
function(rocefuzz_find_archives result target)
  set(archives "")
  set(seen "")
  set(waiting ${target})
  while(waiting)
    list(POP_FRONT waiting library)
    string(REGEX REPLACE "^\\$<(LINK_ONLY|BUILD_INTERFACE):(.*)>$" "\\2" library "${library}")
    if(library IN_LIST seen OR library MATCHES "^rocefuzz::")
      continue()
    endif()
    list(APPEND seen "${library}")
    if(TARGET "${library}")
      get_target_property(type ${library} TYPE)
      if(type STREQUAL STATIC_LIBRARY)
        list(APPEND archives "$<TARGET_FILE_NAME:${library}>")
      endif()
      foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
        get_target_property(needed ${library} ${property})
        if(needed)
          list(APPEND waiting ${needed})
        endif()
      endforeach()
    elseif(library MATCHES "([^/]+\\.a)$")
      list(APPEND archives ${CMAKE_MATCH_1})
    endif()
  endwhile()
  set(${result} ${archives} PARENT_SCOPE)
endfunction()

# Writes the linker script that tells a target whose code and whose globals are where.
function(rocefuzz_write_verbs_script file name)
  rocefuzz_find_archives(archives fuzz_${name}_workload)
  list(TRANSFORM archives REPLACE "(.+)" "*\\1:*")
  set(owners "*libibverbs.a:*" "*librxe-rdmav*.a:*" "*librdmacm.a:*" "*fuzz_${name}_workload.dir/*"
             ${archives})
  list(TRANSFORM owners APPEND "(.tdata .tdata.* .tbss .tbss.*)" OUTPUT_VARIABLE locals)
  list(JOIN locals "\n    " locals)
  # All but .data.rel.ro, which never changes.
  list(TRANSFORM owners APPEND
       "(.data .data.[!r]* .data.r[!e]* .data.re[!l]* .data.rel .data.rel.local* .bss .bss.* COMMON)")
  list(JOIN owners "\n    " globals)
  # These are the harness's, unless the workload has something of its own by such a name.
  set(provided err errx verr verrx error error_at_line)
  list(TRANSFORM provided REPLACE "(.+)" "PROVIDE_HIDDEN(\\1 = rf_vb_\\1)$<SEMICOLON>")
  list(JOIN provided "\n" provided)
  file(GENERATE OUTPUT ${file} CONTENT "${provided}
SECTIONS {
  .rf_vb_text : {
    rf_vb_text_harness = .;
    *librocefuzz_verbs.a:*(.text .text.*)
    rf_vb_text_verbs = .;
    *libibverbs.a:*(.text .text.*)
    *librxe-rdmav*.a:*(.text .text.*)
    rf_vb_text_cm = .;
    *librdmacm.a:*(.text .text.*)
    rf_vb_text_sanitizer = .;
    *libclang_rt.*san*.a:*(.text .text.*)
    rf_vb_text_end = .;
  }
} INSERT AFTER .text;
SECTIONS {
  .rf_vb_globals : ALIGN(64) {
    rf_vb_globals_start = .;
    ${globals}
    rf_vb_globals_end = .;
  }
} INSERT AFTER .data;
SECTIONS {
  .rf_vb_locals : {
    *(.tdata.rf_vb_first)
    ${locals}
    *(.tdata.rf_vb_last)
  }
} INSERT BEFORE .tbss;
")
endfunction()

# rocefuzz_add_verbs_fuzzer(NAME SOURCES file... [LIBRARIES library...] [CORPUS folder]
#                           [ALLOW_LEFTOVERS])
#
# Adds fuzz_NAME, whose SOURCES define rf_verbs_client and rf_verbs_server and make up the object
# library fuzz_NAME_workload; and the test fuzz_NAME_replay, which runs the workload without faults
# and then with each input in CORPUS. rdma-core is linked in. With ALLOW_LEFTOVERS, what a side has
# not destroyed or freed at its end is no finding.
function(rocefuzz_add_verbs_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "ALLOW_LEFTOVERS" "CORPUS" "SOURCES;LIBRARIES")
  if(ARG_UNPARSED_ARGUMENTS OR NOT ARG_SOURCES)
    message(FATAL_ERROR "rocefuzz_add_verbs_fuzzer takes a name, SOURCES, and then LIBRARIES, "
                        "CORPUS or ALLOW_LEFTOVERS")
  endif()
  if(NOT TARGET rocefuzz::verbs)
    message(FATAL_ERROR "This rocefuzz has no verbs workloads: build it with libibverbs-dev and "
                        "librdmacm-dev installed, and without MSan")
  endif()
  rocefuzz_find_rdma_core(rdma_core)
  if(NOT rdma_core)
    message(FATAL_ERROR "A verbs workload needs rdma-core's static archives: install libibverbs-dev, "
                        "librdmacm-dev, libnl-3-dev and libnl-route-3-dev")
  endif()

  set(workload fuzz_${name}_workload)
  add_library(${workload} OBJECT ${ARG_SOURCES})
  target_link_libraries(${workload} PUBLIC rocefuzz::headers ${ARG_LIBRARIES})
  rocefuzz_sanitize(${workload})
  rocefuzz_under_test(${workload})
  # By these, a target sees a loop that waits without a call.
  target_compile_options(${workload} PRIVATE -fsanitize-coverage=trace-pc,trace-stores)

  set(script ${CMAKE_CURRENT_BINARY_DIR}/fuzz_${name}.ld)
  set(wrapped ibv_open_device ibv_destroy_comp_channel
              malloc calloc realloc memalign aligned_alloc valloc posix_memalign
              reallocarray pvalloc strdup strndup __strdup __strndup
              _Znwm _Znam __cxa_guard_acquire _ZNSt13random_device9_M_getvalEv
              memcmp bcmp strcmp strncmp strcasecmp strncasecmp __assert_fail)
  foreach(hook trace_pc store1 store2 store4 store8 store16 trace_switch
               trace_cmp1 trace_cmp2 trace_cmp4 trace_cmp8
               trace_const_cmp1 trace_const_cmp2 trace_const_cmp4 trace_const_cmp8)
    list(APPEND wrapped __sanitizer_cov_${hook})
  endforeach()
  list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
  # The libraries may be defined, and given others, further down in the caller's file.
  cmake_language(EVAL CODE
                 "cmake_language(DEFER CALL rocefuzz_write_verbs_script [[${script}]] [[${name}]])")
  rocefuzz_add_executable(${name} rocefuzz::verbs_runtime)
  target_link_options(fuzz_${name} PRIVATE ${wrapped} LINKER:-T,${script}
                      LINKER:-u,verbs_provider_rxe LINKER:--as-needed)
  if(ARG_ALLOW_LEFTOVERS)
    set(option ${CMAKE_CURRENT_BINARY_DIR}/fuzz_${name}_leftovers.c)
    file(CONFIGURE OUTPUT ${option} CONTENT "const char rf_vb_allow_leftovers = 1;\n")
    target_sources(fuzz_${name} PRIVATE ${option})
  endif()
  set_property(TARGET fuzz_${name} APPEND PROPERTY LINK_DEPENDS ${script})
  set(parts rocefuzz::verbs,rocefuzz::programs,rocefuzz::mutator)
  # The archives come first, since the workload's libraries may name the shared ones.
  target_link_libraries(fuzz_${name} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${parts}>" ${rdma_core}
                        pthread ${workload})

  set(is_named ON)
  if(NOT ARG_CORPUS)
    set(is_named OFF)
    set(ARG_CORPUS corpus/${name})
  endif()
  cmake_path(ABSOLUTE_PATH ARG_CORPUS)
  set_property(TARGET fuzz_${name} PROPERTY ROCEFUZZ_CORPUS ${ARG_CORPUS})
  add_test(NAME fuzz_${name}_replay
           COMMAND ${CMAKE_COMMAND} -DTARGET=$<TARGET_FILE:fuzz_${name}> -DCORPUS=${ARG_CORPUS}
                   -DCORPUS_IS_NAMED=${is_named} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Replay.cmake)
endfunction()
