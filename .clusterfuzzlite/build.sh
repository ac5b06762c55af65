#!/bin/bash
exec ci/oss-fuzz/build.sh
