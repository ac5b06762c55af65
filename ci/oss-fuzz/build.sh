#!/bin/bash
# OSS-Fuzz copies this file away, and runs it in the project's root.
exec ci/oss-fuzz/build-targets .
