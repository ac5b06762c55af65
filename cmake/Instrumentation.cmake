# Warnings, sanitizers and coverage, for everything that the project compiles.

set(ROCEFUZZ_SANITIZERS address,undefined CACHE STRING "What to pass to -fsanitize=; may be empty")
set(ROCEFUZZ_FUZZING_ENGINE -fsanitize=fuzzer CACHE STRING
    "What links a fuzzing engine into the targets, such as OSS-Fuzz's $LIB_FUZZING_ENGINE")
option(ROCEFUZZ_SOURCE_COVERAGE "Instrument for llvm-cov" OFF)
option(ROCEFUZZ_FEEDBACK "Give the fuzzer coverage feedback from the code under test" ON)

# OSS-Fuzz's flags ask for feedback from all code, but the harness's branches would only be noise.
string(REGEX REPLACE "-fsanitize=fuzzer-no-link( |$)" "" CMAKE_C_FLAGS "${CMAKE_C_FLAGS}")

add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -Werror=implicit-function-declaration)

if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -g)
endif()

if(ROCEFUZZ_SANITIZERS)
  # A tail call would drop a caller from the stack that a finding is bucketed by.
  add_compile_options(-fsanitize=${ROCEFUZZ_SANITIZERS} -fno-sanitize-recover=${ROCEFUZZ_SANITIZERS}
                      -fno-omit-frame-pointer -fno-optimize-sibling-calls)
  add_link_options(-fsanitize=${ROCEFUZZ_SANITIZERS})
endif()

if(ROCEFUZZ_SOURCE_COVERAGE)
  add_compile_options(-fprofile-instr-generate -fcoverage-mapping)
  add_link_options(-fprofile-instr-generate)
endif()

# Builds a target without sanitizers, whatever the preset.
function(rocefuzz_plain target)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endfunction()

# For the parts of the harness that lend no local variable to code under test beyond a call. ASan
# still checks them, but does not move their frames to the heap to catch a use after return.
function(rocefuzz_keep_real_stack target)
  if(ROCEFUZZ_SANITIZERS MATCHES address)
    target_compile_options(${target} PRIVATE -fsanitize-address-use-after-return=never)
  endif()
endfunction()
