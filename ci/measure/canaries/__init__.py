"""Known mistakes, applied to copies of the sources to measure the fuzzer and triage."""
