# OSS-Fuzz also asks for homepage, main_repo and primary_contact when the project is submitted.
language: c
base_os_version: ubuntu-24-04
# The other engines never call the structure-aware mutator.
fuzzing_engines:
  - libfuzzer
# A verbs workload cannot run under the memory sanitizer.
sanitizers:
  - address
  - undefined
