#!/bin/bash
exec bash ci/oss-fuzz/build.sh
