#!/bin/bash
# OSS-Fuzz copies this file away, and runs it in the project's root. Further words go to CMake.
exec "$SRC/rocefuzz/ci/oss-fuzz/build-targets" .
