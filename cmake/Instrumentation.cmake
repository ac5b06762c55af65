# Warnings, sanitizers and coverage, for everything that the project compiles.

set(ROCEFUZZ_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")
option(ROCEFUZZ_SOURCE_COVERAGE "Instrument for llvm-cov" OFF)
option(ROCEFUZZ_FEEDBACK "Give the fuzzer coverage feedback from the code under test" ON)

add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -Werror=implicit-function-declaration)

if(ROCEFUZZ_SANITIZERS)
  # A tail call would drop a caller from the stack that a finding is bucketed by.
  add_compile_options(-fsanitize=${ROCEFUZZ_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -fno-optimize-sibling-calls)
  add_link_options(-fsanitize=${ROCEFUZZ_SANITIZERS})
endif()

if(ROCEFUZZ_SOURCE_COVERAGE)
  add_compile_options(-fprofile-instr-generate -fcoverage-mapping)
  add_link_options(-fprofile-instr-generate)
endif()

# Marks a target as code under test. The harness goes without: its branches would only add noise.
function(rocefuzz_under_test target)
  if(ROCEFUZZ_FEEDBACK)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
    target_link_options(${target} PUBLIC -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# Builds a target without sanitizers, whatever the preset.
function(rocefuzz_plain target)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endfunction()
